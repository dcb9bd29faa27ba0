// Has replies written: new ones, the same again, and branches.

import { ServerError, stream } from "./api.js";
import { announce } from "./dom.js";
import * as drafts from "./drafts.js";
import { tr } from "./language.js";
import { currentReply, forgetMissing, otherSide, switchSide } from "./navigation.js";
import { changeSettings, randomSeed, state, update } from "./state.js";
import * as tree from "./tree.js";

const SAVE_MILLISECONDS = 1000;
const FROM_THE_START = { prefix: [], chosen_at: [], route: { detours: [] } };

// By reply id, for those that are being written.
const aborters = new Map();

const sides = () => (state.isComparing ? ["A", "B"] : ["A"]);

export const isWriting = () => sides().some((side) => aborters.has(state.shown[side]));

export function stop() {
  for (const side of sides()) aborters.get(state.shown[side])?.abort();
}

/** Why no reply can be written now, or nothing. */
export function obstacle() {
  if (state.connection !== "ready") return tr("Waiting for the server…");
  const side = sides().find((each) => state.drafts[each]?.error || !state.drafts[each]?.parsed);
  if (!side) return "";
  if (state.isComparing) return tr("Mend pipeline {side} first.", { side });
  return tr("Mend the pipeline first.");
}

/** Send a message, or text to continue. Resolves to whether it was sent. */
export async function ask(text) {
  await drafts.settled();
  if (obstacle()) return false;
  const prompt = tree.add({ parent: replyToFollow(), mode: state.mode, text });
  update({ selection: null, pane: "conversation" });
  const base = { ...FROM_THE_START, ...state.settings, asked_at: new Date().toISOString() };
  for (const side of sides()) write(side, { parent: prompt.id, prompt: prompt.id }, base);
  return true;
}

/** A message after a failure takes the place of the one that got no answer. */
function replyToFollow() {
  const reply = state.mode === "chat" && currentReply();
  if (!reply) return null;
  return reply.status === "failed" && !reply.text ? tree.get(reply.prompt).parent : reply.id;
}

/** Write a reply again with the present pipeline and settings. A branch keeps its beginning. */
export async function rewrite(reply, side = state.side) {
  await drafts.settled();
  if (obstacle()) return;
  const beside = tree.get(state.shown[otherSide(side)]);
  const isPair = state.isComparing && beside?.prompt === reply.prompt;
  writeAgain(reply, side);
  // Two pipelines are compared on one seed.
  if (isPair && beside.recipe.seed !== state.settings.seed) writeAgain(beside, otherSide(side));
}

export function rewriteWithNewSeed(reply, side) {
  changeSettings({ seed: randomSeed() });
  return rewrite(reply, side);
}

function writeAgain(reply, side) {
  // Another model has other tokens.
  const keepsPrefix = reply.recipe.model === state.settings.model;
  const { parent, at } = keepsPrefix ? reply : { parent: reply.prompt };
  const base = { ...reply.recipe, ...state.settings };
  if (!keepsPrefix) Object.assign(base, FROM_THE_START, { candidate: null, typed: null });
  aborters.get(reply.id)?.abort();
  const isEmptyFailure = reply.status === "failed" && !tree.tokensOf(reply).length;
  const again = write(side, { parent, at, prompt: reply.prompt }, base);
  if (state.selection?.reply === reply.id) {
    update({ selection: { ...state.selection, reply: again.id } });
  }
  if (isEmptyFailure && tree.withDescendants(reply).length === 1) discard(reply);
}

/**
 * Keep a reply's tokens before `at`, and go on from there: with a `candidate` or `typed` text if
 * `choice` has one. It takes the draft if that is being tried on the reply, and else its own steps.
 */
export function branch(reply, at, choice, usesDraft, side = state.side) {
  const base = {
    ...reply.recipe,
    prefix: tree
      .tokensOf(reply)
      .slice(0, at)
      .map((token) => token.id),
    chosen_at: reply.recipe.chosen_at.filter((index) => index < at),
    route: reply.route,
    max_tokens: state.settings.max_tokens,
    ...(usesDraft && { seed: state.settings.seed }),
    ...choice,
  };
  aborters.get(reply.id)?.abort();
  const place = { parent: reply.id, prompt: reply.prompt, at };
  const made = write(side, place, base, usesDraft ? state.drafts[side].parsed : reply.pipeline);
  update({ side, selection: { reply: made.id, index: at } });
}

