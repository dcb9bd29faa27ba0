// The control for one parameter of a step, by the kind that the server gives it.
//
// Each returns {element, show}. Values go in and out as they are typed in pipeline text.

import { element, showValue } from "../dom.js";
import { plainNumber, tr } from "../language.js";

const KINDS = { slider, flag, choice, text, value };

export function parameterControl(step, control, change) {
  const label = `${step} ${control.name}`;
  const { parts, show } = KINDS[control.kind](control, label, change);
  const name = element("span.name", { title: control.allowed }, control.name);
  const hint = element("small", {}, control.description);
  return { element: element(`div.control.${control.kind}`, {}, name, hint, parts), show };
}

function slider({ low, high, step }, label, change) {
  const oninput = (event) => change(event.target.value);
  const range = element("input", {
    type: "range",
    min: low,
    max: high,
    step,
    "aria-label": label,
    oninput,
  });
  const number = element("input.code", {
    inputmode: low < 0 ? null : "decimal",
    "aria-label": tr("{label}, exactly", { label }),
    onchange: () => change(plainNumber(number.value) || range.value),
    onblur: () => showValue(number, shown),
  });
  let shown = "";
  const show = (typed) => {
    const amount = Number(typed);
    shown = Number.isFinite(amount) ? String(amount) : typed;
    showValue(number, shown);
    if (!Number.isFinite(amount)) return;
    // A value that was typed may lie beyond the usual range.
    range.min = Math.min(range.min, amount);
    range.max = Math.max(range.max, amount);
    range.value = amount;
    range.style.setProperty("--filled", (amount - range.min) / (range.max - range.min));
  };
  return { parts: [range, number], show };
}

function flag(control, label, change) {
  const onchange = () => change(String(box.checked));
  const box = element("input", { type: "checkbox", "aria-label": label, onchange });
  return { parts: box, show: (typed) => (box.checked = typed === "true") };
}

function choice({ choices }, label, change) {
  const options = choices.map((typed) => element("option", { value: typed }, unquoted(typed)));
  const list = element(
    "select",
    { "aria-label": label, onchange: () => change(list.value) },
    options,
  );
  return { parts: list, show: (typed) => (list.value = typed) };
}

/** Plain text, with no quotes or escapes to type. */
function text(control, label, change) {
  const box = textBox(label, () => change(JSON.stringify(box.value)));
  return { parts: box, show: (typed) => showValue(box, unquoted(typed)) };
}

/** A list, a map or whatever else, as in pipeline text. */
function value(control, label, change) {
  const box = textBox(label, () => change(box.value));
  return { parts: box, show: (typed) => showValue(box, typed) };
}

function unquoted(typed) {
  try {
    return String(JSON.parse(typed));
  } catch {
    // It was typed when the plugin's field had another type.
    return typed;
  }
}

function textBox(label, oninput) {
  const own = { rows: 1, spellcheck: "false", autocapitalize: "off", "aria-label": label, oninput };
  return element("textarea.code", own);
}
