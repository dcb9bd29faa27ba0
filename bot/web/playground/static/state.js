// What the page shows. Change it with `update`, and the views follow.

export const state = {
  // "loading", "ready", "needs-key", "wrong-key" or "disconnected".
  connection: "loading",
  // Why the server refuses, if it is there but does not answer as it should.
  refusal: "",
  // From the server: its models, steps, presets and defaults; and its plugins' failures.
  setup: null,
  status: null,
  hasJustReloaded: false,
  storageProblem: "",

  // "chat" or "raw".
  mode: "chat",
  // The model, seed, max_tokens, system, stop and thinking of the next reply.
  settings: null,
  // The pipelines that are being edited. B exists only after a comparison.
  drafts: { A: null, B: null },
  isComparing: false,
  side: "A",
  // The id of the reply on each side.
  shown: { A: null, B: null },
  // The token in the inspector, as {reply, index}.
  selection: null,
  // Whether the draft is tried on the focused reply, and what came of it.
  isPreviewing: false,
  preview: { token: null, change: null },
  // The panel that a narrow screen shows.
  pane: "conversation",
};

const listeners = [];
let isScheduled = false;

/** Call `listener` once after each batch of updates. */
export function subscribe(listener) {
  listeners.push(listener);
}

export function update(changes = {}) {
  Object.assign(state, changes);
  if (isScheduled) return;
  isScheduled = true;
  queueMicrotask(() => {
    isScheduled = false;
    for (const listener of listeners) listener();
  });
}

export function changeSettings(changes) {
  const isPreviewing = state.isPreviewing || "seed" in changes;
  update({ settings: { ...state.settings, ...changes }, isPreviewing });
}

export function randomSeed() {
  return String(Math.floor(Math.random() * 1_000_000));
}
