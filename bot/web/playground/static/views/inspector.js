// The chosen token: what decided it, its candidates, and the ways to branch there.

import { button, byId, element, fill, iconButton, segments } from "../dom.js";
import { sentences, tr } from "../language.js";
import { focusedReply, select } from "../navigation.js";
import { differs, isPreviewed, redrawnToken } from "../preview.js";
import { branch } from "../replies.js";
import { state, update } from "../state.js";
import * as tree from "../tree.js";
import { candidateTable } from "./candidates.js";
import { tokenHeading } from "./tokens.js";

const VERSIONS = { written: tr("As written"), preview: tr("With your changes") };

const head = element("div.inspector-head");
const decision = element("p.decision", { id: "decision" });
const scroller = element("div.table-scroller");
const body = element("div.inspector-body", {}, decision, scroller);
const typed = element("input", {
  "aria-label": tr("Your own text"),
  placeholder: tr("your own text"),
  autocapitalize: "off",
  autocomplete: "off",
  required: true,
  onbeforeinput: beginWithSpace,
});
const form = element(
  "form.inspector-foot",
  { onsubmit: branchToTyped },
  element("span", {}, tr("Click a candidate to go on from it, or type")),
  typed,
  element("button", {}, tr("Branch")),
);
const inspector = byId("inspector");
inspector.append(head, body, form);
inspector.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && !event.isComposing) close();
});
body.addEventListener("keydown", moveAmongCandidates);

const chosenToken = () => tree.tokensOf(focusedReply())[state.selection.index];

export function renderInspector() {
  const reply = state.selection && focusedReply();
  const token = reply && chosenToken();
  // It stays open while a new branch reaches the token, so that the page does not jump.
  inspector.hidden = !token && !(reply?.status === "writing" && !inspector.hidden);
  inspector.inert = !token;
  if (!token) return;
  const count = tree.tokensOf(reply).length;
  const inputs = [
    token,
    count,
    reply.summary,
    differs(reply),
    isPreviewed(reply),
    state.isComparing,
  ];
  fill(head, inputs, () => heading(reply, token.index, count));
  const redrawn = redrawnToken();
  body.ariaBusy = isPreviewed(reply) && !redrawn;
  fill(decision, [token, redrawn], () => sentence(token, redrawn));
  fill(scroller, [token, redrawn], () => table(reply, token, redrawn));
}

/** Move the keyboard's focus from the reply to the candidates. */
export function focusCandidates() {
  body.querySelector("tr[data-mark] button")?.focus();
}

function heading(reply, index, count) {
  const go = (to) => () => select(reply, Math.max(0, Math.min(count - 1, to)));
  const contested = reply.summary?.most_contested;
  const side = state.isComparing && reply.id === state.shown[state.side] ? `${state.side}: ` : "";
  const chooseVersion = (version) => update({ isPreviewing: version === "preview" });
  const version = isPreviewed(reply) ? "preview" : "written";
  return [
    iconButton("left", tr("Previous token"), go(index - 1)),
    iconButton("right", tr("Next token"), go(index + 1)),
    element("h2", {}, side, tokenHeading(index, count)),
    contested === index && element("span.quiet.remark", {}, tr("the most contested")),
    contested != null &&
      contested !== index &&
      button(tr("go to the most contested"), go(contested), { class: "link remark" }),
    element("span.spacer"),
    differs(reply) && element("div.segments", {}, segments(VERSIONS, version, chooseVersion)),
    iconButton("close", tr("Close the token"), close),
  ];
}

function sentence(written, redrawn) {
  if (!redrawn?.error) return (redrawn?.token ?? written).decision;
  return element(
    "strong",
    {},
    sentences(redrawn.error, tr("The table shows the token as it was written.")),
  );
}

function table(reply, written, redrawn) {
  const steps = redrawn?.steps ?? reply.pipeline.steps.map((step) => step.name);
  const choose = (candidate) => branchHere({ candidate });
  return candidateTable(redrawn?.token ?? written, steps, { written, choose });
}

function branchHere(choice) {
  const reply = focusedReply();
  branch(reply, state.selection.index, choice, isPreviewed(reply));
  focusReply();
}

function branchToTyped(event) {
  event.preventDefault();
  branchHere({ typed: typed.value });
  typed.value = "";
}

/** A word in place of one that begins with a space gets one too. It can be deleted. */
function beginWithSpace({ data, isComposing }) {
  const beginsWord = !typed.value && !isComposing && /^[\p{L}\p{N}]/u.test(data ?? "");
  if (beginsWord && chosenToken().piece.startsWith(" ")) typed.value = " ";
}

function moveAmongCandidates(event) {
  const row = event.target.closest("tr");
  const next = { ArrowUp: row?.previousElementSibling, ArrowDown: row?.nextElementSibling };
  if (!(event.key in next)) return;
  event.preventDefault();
  next[event.key]?.querySelector("button").focus();
}

function close() {
  focusReply();
  update({ selection: null });
}

function focusReply() {
  const { id } = focusedReply();
  // Two frames: a new branch is drawn in the first.
  const focus = () => byId(`tokens-${id}`)?.focus({ preventScroll: true });
  requestAnimationFrame(() => requestAnimationFrame(focus));
}
