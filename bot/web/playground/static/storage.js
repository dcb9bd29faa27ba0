// Keeps the tree and the workspace in this browser. The server stores none of it.

import { tr } from "./language.js";
import { state, update } from "./state.js";

const WORKSPACE = "samplecord.workspace";
const KEPT = [
  "mode",
  "settings",
  "drafts",
  "isComparing",
  "side",
  "shown",
  "selection",
  "isPreviewing",
];

// A reply's tokens are large, so they have a store of their own and are read only to be shown.
const database = new Promise((resolve, reject) => {
  const opening = indexedDB.open("samplecord", 1);
  opening.onupgradeneeded = () => {
    opening.result.createObjectStore("nodes");
    opening.result.createObjectStore("tokens");
  };
  opening.onsuccess = () => resolve(opening.result);
  opening.onerror = () => reject(opening.error);
});

export const readAll = async (store) => (await use(store, "readonly", (s) => s.getAll()))?.result;
export const read = async (store, id) => (await use(store, "readonly", (s) => s.get(id)))?.result;
export const remove = (store, id) => use(store, "readwrite", (s) => s.delete(id));

/** Resolves to whether the value was stored. */
export async function write(store, id, value) {
  return Boolean(await use(store, "readwrite", (s) => s.put(value, id)));
}

/** The finished request, or nothing if the browser refuses. The page then goes on from memory. */
async function use(store, mode, ask) {
  try {
    const transaction = (await database).transaction(store, mode);
    const request = ask(transaction.objectStore(store));
    await new Promise((resolve, reject) => {
      transaction.oncomplete = resolve;
      transaction.onabort = () => reject(transaction.error);
    });
    return request;
  } catch (error) {
    report(error);
  }
}

export function restoreWorkspace() {
  update(JSON.parse(localStorage.getItem(WORKSPACE)) ?? {});
}

let saved = "";

export function saveWorkspace() {
  const text = JSON.stringify(Object.fromEntries(KEPT.map((key) => [key, state[key]])));
  if (text === saved) return;
  saved = text;
  try {
    localStorage.setItem(WORKSPACE, text);
  } catch (error) {
    report(error);
  }
}

function report(error) {
  update({ storageProblem: error?.message || tr("It gave no reason.") });
}
