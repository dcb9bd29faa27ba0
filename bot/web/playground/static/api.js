// Calls the server with the key. The key stays in this tab, and out of the address and the history.

import { tr } from "./language.js";
import { state, update } from "./state.js";

const KEY = "samplecord.key";

export class ServerError extends Error {
  constructor(message, code = "") {
    super(message);
    this.code = code;
  }
}

/** Take the key from a link such as /#key=…, if the page was opened with one. */
export function takeKeyFromAddress() {
  const key = keyIn(location.hash);
  if (!key) return;
  setKey(key);
  history.replaceState(null, "", location.pathname + location.search);
}

/** `text` is the key, or a link that holds it. */
export function setKey(text) {
  sessionStorage.setItem(KEY, keyIn(text) ?? text.trim());
}

function keyIn(link) {
  return link.match(/#key=(\S+)/)?.[1];
}

/** The answer to a GET, or to a POST if there is a body. */
export async function call(route, body, signal) {
  const response = await send(route, body, signal);
  return connected(response.json());
}

/** The events of a stream. */
export async function* stream(route, body, signal) {
  const response = await send(route, body, signal);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  while (true) {
    const { value, done } = await connected(reader.read());
    if (done) return;
    const events = (rest + value).split("\n\n");
    rest = events.pop();
    for (const line of events.filter((event) => event.startsWith("data: "))) {
      const event = JSON.parse(line.slice("data: ".length));
      if (event.error) throw new ServerError(event.error.message, event.error.code);
      yield event;
    }
  }
}

async function send(route, body, signal) {
  const key = sessionStorage.getItem(KEY) ?? "";
  // A header cannot hold other characters, so a key that has them is a wrong one.
  const headers = { Authorization: `Bearer ${key.replace(/[^ -~]/g, "?")}` };
  const options = body
    ? { method: "POST", body: JSON.stringify(body, wellFormed) }
    : { method: "GET" };
  if (body) headers["Content-Type"] = "application/json";
  const response = await connected(fetch(`playground/${route}`, { ...options, headers, signal }));
  if (response.ok) return response;
  if (response.status === 401) {
    update({ connection: key ? "wrong-key" : "needs-key" });
    throw new ServerError(tr("The server did not accept the key."), "disconnected");
  }
  // A proxy's answer may not be JSON.
  const { error } = await response.json().catch(() => ({}));
  const message =
    error?.message ?? tr("The server answered {status}.", { status: response.status });
  throw new ServerError(message, error?.code);
}

function wellFormed(name, value) {
  return typeof value === "string" ? value.toWellFormed() : value;
}

/** The promise's value. A network error becomes a ServerError, and the page shows it. */
async function connected(promise) {
  try {
    return await promise;
  } catch (error) {
    if (error.name === "AbortError") throw error;
    if (state.connection === "ready") update({ connection: "disconnected", refusal: "" });
    throw new ServerError(tr("The connection to the server was lost."), "disconnected");
  }
}
