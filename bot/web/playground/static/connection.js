// Stays in touch with the server: notices when it goes or comes back, and when a plugin changes.

import { call } from "./api.js";
import * as drafts from "./drafts.js";
import { randomSeed, state, update } from "./state.js";

const POLL_MILLISECONDS = 1000;
const NOTE_MILLISECONDS = 4000;

let checking = null;

export function stayConnected() {
  check();
  setInterval(() => {
    if (!document.hidden && !state.connection.endsWith("-key")) check();
  }, POLL_MILLISECONDS);
}

/** Ask the server how it is, unless that is under way. */
export function check() {
  checking ??= refresh("status").finally(() => (checking = null));
  return checking;
}

export function reloadPlugins() {
  return refresh("reload-plugins");
}

export async function loadSetup() {
  update({ setup: await call("setup") });
}

async function refresh(route) {
  try {
    const status = await call(route, {});
    if (state.connection !== "ready" || status.plugins_version !== state.setup.plugins_version) {
      await loadSetup();
      await fitToSetup();
      if (state.connection === "ready") noteReload();
    }
    if (JSON.stringify(status) !== JSON.stringify(state.status)) update({ status });
    if (state.connection !== "ready") update({ connection: "ready" });
  } catch (error) {
    if (error.code !== "disconnected")
      update({ connection: "disconnected", refusal: error.message });
    else if (state.connection === "loading") update({ connection: "disconnected" });
  }
}

function noteReload() {
  update({ hasJustReloaded: true });
  setTimeout(() => update({ hasJustReloaded: false }), NOTE_MILLISECONDS);
}

/** Start from the server's defaults, or check what was kept against its models and steps. */
async function fitToSetup() {
  const { defaults, models } = state.setup;
  const { pipeline, stop, ...others } = defaults;
  const first = { ...others, stop: stop.length ? JSON.stringify(stop) : "", seed: randomSeed() };
  const settings = state.settings ?? first;
  const usable = models.filter((model) => model.has_logits);
  const model = usable.find(({ name }) => name === settings.model) ?? usable[0] ?? models[0];
  update({ settings: { ...settings, model: model.name } });
  await (state.drafts.A?.steps.length
    ? drafts.refresh("A")
    : drafts.setText(pipeline, { side: "A" }));
  if (state.drafts.B) await drafts.refresh("B");
}
