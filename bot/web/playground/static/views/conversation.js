// The conversation up to the current reply, or to two replies side by side.

import { arrange, button, byId, element, fill, iconButton } from "../dom.js";
import { sentences, tr } from "../language.js";
import { currentReply, otherSide, show, switchSide } from "../navigation.js";
import { ask, isWriting, writeBeside } from "../replies.js";
import { state } from "../state.js";
import * as tree from "../tree.js";
import { compose } from "./composer.js";
import { ReplyView } from "./reply.js";
import { legend } from "./tokens.js";

// Only one is translated, since the default model knows only English.
const EXAMPLES = {
  chat: [
    "Why is the sky blue?",
    "Write a short poem about rain.",
    tr("Invent a name for a bakery."),
  ],
  raw: ["Once upon a time", tr("The best thing about mornings is"), "def fibonacci(n):"],
};
const NEAR_BOTTOM_PIXELS = 40;

const scroller = byId("conversation");
const welcome = element("div.welcome");
const scale = legend();
const verdict = element("p.verdict");
const columns = { A: column(), B: column() };
const pair = element("div.pair", {}, columns.A.element, columns.B.element);
// By node id, for the nodes that are shown.
let views = new Map();
// As of the last time that it was drawn.
let lastPrompt = null;
let wasWriting = false;

export function renderConversation() {
  const last = currentReply() ?? tree.get(state.shown[otherSide()]);
  const path = last ? tree.pathTo(last) : [];
  const beside = Object.values(state.shown).map(tree.get).filter(Boolean);
  const nodes = [...path, ...beside];
  views = new Map(nodes.map((node) => [node.id, views.get(node.id) ?? viewOf(node)]));
  tree.keepTokensOf(nodes);
  if (!last) {
    fill(welcome, [state.mode], introduction);
    return arrange(scroller, [welcome]);
  }
  const below = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight;
  const isFollowing = wasWriting && below < NEAR_BOTTOM_PIXELS;
  // Raw text stands in the reply itself.
  const earlier = path.slice(0, -1).filter((node) => node.mode !== "raw");
  for (const node of earlier.filter(tree.isReply)) views.get(node.id).render();
  const ending = state.isComparing ? renderPair() : renderSingle(last);
  arrange(scroller, [...earlier.map((node) => views.get(node.id).element), ...ending, scale]);
  if (isFollowing || last.prompt !== lastPrompt) scroller.scrollTop = scroller.scrollHeight;
  [lastPrompt, wasWriting] = [last.prompt, isWriting()];
}

function viewOf(node) {
  if (tree.isReply(node)) return new ReplyView(node);
  const edit = () => {
    show(tree.get(node.parent));
    compose(node.text);
  };
  const parts = [
    iconButton("edit", tr("Edit this message"), edit),
    element("p", { dir: "auto" }, node.text),
  ];
  return { element: element("div.prompt", {}, parts) };
}

function renderSingle(reply) {
  const view = views.get(reply.id);
  view.render("A");
  return [view.element];
}

function renderPair() {
  const replies = { A: tree.get(state.shown.A), B: tree.get(state.shown.B) };
  const partsAt = replies.A && replies.B ? firstDifference(replies.A, replies.B) : null;
  for (const [side, reply] of Object.entries(replies)) {
    const { element: own, head, empty } = columns[side];
    own.classList.toggle("active", side === state.side);
    fill(head, [reply], () => [
      button(side, () => switchSide(side), {
        class: "letter",
        title: tr("Tune pipeline {side}", { side }),
      }),
      element("code", {}, reply?.recipe.pipeline),
    ]);
    fill(empty, [side], () =>
      button(tr("Write with pipeline {side}", { side }), () => writeBeside(side)),
    );
    views.get(reply?.id)?.render(side, partsAt);
    arrange(own, [head, reply ? views.get(reply.id).element : empty]);
  }
  verdict.textContent = verdictOn(replies, partsAt);
  return [verdict, pair];
}

function column() {
  return {
    element: element("div.column"),
    head: element("div.column-head"),
    empty: element("div"),
  };
}

function firstDifference(one, other) {
  const [ours, theirs] = [tree.tokensOf(one), tree.tokensOf(other)];
  const index = ours.findIndex((token, at) => at < theirs.length && token.id !== theirs[at].id);
  return index < 0 ? null : index;
}

function verdictOn({ A, B }, partsAt) {
  if (!A || !B) return tr("Write the other side to compare the two.");
  const { seed } = A.recipe;
  const seeds =
    seed === B.recipe.seed ? tr("Both have seed {seed}.", { seed }) : tr("The seeds differ.");
  if (partsAt != null) {
    return sentences(seeds, tr("B parts from A at token {number}.", { number: partsAt + 1 }));
  }
  const [ours, theirs] = [tree.tokensOf(A).length, tree.tokensOf(B).length];
  const isWhole = A.status === "finished" && B.status === "finished" && ours === theirs;
  return sentences(seeds, isWhole ? tr("B is the same as A.") : tr("B is the same as A so far."));
}

function introduction() {
  const step = (title, text) => element("li", {}, element("strong", {}, title), text);
  const tryExample = (text) => {
    if (state.mode === "raw") compose(text);
    ask(text);
  };
  return [
    element("h2", {}, tr("See how a model picks each word")),
    element(
      "p",
      {},
      sentences(
        tr("A model writes in tokens, which are words or parts of words."),
        tr("It gives every possible next token a probability."),
        tr("The steps of the pipeline reshape and trim those, and then one token is drawn."),
      ),
    ),
    element(
      "ol",
      {},
      step(
        state.mode === "chat" ? tr("Send a message") : tr("Begin a text"),
        tr("The less likely a token was, the more orange it is."),
      ),
      step(tr("Click a token"), tr("See its rivals, and what each step did to them.")),
      step(tr("Move a slider"), tr("The bars follow, and you see where the reply would change.")),
    ),
    element(
      "div.row.wrap",
      {},
      EXAMPLES[state.mode].map((text) => button(text, () => tryExample(text))),
    ),
  ];
}
