// Follows the server's status, and finds the server again when it has gone.

import { call, request } from "./api.js";
import { Signal } from "./signal.js";

const SILENCE_MS = 10_000; // the server sends each second
const RETRY_MS = { first: 500, last: 5000 };
const POLL_MS = 2000;

export const status = new Signal();
/** "online", or the code of the failure. */
export const connection = new Signal();

let attempt = new AbortController();

/** Does not wait for the back-off. */
export const reconnect = () => attempt.abort();

export async function stayConnected() {
  document.addEventListener("visibilitychange", reconnect);
  addEventListener("online", reconnect);
  for (let retryMs = RETRY_MS.first; ; ) {
    const { signal } = (attempt = new AbortController());
    const state = await ask(signal);
    if (signal.aborted) continue;
    connection.set(state);
    retryMs = state === "online" ? RETRY_MS.first : Math.min(2 * retryMs, RETRY_MS.last);
    // A browser allows a site only six connections, so a hidden tab does not keep one.
    if (document.hidden || state === "unauthorized") await pause(null, signal);
    else if (state !== "online") await pause(retryMs, signal);
    // With too many watchers, or a proxy that holds events back, this loop polls instead.
    else await pause((await watch(signal)) ? RETRY_MS.first : POLL_MS, signal);
  }
}

async function ask(signal) {
  const deadline = patience(signal);
  try {
    status.set(await call("GET", "api/status", { signal: deadline.signal }));
    return "online";
  } catch (error) {
    if (!error.code) reportError(error); // a fault in drawing must not end the loop
    return error.code ?? "online";
  } finally {
    deadline.end();
  }
}

/** Not EventSource, which can send the token only in its URL. Tells whether any event came. */
async function watch(signal) {
  const deadline = patience(signal);
  let [heard, rest] = [false, ""];
  try {
    const response = await request("GET", "api/status/events", { signal: deadline.signal });
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let read; !(read = await reader.read()).done; ) {
      deadline.renew();
      const events = (rest + read.value).split("\n\n");
      rest = events.pop();
      if (events.length) status.set(JSON.parse(events.at(-1).slice("data:".length)));
      heard ||= events.length > 0;
    }
  } catch {
    // The next plain request tells why.
  }
  deadline.end();
  return heard;
}

/** A signal that aborts with `outer`, or after a silence: a dead connection may never close. */
function patience(outer) {
  const controller = new AbortController();
  let timer;
  const end = () => (clearTimeout(timer), controller.abort());
  const renew = () => (clearTimeout(timer), (timer = setTimeout(end, SILENCE_MS)));
  outer.addEventListener("abort", end);
  if (outer.aborted) end();
  renew();
  return { signal: controller.signal, renew, end };
}

function pause(ms, signal) {
  return new Promise((resolve) => {
    if (signal.aborted) resolve();
    signal.addEventListener("abort", resolve);
    if (ms !== null) setTimeout(resolve, ms);
  });
}
