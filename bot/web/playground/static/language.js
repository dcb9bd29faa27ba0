// Messages in the page's language. The server chooses it, and sends that language's catalogue.

import catalog from "./catalog.js";

/** The translated message, with its {placeholders} filled in. */
export const tr = (message, values) => trNodes(message, values).join("");

/** As `tr`, but as children for an element, so that a value may be an element too. */
export function trNodes(message, values = {}) {
  const parts = (catalog[message] ?? message).split(/\{(\w+)\}/);
  return parts.map((part, at) => (at % 2 ? values[part] : part));
}

/** The sentences that are not empty, as one text. A full-width stop needs no space after it. */
export function sentences(...parts) {
  const spaced = parts.filter(Boolean).map((part) => (/[。？！]$/.test(part) ? part : `${part} `));
  return spaced.join("").trimEnd();
}

/** A number as any keyboard types it, such as "０。８" or "0,8", in plain digits with a point. */
export function plainNumber(typed) {
  return typed.normalize("NFKC").replace(/[,。]/, ".").trim();
}
