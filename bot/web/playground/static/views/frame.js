// What surrounds the panels: the request for a key, the header, and notices about the server.

import { setKey } from "../api.js";
import { check, reloadPlugins } from "../connection.js";
import { button, byId, element, fill, segments } from "../dom.js";
import { tr, trNodes } from "../language.js";
import { switchMode } from "../navigation.js";
import { changeSettings, state, update } from "../state.js";

const MODES = { chat: tr("Chat"), raw: tr("Raw text") };
const PANES = { branches: tr("Branches"), conversation: tr("Reply"), pipeline: tr("Pipeline") };
const KEY_TITLES = {
  "needs-key": tr("The playground needs its key"),
  "wrong-key": tr("The server did not accept that key"),
};
const NO_ANSWER = tr("The server does not answer.");
const START_AGAIN = tr(
  "Start it again, and this page reconnects by itself. Your branches are kept.",
);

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
  if (state.connection !== "disconnected") return;
  byId("loading").querySelector("h1").textContent = NO_ANSWER;
  byId("loading").querySelector("p").textContent = state.refusal || START_AGAIN;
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
    const label = has_logits ? name : tr("{name} (remote, so no logits)", { name });
    return element(
      "option",
      { value: name, selected: name === chosen, disabled: !has_logits },
      label,
    );
  });
  const onchange = (event) => changeSettings({ model: event.target.value });
  return element("select", { "aria-label": tr("Model"), "data-focus": "model", onchange }, options);
}

export function renderNotices() {
  const { connection, refusal, status, storageProblem, setup } = state;
  fill(byId("notices"), [connection, refusal, status, storageProblem, setup], () => [
    connection === "disconnected" && notice(NO_ANSWER, refusal || START_AGAIN),
    !setup.models.some((model) => model.has_logits) &&
      notice(
        tr("The playground needs a local model."),
        tr(
          "A remote server gives text and no logits. Start again with --model and a model's id or file.",
        ),
      ),
    status.failures.map(({ plugin, problem }) =>
      notice(
        tr("The plugin {plugin} did not load.", { plugin }),
        tr("Mend its file and save it: it reloads by itself."),
        problem,
      ),
    ),
    status.switched_off.map((step) =>
      notice(
        tr("The step {step} hung, and is switched off.", { step }),
        trNodes("Mend its plugin and save it, or {reload}.", {
          reload: button(tr("reload the plugins"), reloadPlugins, { class: "link" }),
        }),
      ),
    ),
    storageProblem &&
      notice(
        tr("This browser did not store your branches."),
        tr("They last until you reload. Export those that you need, or delete some."),
        storageProblem,
      ),
  ]);
}

function notice(title, advice, cause) {
  const detail = cause && element("code", {}, cause);
  return element("p", {}, element("strong", {}, title), " ", advice, detail);
}
