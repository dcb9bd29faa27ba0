// The pipeline's panel: its steps as cards and as text, with presets and the comparison.

import { arrange, button, byId, element, fill, iconButton, segments, showValue } from "../dom.js";
import * as drafts from "../drafts.js";
import { tr } from "../language.js";
import { switchSide } from "../navigation.js";
import { compare } from "../replies.js";
import { state, update } from "../state.js";
import { openDiscordDialog, openPresetDialog } from "./sharing.js";
import { StepCard } from "./step-card.js";
import { openStepChooser } from "./step-chooser.js";

const SIDES = { A: tr("Pipeline A"), B: tr("Pipeline B") };

const text = byId("pipeline-text");
// By step key. A card is built for one version of the plugins.
let cards = new Map();
let pluginsVersion = null;
// Text that does not parse stays as it was typed, until the steps change in another way.
let typedOver = null;

byId("add-step").addEventListener("click", openStepChooser);
byId("save-preset").addEventListener("click", openPresetDialog);
byId("send-to-discord").addEventListener("click", openDiscordDialog);
text.addEventListener("blur", () => update());
text.addEventListener("input", () => drafts.setText(text.value, { keepsOff: true }));

export function renderPipeline() {
  const { setup, side, isComparing, hasJustReloaded } = state;
  const { steps, parsed, error } = drafts.activeDraft();
  fill(byId("pipeline-tools"), [setup, isComparing, drafts.canUndo()], tools);
  byId("sides").hidden = !isComparing;
  fill(byId("sides"), [side], () => segments(SIDES, side, switchSide));

  if (pluginsVersion !== setup.plugins_version) cards.clear();
  pluginsVersion = setup.plugins_version;
  cards = new Map(steps.map((step) => [step.key, cards.get(step.key) ?? new StepCard(step)]));
  for (const step of steps) cards.get(step.key).render(step);
  arrange(
    byId("steps"),
    [...cards.values()].map((card) => card.element),
  );

  fill(byId("pipeline-notes"), [error, parsed?.advice.join(), hasJustReloaded], () => [
    hasJustReloaded && element("p.done", {}, tr("The plugins were reloaded.")),
    error
      ? element("p.problem", {}, error)
      : parsed?.advice.map((note) => element("p.advice", {}, note)),
  ]);
  if (text === document.activeElement) typedOver = steps;
  if (!error || typedOver !== steps) showValue(text, parsed?.text ?? "");
  text.ariaInvalid = Boolean(error) && state.connection === "ready";
  for (const id of ["save-preset", "send-to-discord"]) byId(id).disabled = Boolean(error);
}

function tools() {
  const onchange = (event) => {
    drafts.setText(event.target.value);
    event.target.value = "";
  };
  const names = Object.keys(state.setup.presets);
  return [
    iconButton("undo", tr("Undo the last change to the pipeline"), drafts.undo, {
      disabled: !drafts.canUndo(),
    }),
    element(
      "select",
      { "aria-label": tr("Load a preset"), "data-focus": "presets", onchange },
      element("option", { value: "", hidden: true }, tr("Presets")),
      names.map((name) => element("option", { value: name }, name)),
    ),
    button(tr("Compare"), () => compare(!state.isComparing), {
      title: tr("Two pipelines side by side, on one prompt and seed"),
      "aria-pressed": state.isComparing,
    }),
  ];
}
