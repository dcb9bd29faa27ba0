// The tree of prompts and replies.
//
// A prompt is {id, parent, mode, text}. Its parent is the reply that it follows, if any.
// A reply is {id, parent, prompt, recipe, ...}. Its parent is its prompt or, for a branch, the
// reply that it leaves at the index `at`.

import { update } from "./state.js";
import * as storage from "./storage.js";

const nodes = new Map();
const tokens = new Map();
// The replies whose tokens are only in memory.
const unsaved = new Set();
const NO_TOKENS = Object.freeze([]);
let latest = 0;

// Grows with each change that the list of branches must show.
export let version = 0;

export const get = (id) => nodes.get(id);
export const all = () => [...nodes.values()];
export const isReply = (node) => "recipe" in node;

export async function load() {
  for (const node of (await storage.readAll("nodes")) ?? []) {
    if (node.status === "writing") node.status = "stopped";
    // Another tab may have deleted its parent.
    if (node.parent == null || nodes.has(node.parent)) nodes.set(node.id, node);
    latest = parseInt(node.id);
  }
}

export function add(fields) {
  // The database sorts by id, so an id begins with a time that never goes back.
  latest = Math.max(Date.now(), latest + 1);
  const id = `${latest}-${Math.random().toString(36).slice(2)}`;
  const node = { id, ...fields };
  nodes.set(id, node);
  if (isReply(node)) {
    tokens.set(id, []);
    unsaved.add(id);
  }
  save(node);
  return node;
}

export async function save(node) {
  if (!nodes.has(node.id)) return;
  version++;
  update();
  const isComplete = node.status !== "writing";
  const writing = storage.write("nodes", node.id, node);
  if (unsaved.has(node.id) && (await storage.write("tokens", node.id, tokens.get(node.id)))) {
    if (isComplete) unsaved.delete(node.id);
  }
  await writing;
}

/** The node and all that follows from it. */
export function withDescendants(node) {
  const found = new Map([[node.id, node]]);
  // A parent is always older than its children.
  for (const other of nodes.values()) if (found.has(other.parent)) found.set(other.id, other);
  return [...found.values()];
}

export function remove(node) {
  for (const { id } of withDescendants(node)) {
    for (const collection of [nodes, tokens, unsaved]) collection.delete(id);
    storage.remove("nodes", id);
    storage.remove("tokens", id);
  }
  version++;
}

/** The prompts and replies of a conversation, from its start up to this reply. */
export function pathTo(reply) {
  const path = [];
  for (let node = reply; node; node = get(get(node.prompt).parent)) {
    path.unshift(get(node.prompt), node);
  }
  return path;
}

/** A reply's tokens. If they must first be read from the database, an update follows. */
export function tokensOf(reply) {
  if (!tokens.has(reply.id)) {
    tokens.set(reply.id, NO_TOKENS);
    storage.read("tokens", reply.id).then((found) => {
      if (tokens.has(reply.id)) tokens.set(reply.id, found ?? []);
      update();
    });
  }
  return tokens.get(reply.id);
}

/** Free the memory of every other reply's tokens. */
export function keepTokensOf(replies) {
  const kept = new Set(replies.map((reply) => reply.id));
  for (const id of tokens.keys()) if (!kept.has(id) && !unsaved.has(id)) tokens.delete(id);
}
