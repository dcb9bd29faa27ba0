// The settings of the next reply that are no part of the pipeline.

import { byId, element, iconButton, showValue } from "../dom.js";
import { plainNumber, tr } from "../language.js";
import { changeSettings, randomSeed, state } from "../state.js";

const THINKING = { default: tr("As the model likes"), on: tr("On"), off: tr("Off") };

const option = ([value, label]) => element("option", { value }, label);
const fields = {
  seed: element("input.code", { inputmode: "numeric" }),
  max_tokens: element("input.code", { inputmode: "numeric" }),
  system: element("textarea", { rows: 2, dir: "auto", placeholder: tr("The model's own") }),
  stop: element("input.code", { placeholder: tr("END, or {list}", { list: '["END", "\\n\\n"]' }) }),
  thinking: element("select", {}, Object.entries(THINKING).map(option)),
};

for (const [name, field] of Object.entries(fields)) {
  field.addEventListener("input", () => {
    const value = valueOf(name, field.value);
    field.ariaInvalid = value == null;
    if (value != null) changeSettings({ [name]: value });
  });
  field.addEventListener("blur", () => {
    field.ariaInvalid = false;
    showValue(field, state.settings[name]);
  });
}

/** The setting that was typed, or null if it is not allowed. */
function valueOf(name, typed) {
  if (name !== "seed" && name !== "max_tokens") return typed;
  const digits = plainNumber(typed);
  if (!/^\d{1,19}$/.test(digits)) return null;
  // A seed stays text, since JavaScript's numbers cannot hold every one.
  if (name === "seed") return digits;
  const count = Number(digits);
  return count >= 1 && count <= state.setup.max_tokens_limit ? count : null;
}

const labelled = (label, field) => element("label.field", {}, element("span", {}, label), field);
const dice = iconButton("dice", tr("Pick another seed"), () =>
  changeSettings({ seed: randomSeed() }),
);

byId("settings").append(
  element(
    "div.row.ends",
    {},
    labelled(tr("Seed"), fields.seed),
    dice,
    labelled(tr("Most tokens"), fields.max_tokens),
  ),
  element(
    "details",
    {},
    element("summary", {}, tr("System prompt and more")),
    labelled(tr("System prompt"), fields.system),
    labelled(tr("Stop strings"), fields.stop),
    labelled(tr("Thinking, for a model that reasons"), fields.thinking),
  ),
);

export function renderSettings() {
  fields.max_tokens.title = tr("From 1 to {limit}", { limit: state.setup.max_tokens_limit });
  for (const [name, field] of Object.entries(fields)) showValue(field, state.settings[name]);
}
