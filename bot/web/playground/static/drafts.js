// The pipelines that are being edited. The server parses each edit, so nothing here knows a step.
//
// A draft is {steps, parsed, error}. A step is {key, name, values, isOn}, with its values as they
// are typed. `parsed` is the server's reading of the steps that are on.

import { call } from "./api.js";
import { state, update } from "./state.js";

// The picker of a pipeline that names none.
export const DEFAULT_PICKER = "multinomial";
const MOST_UNDONE = 100;

const undoStacks = { A: [], B: [] };
// For each side: the edit that waits to be parsed, and the loop that does it.
const waiting = { A: null, B: null };
const parsing = { A: null, B: null };

export const activeDraft = () => state.drafts[state.side];
export const describeStep = (name) => state.setup.steps.find((step) => step.name === name);
export const canUndo = () => undoStacks[state.side].length > 0;

/** Resolves when every edit so far has been parsed. */
export const settled = () => Promise.all(Object.values(parsing));

/** Replace a pipeline with text or a preset. Steps that are off stay only if `keepsOff`. */
export function setText(text, { side = state.side, keepsOff = false } = {}) {
  state.drafts[side] ??= { steps: [], parsed: null, error: "" };
  remember(side, keepsOff ? "text" : null);
  return submit(side, { text, dropsOff: !keepsOff });
}

export function setValue(key, name, value) {
  const change = (step) => ({ ...step, values: { ...step.values, [name]: value } });
  changeStep(key, change, `${key}.${name}`);
}

export function switchStep(key, isOn) {
  changeStep(key, (step) => ({ ...step, isOn }));
}

export function removeStep(key) {
  setSteps(activeDraft().steps.filter((step) => step.key !== key));
}

export function moveStep(key, index) {
  const { steps } = activeDraft();
  const moved = steps.find((step) => step.key === key);
  setSteps(steps.filter((step) => step !== moved).toSpliced(index, 0, moved));
}

export async function addStep(name) {
  const { side } = state;
  const values = describeStep(name).controls.map((control) => [control.name, control.start]);
  const step = newStep({ name, values: Object.fromEntries(values) });
  await settled();
  remember(side);
  await submit(side, { text: compose(state.drafts[side].steps), add: compose([step]) });
  // A step that lacks a value gets its card all the same, so that the value can be given there.
  const { steps, error } = state.drafts[side];
  if (error) put(side, { steps: steps.toSpliced(-1, 0, step) });
}

export function undo() {
  const { steps } = undoStacks[state.side].pop();
  put(state.side, { steps });
  submit(state.side, { text: compose(steps), isFromControls: true });
}

/** Parse again, after a plugin or the connection has changed. It is no edit of the person's. */
export function refresh(side) {
  const { steps, parsed, error } = state.drafts[side];
  // The server's own text leaves defaults out, so it fits a plugin whose fields have changed.
  const text = parsed && !error ? parsed.text : compose(steps);
  return submit(side, { text, isFromControls: true, isRefresh: true });
}

function changeStep(key, change, subject) {
  setSteps(
    activeDraft().steps.map((step) => (step.key === key ? change(step) : step)),
    subject,
  );
}

function setSteps(steps, subject) {
  remember(state.side, subject);
  put(state.side, { steps });
  submit(state.side, { text: compose(steps), isFromControls: true });
}

/** Keep the steps for `undo`. A run of edits to one subject, as in a drag, is undone at once. */
function remember(side, subject) {
  const [stack, { steps }] = [undoStacks[side], state.drafts[side]];
  if (steps.length && (!subject || stack.at(-1)?.subject !== subject))
    stack.push({ steps, subject });
  if (stack.length > MOST_UNDONE) stack.shift();
}

function put(side, changes) {
  update({ drafts: { ...state.drafts, [side]: { ...state.drafts[side], ...changes } } });
}

/** One parse is on its way at a time. Of the edits made meanwhile, only the last is sent. */
function submit(side, edit) {
  waiting[side] = edit;
  parsing[side] ??= (async () => {
    while (waiting[side]) await parseWaiting(side);
    parsing[side] = null;
  })();
  return parsing[side];
}

async function parseWaiting(side) {
  const { text, add, dropsOff, isFromControls, isRefresh } = waiting[side];
  waiting[side] = null;
  try {
    const parsed = await call("pipeline", { text, add, is_typed: !isFromControls && !add });
    const before = state.drafts[side];
    const own = before.steps.filter((step) => step.isOn || !dropsOff);
    // After a newer edit, these values would pull a slider back.
    put(side, {
      parsed,
      error: "",
      steps: waiting[side] ? before.steps : merge(own, parsed.steps),
    });
    if (!isRefresh || parsed.code_version !== before.parsed?.code_version) {
      update({ isPreviewing: true });
    }
  } catch (error) {
    put(side, { error: error.message });
  }
}

/** The server's steps, under the keys of those that they came from, with the others that are off. */
function merge(own, parsedSteps) {
  const unmatched = own.filter((step) => step.isOn);
  const merged = parsedSteps.map((parsed) => {
    const at = unmatched.findIndex((step) => step.name === parsed.name);
    return at < 0 ? newStep(parsed) : { ...unmatched.splice(at, 1)[0], values: parsed.values };
  });
  own.forEach((step, at) => step.isOn || merged.splice(Math.min(at, merged.length - 1), 0, step));
  return merged;
}

function newStep({ name, values }) {
  return { key: Math.random().toString(36).slice(2), name, values, isOn: true };
}

function compose(steps) {
  const named = steps.filter((step) => step.isOn && step.name !== DEFAULT_PICKER);
  return named.map(composeStep).join(" -> ") || `${DEFAULT_PICKER}()`;
}

function composeStep({ name, values }) {
  const controls = describeStep(name)?.controls ?? [];
  const given = controls.map(
    (control) => `${control.name}=${values[control.name] ?? control.start}`,
  );
  return `${name}(${given.join(", ")})`;
}
