// Requests to the server, with the token, and the things that several sections read from it.

import { SpeechError } from "../speech.js";
import { Signal } from "./signal.js";
import { thisDevice, thisTab } from "./storage.js";

const TIMEOUT_MS = 30_000;

export const IN_INGRESS = location.pathname.includes("/hassio_ingress/");

export const token = new Signal(thisTab.get("token") ?? thisDevice.get("token"));

/** Unless `remember` is true or false, what the device remembers stays. */
export function setToken(value, remember) {
  thisTab.set("token", value);
  if (remember !== undefined) thisDevice.set("token", remember ? value : null);
  token.set(value);
}

const unreachable = () => new SpeechError({ code: "unreachable", error: "no connection to the server" });

/** Gives the response, or throws a `SpeechError` with any `problems` by field. */
export async function request(method, path, { query, body, signal, bearer = token.value } = {}) {
  const headers = {
    ...(bearer && { Authorization: `Bearer ${bearer}` }),
    ...(body && { "Content-Type": "application/json" }),
  };
  const response = await fetch(query ? `${path}?${new URLSearchParams(query)}` : path, {
    method,
    headers,
    body: JSON.stringify(body),
    signal: signal ?? AbortSignal.timeout(TIMEOUT_MS),
  }).catch(() => Promise.reject(unreachable()));
  if (response.ok) return response;
  const failure = await response.json().catch(() => null);
  if (failure?.code && failure.error) {
    throw Object.assign(new SpeechError(failure), { problems: failure.problems });
  }
  // Not the server's own answer, so a proxy's.
  if (![401, 403].includes(response.status)) throw unreachable();
  throw new SpeechError({ code: "signed-out", error: "a proxy in front of the server refused" });
}

export async function call(method, path, options) {
  const response = await request(method, path, options);
  return response.json().catch(() => Promise.reject(unreachable()));
}

class Resource extends Signal {
  #path;
  #asked = 0;
  #shown = 0;

  constructor(path) {
    super();
    this.#path = path;
  }

  async refresh() {
    const turn = ++this.#asked;
    const value = await call("GET", this.#path);
    if (turn < this.#shown) return; // a later answer has overtaken it
    this.#shown = turn;
    this.set(value);
  }

  /** For a request that answers with the resource as it has become. */
  async change(method, options, path = this.#path) {
    const value = await call(method, path, options);
    this.#shown = ++this.#asked;
    this.set(value);
  }
}

export const voices = new Resource("api/voices");
export const catalogue = new Resource("api/catalogue");
export const settings = new Resource("api/settings");
export const pronunciations = new Resource("api/pronunciations");
export const phrases = new Resource("api/phrases");
