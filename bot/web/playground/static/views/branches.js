// The tree of prompts, replies and branches, with the newest conversation first.

import { byId, element, fill, iconButton } from "../dom.js";
import { tr } from "../language.js";
import { show } from "../navigation.js";
import { discard } from "../replies.js";
import { state } from "../state.js";
import * as tree from "../tree.js";

const NOTHING_YET = tr("Your replies appear here, with each branch under the reply that it left.");
const list = byId("tree");

byId("new").addEventListener("click", () => {
  show(null);
  requestAnimationFrame(() => byId("message").focus());
});

list.addEventListener("keydown", (event) => {
  const rows = [...list.querySelectorAll(".node")];
  const at = rows.indexOf(event.target);
  const move = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  if (at < 0) return;
  if (event.key === "Delete") confirmDeletion(tree.get(event.target.dataset.focus));
  if (!move) return;
  event.preventDefault();
  rows[at + move]?.focus();
});

export function renderBranches() {
  fill(list, [tree.version, state.shown, state.isComparing], () => {
    const children = Map.groupBy(tree.all(), (node) => node.parent);
    const roots = (children.get(null) ?? []).toReversed();
    if (!roots.length) return element("p.quiet", {}, NOTHING_YET);
    return roots.map((root) => element("ul.conversation", {}, rows(root, children)));
  });
  // The list is one stop for Tab, and the arrow keys move within it.
  const stop = list.querySelector("[aria-current]") ?? list.querySelector(".node");
  if (stop) stop.tabIndex = 0;
}

/** A node's row, and then those below it. Only a fork is indented, so a long chat stays flat. */
function rows(node, children) {
  const below = children.get(node.id) ?? [];
  const own = element("li", {}, row(node, children));
  if (below.length === 1 && below[0].at == null) return [own, rows(below[0], children)];
  own.append(...below.map((child) => element("ul.fork", {}, rows(child, children))));
  return [own];
}

function row(node, children) {
  const isReply = tree.isReply(node);
  const side = ["A", "B"].find((each) => state.shown[each] === node.id);
  const target = isReply ? node : children.get(node.id)?.at(-1);
  const text = isReply ? opening(node) : node.text.slice(0, 200);
  const main = element(
    isReply ? "button.node" : "button.node.asked",
    {
      type: "button",
      tabindex: -1,
      title: isReply ? node.recipe.pipeline : text,
      "data-focus": node.id,
      "aria-current": side && "true",
      onclick: () => show(target),
    },
    element("span", { dir: "auto" }, side && state.isComparing && element("b", {}, side), text),
    isReply && element("small", {}, caption(node, children)),
  );
  const remove = iconButton("close", tr("Delete"), () => confirmDeletion(node), { tabindex: -1 });
  return element("div.node-row", {}, main, remove);
}

function opening(reply) {
  const text = reply.opening.replaceAll("↵\n", " ").trim();
  if (!text) return { writing: "…", failed: tr("Failed") }[reply.status] ?? tr("Empty");
  return reply.at == null ? text : `…${text}`;
}

/** How a reply differs from the one that it left, or else from the first at its fork. */
function caption(reply, children) {
  const isBranch = reply.at != null;
  const base = isBranch ? tree.get(reply.parent) : children.get(reply.parent)[0];
  const [own, theirs] = [reply, base].map((node) => node.recipe.pipeline.split(" -> "));
  const added = own.filter((step) => !theirs.includes(step));
  const name = (step) => step.split("(")[0];
  const gone = theirs.map(name).filter((step) => !own.map(name).includes(step));
  const parts = [
    isBranch && tr("from token {number}", { number: reply.at + 1 }),
    ...added,
    ...gone.map((step) => tr("no {step}", { step })),
    !added.length && !gone.length && String(own) !== String(theirs) && tr("another order"),
    reply.recipe.seed !== base.recipe.seed && tr("seed {seed}", { seed: reply.recipe.seed }),
    reply.recipe.model !== base.recipe.model && reply.recipe.model,
  ];
  return parts.filter(Boolean).join(", ");
}

function confirmDeletion(node) {
  const count = tree.withDescendants(node).filter(tree.isReply).length;
  const question =
    count > 1 ? tr("Delete these {count} replies?", { count }) : tr("Delete this reply?");
  if (confirm(question)) discard(node);
}
