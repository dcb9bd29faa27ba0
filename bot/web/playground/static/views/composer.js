// The box for a message, or for raw text to continue.

import { byId } from "../dom.js";
import { tr } from "../language.js";
import { ask, isWriting, obstacle, stop } from "../replies.js";
import { state } from "../state.js";

const PLACEHOLDERS = {
  chat: tr("Write a message"),
  raw: tr("Write text for the model to continue"),
};

const [message, send] = [byId("message"), byId("send")];

byId("composer").addEventListener("submit", (event) => {
  event.preventDefault();
  if (isWriting()) stop();
  else submit();
});

message.addEventListener("keydown", (event) => {
  // An input method needs these keys for itself.
  if (event.isComposing) return;
  if (event.key === "Escape") return stop();
  // Raw text has many lines, so there it takes Ctrl too.
  const sends = state.mode === "chat" ? !event.shiftKey : event.ctrlKey || event.metaKey;
  if (event.key !== "Enter" || !sends) return;
  event.preventDefault();
  if (!isWriting() && !send.disabled) submit();
});

async function submit() {
  const isChat = state.mode === "chat";
  const text = isChat ? message.value.trim() : message.value;
  if (!text) return message.focus();
  // Raw text stays, to be changed and tried again.
  if ((await ask(text)) && isChat) message.value = "";
}

/** Put text in the box, to be edited. */
export function compose(text) {
  message.value = text;
  message.focus();
}

export function renderComposer() {
  const label = isWriting() ? tr("Stop") : state.mode === "chat" ? tr("Send") : tr("Continue");
  if (send.textContent !== label) send.textContent = label;
  send.disabled = !isWriting() && Boolean(obstacle());
  send.title = obstacle() || (state.mode === "chat" ? "Enter" : "Ctrl+Enter");
  message.placeholder = obstacle() || PLACEHOLDERS[state.mode];
  message.ariaLabel = state.mode === "chat" ? tr("Message") : tr("Text to continue");
}
