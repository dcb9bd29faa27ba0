// Tries the draft on the focused reply. The server runs the real steps on the logits that it kept.

import { call } from "./api.js";
import { activeDraft } from "./drafts.js";
import { focusedReply } from "./navigation.js";
import { requestFor } from "./replies.js";
import { state, update } from "./state.js";
import * as tree from "./tree.js";

// What was last asked about the chosen token and about the first change, as text.
let tokenAsked = "";
let changeAsked = "";
let isRedrawing = false;
let changeAborter = null;

/** Whether the draft or the seed would write this reply in another way than it was written. */
export function differs(reply, draft = activeDraft()) {
  if (!draft?.parsed || draft.error) return false;
  const [own, other] = [reply.pipeline, draft.parsed];
  const hasOtherSteps = own.text !== other.text || own.code_version !== other.code_version;
  return hasOtherSteps || reply.recipe.seed !== state.settings.seed;
}

export function isPreviewed(reply) {
  return state.isPreviewing && reply === focusedReply() && differs(reply);
}

/** The draft's first change to this reply: {token, is_certain} or {error}, or nothing so far. */
export function changeTo(reply) {
  const { change } = state.preview;
  return isPreviewed(reply) && change?.reply === reply.id ? change : null;
}

/** The chosen token under the draft: {steps, token} or {error}, or nothing so far. */
export function redrawnToken() {
  const { selection, preview } = state;
  const isChosen =
    preview.token?.reply === selection.reply && preview.token.index === selection.index;
  if (!isChosen || !isPreviewed(focusedReply())) return null;
  // Only the search for the first change sees that a step would come back to this token.
  const { change } = preview;
  const isChange = change?.trial === preview.token.trial && change.token?.index === selection.index;
  return isChange && change.token.decision !== preview.token.token?.decision
    ? change
    : preview.token;
}

/** Ask for whatever the last update has made stale. The chosen token goes first. */
export function follow() {
  const reply = focusedReply();
  const isWanted = state.connection === "ready" && reply && isPreviewed(reply);
  const tokens = isWanted ? tree.tokensOf(reply) : [];
  if (!tokens.length) {
    changeAborter?.abort();
    tokenAsked = changeAsked = "";
    if (state.preview.token || state.preview.change)
      update({ preview: { token: null, change: null } });
    return;
  }
  const { settings, setup } = state;
  const draft = [activeDraft().parsed.text, settings.seed, setup.plugins_version];
  const trial = JSON.stringify([reply.id, reply.status, draft]);
  const token = tokens[state.selection?.index];
  if (trial !== changeAsked) changeAborter?.abort();
  if (isRedrawing) return;
  if (token && trial + token.index !== tokenAsked) {
    tokenAsked = trial + token.index;
    redraw(reply, token, trial);
  } else if (trial !== changeAsked || changeAborter.signal.aborted) {
    changeAsked = trial;
    findChange(reply, trial);
  }
}

/** It is never given up for a newer one, so that the bars keep moving during a drag. */
async function redraw(reply, { index, pending }, trial) {
  isRedrawing = true;
  const answer = await call("redraw", { ...redrawRequest(reply), index, pending }).catch(asAnswer);
  isRedrawing = false;
  update({ preview: { ...state.preview, token: { ...answer, reply: reply.id, index, trial } } });
}

async function findChange(reply, trial) {
  const { signal } = (changeAborter = new AbortController());
  const answer = await call("first-change", redrawRequest(reply), signal).catch(asAnswer);
  if (signal.aborted) return;
  update({ preview: { ...state.preview, change: { ...answer, reply: reply.id, trial } } });
}

function redrawRequest(reply) {
  return {
    ...requestFor(reply),
    pipeline: activeDraft().parsed.text,
    seed: state.settings.seed,
    token_ids: tree.tokensOf(reply).map((token) => token.id),
    route: reply.route,
  };
}

function asAnswer(error) {
  return { error: error.message };
}
