// An engine's state in plain words.

import { h } from "./dom.js";
import { sentence } from "./format.js";

const STATES = {
  standby: ["On standby", ""],
  loading: ["Loading", "info"],
  downloading: ["Downloading", "info"],
  checking: ["Checking", "info"],
  ready: ["Ready", "success"],
  asleep: ["Asleep", ""],
  waking: ["Waking up", "info"],
  retrying: ["Trying again", "warning"],
  failed: ["Failed", "error"],
  unused: ["Unused", ""],
};

/** `[words, tone]` */
export function stateOf({ state, too_slow, detail }) {
  if (state === "ready" && detail) return ["Failing", "warning"];
  return too_slow && state === "ready" ? ["Too slow", "warning"] : (STATES[state] ?? [state, ""]);
}

export const isDown = ({ state }) => state === "retrying" || state === "failed";

export const isStarting = ({ state }) => ["downloading", "loading", "checking"].includes(state);

export const speakerOf = ({ engines, speaking }) => engines.find(({ name }) => name === speaking.engine);

export const firstChoiceOf = ({ engines, speaking }) => engines.find(({ name }) => name === speaking.first_choice);

export function placeOf({ remote, device, precision }) {
  if (remote) return "on another server";
  if (!device) return "on this machine";
  const part = device === "cpu" ? "processor" : "graphics card";
  return `on this machine's ${part} (${device}, ${precision})`;
}

export const precisionOf = ({ precision_reason }) => precision_reason && h("p", { class: "help" }, precision_reason);

export function progressOf({ title, state, detail, progress }) {
  if (state === "loading" && detail) return h("p", null, sentence(`loading ${detail}`));
  if (state !== "downloading") return detail && h("p", null, sentence(detail));
  return [h("progress", { value: progress, "aria-label": `Download of ${title}` }), h("p", null, detail)];
}
