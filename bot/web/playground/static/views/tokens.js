// The parts of a reply that the page and an exported file share.

import { element } from "../dom.js";

const ENDINGS = {
  eos: "The model ended it.",
  length: "It reached its limit.",
  stop: "It ended at a stop string.",
  cancelled: "It was stopped.",
};

/** The scale of /explain: 0 for a token that the model was sure of, and 1 for an unlikely one. */
const surprise = (probability) => (1 - Math.sqrt(probability)).toFixed(3);

export function tokenElement(token, tag, attributes) {
  const title = `Token ${token.index + 1}: the model gave it ${token.figure}`;
  const own = { "--surprise": surprise(token.share), title, ...attributes };
  return element(`${tag}.token${token.is_chosen ? ".chosen" : ""}`, own, token.piece);
}

/** The tokens' elements, with the text that was taken back before each. */
export function withDetours(elements, detours) {
  const before = Map.groupBy(detours, (detour) => Math.min(detour.position, elements.length));
  const struck = (index) =>
    (before.get(index) ?? []).map(({ step, piece }) => {
      return element("del", { title: `Taken back by ${step}` }, piece);
    });
  return [...elements.map((token, index) => [struck(index), token]), struck(elements.length)];
}

export function ending(reply) {
  if (reply.status === "failed") return "It failed.";
  if (!reply.summary) return ENDINGS.cancelled;
  return [ENDINGS[reply.summary.finish], ...reply.summary.notes].join(" ");
}

export function legend() {
  const swatches = [1, 0.5, 0.1, 0.01].map((probability) =>
    element("span.token", { "--surprise": surprise(probability) }, `${probability * 100}%`),
  );
  return element("p.legend", {}, "The model's probability", element("span", {}, swatches));
}

/** What goes beyond single draws: rewinds, guidance and the replies that lost. */
export function sectionList(reply) {
  return (reply.summary?.sections ?? []).map(({ title, lines }) =>
    element(
      "details.section",
      {},
      element("summary", {}, title),
      element(
        "ul",
        {},
        lines.map((line) => element("li", {}, line)),
      ),
    ),
  );
}
