// What surrounds the panels: the request for a key, the header, and notices about the server.

import { setKey } from "../api.js";
import { check, reloadPlugins } from "../connection.js";
import { button, byId, element, fill, segments } from "../dom.js";
import { switchMode } from "../navigation.js";
import { changeSettings, state, update } from "../state.js";

const MODES = { chat: "Chat", raw: "Raw text" };
const PANES = { branches: "Branches", conversation: "Reply", pipeline: "Pipeline" };
const KEY_TITLES = {
  "needs-key": "The playground needs its key",
  "wrong-key": "The server did not accept that key",
};

byId("key-form").addEventListener("submit", (event) => {
  event.preventDefault();
  setKey(byId("key").value);
  byId("key").value = "";
  check();
});

/** Whether the panels can be shown. They stay while the server is away. */
export const isOpen = () => Boolean(state.status) && !(state.connection in KEY_TITLES);

export function renderGate() {
  const title = KEY_TITLES[state.connection];
  const wasAsking = !byId("key-form").hidden;
  byId("app").hidden = !isOpen();
  byId("gate").hidden = isOpen();
  byId("key-form").hidden = !title;
  byId("loading").hidden = Boolean(title);
  byId("key-title").textContent = title ?? "";
  if (title && !wasAsking) byId("key").focus();
  if (state.refusal) byId("loading").querySelector("p").textContent = state.refusal;
}

export function renderHeader() {
  const { mode, pane, settings, setup } = state;
  byId("app").dataset.pane = pane;
  fill(byId("modes"), [mode], () => segments(MODES, mode, switchMode));
  fill(byId("panes"), [pane], () => segments(PANES, pane, (chosen) => update({ pane: chosen })));
  fill(byId("model"), [setup, settings.model], () => modelChoice(setup.models, settings.model));
}

function modelChoice(models, chosen) {
  if (models.length === 1) return chosen;
  const options = models.map(({ name, has_logits }) => {
    const label = has_logits ? name : `${name} (remote, so no logits)`;
    return element(
      "option",
      { value: name, selected: name === chosen, disabled: !has_logits },
      label,
    );
  });
  const onchange = (event) => changeSettings({ model: event.target.value });
  return element("select", { "aria-label": "Model", "data-focus": "model", onchange }, options);
}

export function renderNotices() {
  const { connection, refusal, status, storageProblem, setup } = state;
  fill(byId("notices"), [connection, refusal, status, storageProblem, setup], () => [
    connection === "disconnected" &&
      notice(
        "The server does not answer.",
        refusal || "Start it again, and this page reconnects by itself. Your branches are kept.",
      ),
    !setup.models.some((model) => model.has_logits) &&
      notice(
        "The playground needs a local model.",
        "A remote server gives text and no logits. Start again with --model and a model's id or file.",
      ),
    status.failures.map(({ plugin, problem }) =>
      notice(`The plugin ${plugin} did not load.`, [
        element("code", {}, problem),
        " Mend its file and save it: it reloads by itself.",
      ]),
    ),
    status.switched_off.map((step) =>
      notice(`The step ${step} hung, and is switched off.`, [
        "Mend its plugin and save it, or ",
        button("reload the plugins", reloadPlugins, { class: "link" }),
      ]),
    ),
    storageProblem &&
      notice(
        "This browser did not store your branches.",
        `${storageProblem} They last until you reload. Export those that you need, or delete some.`,
      ),
  ]);
}

function notice(title, advice) {
  return element("p", {}, element("strong", {}, title), " ", advice);
}
