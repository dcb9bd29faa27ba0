// The dialogs that save the pipeline as a preset, and send it to a Discord channel.

import { call } from "../api.js";
import { loadSetup } from "../connection.js";
import { element, fill, iconButton } from "../dom.js";
import { activeDraft } from "../drafts.js";
import { tr } from "../language.js";
import { state } from "../state.js";
import { openDialog } from "./dialog.js";

export function openPresetDialog() {
  const pipeline = activeDraft().parsed.text;
  const name = element("input", {
    "aria-label": tr("Name"),
    placeholder: tr("Name"),
    autofocus: true,
    required: true,
  });
  const [outcome, saved] = [element("div", { role: "status" }), element("ul.presets")];
  const change = async (route, body) => {
    await report(outcome, async () => {
      const { message } = await call(route, body);
      await loadSetup();
      return message;
    });
    listSaved();
  };
  const listSaved = () =>
    fill(saved, [state.setup], () =>
      state.setup.saved_presets.map((own) => {
        const remove = iconButton("close", tr("Delete {name}", { name: own }), () =>
          change("delete-preset", { name: own }),
        );
        return element("li", { title: state.setup.presets[own] }, own, remove);
      }),
    );
  openDialog(
    tr("Save as preset"),
    element("pre", {}, pipeline),
    element(
      "p.quiet",
      {},
      tr("It appears under Presets, as a model of the API, and in the terminal's chat."),
    ),
    form(name, tr("Save"), () => change("save-preset", { name: name.value, pipeline })),
    outcome,
    saved,
  );
  listSaved();
}

export async function openDiscordDialog() {
  const pipeline = activeDraft().parsed.text;
  const content = element(
    "div.stack",
    {},
    element("p.quiet", {}, tr("Asking the bot for its channels…")),
  );
  const command = element("pre.whole", {}, `/pipeline set ${pipeline}`);
  openDialog(tr("Send to Discord"), command, content);
  try {
    const { channels } = await call("channels");
    content.replaceChildren(...channelChoice(channels, pipeline));
  } catch (error) {
    content.replaceChildren(
      element(error.code === "not_in_bot" ? "p.advice" : "p.problem", {}, error.message),
    );
  }
}

function channelChoice(channels, pipeline) {
  if (!channels.length) {
    const advice = tr(
      "The bot sees no channel. Invite it to a server, or wait until it has connected.",
    );
    return [element("p.advice", {}, advice)];
  }
  const groups = [...Map.groupBy(channels, (channel) => channel.server)].map(([label, own]) =>
    element(
      "optgroup",
      { label },
      own.map(({ id, name }) => element("option", { value: id }, `#${name}`)),
    ),
  );
  const list = element("select", { "aria-label": tr("Channel") }, groups);
  const outcome = element("div", { role: "status" });
  const send = async () =>
    (await call("send-to-channel", { channel: list.value, pipeline })).message;
  return [
    element(
      "p.quiet",
      {},
      tr("The channel's next reply uses it. /pipeline undo there brings back the old one."),
    ),
    form(list, tr("Send"), () => report(outcome, send)),
    outcome,
  ];
}

function form(field, label, submit) {
  const onsubmit = (event) => {
    event.preventDefault();
    submit();
  };
  return element("form.row", { onsubmit }, field, element("button.primary", {}, label));
}

/** Show the message that `work` resolves to, or its error. */
async function report(outcome, work) {
  try {
    outcome.replaceChildren(element("p.done", {}, await work()));
  } catch (error) {
    outcome.replaceChildren(element("p.problem", {}, error.message));
  }
}