export function discard(node) {
  for (const { id } of tree.withDescendants(node)) aborters.get(id)?.abort();
  tree.remove(node);
  forgetMissing();
}

/** Switch the comparison on or off. B begins as a preset that differs from A. */
export async function compare(isComparing) {
  if (!isComparing) {
    if (state.side === "B") switchSide("A");
    return update({ isComparing, shown: { A: state.shown.A, B: null } });
  }
  if (!state.drafts.B) {
    const isCreative = state.drafts.A.parsed?.text.startsWith(state.setup.presets.creative);
    await drafts.setText(isCreative ? "precise" : "creative", { side: "B" });
  }
  update({ isComparing });
  if (currentReply()) writeBeside("B");
}

/** Give the empty side a reply to the other side's prompt, from the same seed. */
export function writeBeside(side) {
  const other = tree.get(state.shown[otherSide(side)]);
  if (obstacle()) return;
  changeSettings({ seed: other.recipe.seed });
  write(side, { parent: other.parent, prompt: other.prompt, at: other.at }, other.recipe);
}

/** What the server needs in order to write this reply, or to run its steps again. */
export function requestFor(reply) {
  const path = tree.pathTo(reply).slice(0, -1);
  if (path[0].mode === "raw") return { ...reply.recipe, prompt: path[0].text };
  const role = (node) => (tree.isReply(node) ? "assistant" : "user");
  return { ...reply.recipe, messages: path.map((node) => ({ role: role(node), text: node.text })) };
}

function write(side, place, base, pipeline = state.drafts[side].parsed) {
  const recipe = { ...base, pipeline: pipeline.text };
  const fresh = { status: "writing", route: base.route, text: "", opening: "" };
  const reply = tree.add({ ...place, recipe, pipeline, ...fresh });
  const beside = tree.get(state.shown[otherSide(side)]);
  const kept = beside?.prompt === reply.prompt ? beside.id : null;
  update({ shown: { [side]: reply.id, [otherSide(side)]: kept } });
  receive(reply);
  return reply;
}

async function receive(reply) {
  const aborter = new AbortController();
  aborters.set(reply.id, aborter);
  const saving = setInterval(() => tree.save(reply), SAVE_MILLISECONDS);
  try {
    for await (const event of stream("reply", requestFor(reply), aborter.signal)) {
      take(reply, event);
      update();
    }
    if (reply.status === "writing") {
      throw new ServerError(tr("The reply broke off before its end."));
    }
  } catch (error) {
    const failure = { status: "failed", error: { message: error.message, code: error.code } };
    Object.assign(reply, aborter.signal.aborted ? { status: "stopped" } : failure);
  }
  clearInterval(saving);
  aborters.delete(reply.id);
  tree.save(reply);
  if (reply === currentReply()) conclude(reply);
}

function take(reply, event) {
  reply.waiting = event.type === "waiting" ? event.text : "";
  if (event.type === "queued") {
    reply.waiting = tr("Waiting in line, at place {position}.", { position: event.position });
  } else if (event.type === "started") {
    const { prefix, chosen_at, route } = event;
    reply.recipe = { ...reply.recipe, prefix, chosen_at, route, candidate: null, typed: null };
    reply.route = route;
  } else if (event.type === "token") {
    const { token } = event;
    const tokens = tree.tokensOf(reply);
    const isNew = token.index === tokens.length;
    tokens[token.index] = token;
    if (isNew && token.index >= (reply.at ?? 0) && reply.opening.length < 80) {
      reply.opening += token.piece;
    }
  } else if (event.type === "text") {
    reply.text += event.text;
  } else if (event.type === "was_reasoning") {
    reply.text = "";
  } else if (event.type === "detour") {
    reply.route = { ...reply.route, detours: [...reply.route.detours, event.detour] };
  } else if (event.type === "finished") {
    Object.assign(reply, { status: "finished", route: event.route, summary: event.summary });
  }
}

/** Read the reply out, and open its most contested token unless one of its own is open. */
function conclude(reply) {
  announce(reply.error?.message ?? reply.text);
  const { selection } = state;
  if (selection && (selection.reply !== reply.id || tree.tokensOf(reply)[selection.index])) return;
  const index = reply.summary?.most_contested;
  update({ selection: index == null ? null : { reply: reply.id, index } });
}
