// The settings of the next reply that are no part of the pipeline.

import { byId, element, iconButton, showValue } from "../dom.js";
import { changeSettings, randomSeed, state } from "../state.js";

const option = (value) => element("option", { value }, value);
const fields = {
  seed: element("input.code", { inputmode: "numeric", pattern: "[0-9]{1,19}", required: true }),
  max_tokens: element("input.code", { type: "number", min: 1, required: true }),
  system: element("textarea", { rows: 2, dir: "auto", placeholder: "The model's own" }),
  stop: element("input.code", { placeholder: 'END, or ["END", "\\n\\n"]' }),
  thinking: element("select", {}, ["default", "on", "off"].map(option)),
};

for (const [name, field] of Object.entries(fields)) {
  field.addEventListener("input", () => {
    const value = field.type === "number" ? field.valueAsNumber : field.value;
    if (field.validity.valid) changeSettings({ [name]: value });
  });
  field.addEventListener("blur", () => showValue(field, state.settings[name]));
}

const labelled = (label, field) => element("label.field", {}, element("span", {}, label), field);
const dice = iconButton("dice", "Pick another seed", () => changeSettings({ seed: randomSeed() }));

byId("settings").append(
  element(
    "div.row.ends",
    {},
    labelled("Seed", fields.seed),
    dice,
    labelled("Most tokens", fields.max_tokens),
  ),
  element(
    "details",
    {},
    element("summary", {}, "System prompt and more"),
    labelled("System prompt", fields.system),
    labelled("Stop strings", fields.stop),
    labelled("Thinking, for a model that reasons", fields.thinking),
  ),
);

export function renderSettings() {
  fields.max_tokens.max = state.setup.max_tokens_limit;
  for (const [name, field] of Object.entries(fields)) showValue(field, state.settings[name]);
}
