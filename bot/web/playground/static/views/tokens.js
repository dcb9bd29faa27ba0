// The parts of a reply that the page and an exported file share.

import { element } from "../dom.js";
import { sentences, tr } from "../language.js";

const ENDINGS = {
  eos: tr("The model ended it with its end token."),
  length: tr("It reached its limit of tokens."),
  stop: tr("It ended at a stop string."),
  cancelled: tr("It was stopped."),
};

/** The scale of /explain: 0 for a token that the model was sure of, and 1 for an unlikely one. */
const surprise = (probability) => (1 - Math.sqrt(probability)).toFixed(3);

export function tokenElement(token, tag, attributes) {
  const title = tr("Token {number}: the model gave it {figure}", {
    number: token.index + 1,
    figure: token.figure,
  });
  const own = { "--surprise": surprise(token.share), title, ...attributes };
  return element(`${tag}.token${token.is_chosen ? ".chosen" : ""}`, own, token.piece);
}

export function tokenHeading(index, count) {
  return tr("Token {number} of {count}", { number: index + 1, count });
}

/** The index of the end token among a reply's `count` tokens, if the model wrote one. */
export const endIndex = (reply, count) => (reply.summary?.finish === "eos" ? count - 1 : null);

/** The tokens' elements, with the text that was taken back before each. */
export function withDetours(elements, detours) {
  const before = Map.groupBy(detours, (detour) => Math.min(detour.position, elements.length));
  const struck = (index) =>
    (before.get(index) ?? []).map(({ step, piece }) => {
      return element("del", { title: tr("Taken back by {step}", { step }) }, piece);
    });
  return [...elements.map((token, index) => [struck(index), token]), struck(elements.length)];
}

export function ending(reply) {
  if (reply.status === "failed") return tr("It failed.");
  if (!reply.summary) return ENDINGS.cancelled;
  return sentences(ENDINGS[reply.summary.finish], ...reply.summary.notes);
}

export function legend() {
  const swatches = [1, 0.5, 0.1, 0.01].map((probability) =>
    element("span.token", { "--surprise": surprise(probability) }, `${probability * 100}%`),
  );
  return element("p.legend", {}, tr("The model's probability"), element("span", {}, swatches));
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
