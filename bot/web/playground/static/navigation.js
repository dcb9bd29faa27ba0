// Which replies are shown, and which token is chosen.

import { state, update } from "./state.js";
import * as tree from "./tree.js";

export const otherSide = (side = state.side) => (side === "A" ? "B" : "A");

/** The reply that the next message would follow. */
export const currentReply = () => tree.get(state.shown[state.side]);

/** The reply that the inspector and the sliders are about. */
export const focusedReply = () => tree.get(state.selection?.reply) ?? currentReply();

/** Show a reply from the tree, as it was written. */
export function show(reply) {
  const other = otherSide();
  if (state.isComparing && reply?.id === state.shown[other]) return switchSide(other);
  const shown = { A: null, B: null, [state.side]: reply?.id ?? null };
  if (state.isComparing && reply) shown[other] = counterpartOf(reply)?.id ?? null;
  const mode = reply ? tree.get(reply.prompt).mode : state.mode;
  const index = state.selection && (reply?.at ?? reply?.summary?.most_contested);
  const selection = index == null ? null : { reply: reply.id, index };
  update({ shown, mode, selection, isPreviewing: false, pane: "conversation" });
}

/** The reply to put beside this one: the one that is there, or else the latest with its seed. */
function counterpartOf(reply) {
  const others = tree.all().filter((node) => node.prompt === reply.prompt && node !== reply);
  return (
    others.find((node) => node.id === state.shown[otherSide()]) ??
    others.findLast((node) => node.recipe.seed === reply.recipe.seed)
  );
}

export function select(reply, index) {
  const side =
    state.isComparing && state.shown[otherSide()] === reply.id ? otherSide() : state.side;
  // An earlier turn opens as it was written.
  const isPreviewing = state.isPreviewing && (reply === focusedReply() || side !== state.side);
  update({ selection: { reply: reply.id, index }, side, isPreviewing });
}

export function switchSide(side) {
  const reply = tree.get(state.shown[side]);
  const last = reply ? tree.tokensOf(reply).length - 1 : -1;
  const index = Math.min(state.selection?.index ?? -1, last);
  update({ side, selection: index < 0 ? null : { reply: reply.id, index } });
}

export function switchMode(mode) {
  if (mode === state.mode) return;
  update({ mode });
  show(null);
}

/** Drop references to replies that have been deleted, here or in another tab. */
export function forgetMissing() {
  const known = (id) => (tree.get(id) ? id : null);
  const shown = { A: known(state.shown.A), B: known(state.shown.B) };
  update({ shown, selection: known(state.selection?.reply) && state.selection });
}
