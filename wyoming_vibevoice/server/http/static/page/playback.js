// The page's one loudspeaker: whatever starts, stops what was playing.

import { Speech } from "../speech.js";
import { request, token, voices } from "./api.js";
import { button, fill, icon, iconButton } from "./dom.js";
import { notice, show, showFailure } from "./messages.js";

/** Passes on `barge-in` and `warning`, and dispatches `closed`, for whichever session is in use. */
export const sessions = new EventTarget();

let session = null;
let audition = null; // {key, stopper}

/** Opened at first use, since the server has room for only so many. */
export function speech() {
  if (session) return session;
  session = new Speech({ token: token.value });
  for (const type of ["barge-in", "warning"]) {
    session.addEventListener(type, ({ detail }) => sessions.dispatchEvent(new CustomEvent(type, { detail })));
  }
  return session;
}

export const updateSpeech = (values) => session?.update(values);

/** An update also holds for later replies, unless they say otherwise. */
export const UNTUNED = { speed: null, cfg: null, steps: null };

export function stopAll() {
  session?.interrupt();
  audition?.stopper.abort();
  setAudition(null);
}

/** Resolves once it has been heard. Another voice must not pass for the one asked for. */
export async function say(text, options, slot) {
  const reply = speech().speak(text, { ...UNTUNED, ...options });
  if (options.voice) warnOfStandIn(reply, options.voice, slot);
  await reply.finished;
}

export function warnOfStandIn(reply, name, slot) {
  const preset = voices.value?.voices.find((voice) => voice.name === name)?.preset;
  const wanted = preset ? preset.voice : name;
  const check = ({ detail: { voice } }) => {
    if (!voice || !wanted || voice.toLowerCase() === wanted.toLowerCase()) return;
    const why = `${wanted} could not speak just now, so this is ${voice}. Status shows what each engine is doing.`;
    show(slot, notice("warning", "Another voice stood in", why));
  };
  reply.addEventListener("started", check);
  reply.addEventListener("voice", check);
}

export async function playTake(query, signal) {
  const response = await request("GET", "api/phrases/audio", { query });
  const audio = new Audio(URL.createObjectURL(await response.blob()));
  try {
    await new Promise((resolve, reject) => {
      if (signal.aborted) return resolve();
      signal.addEventListener("abort", resolve);
      audio.onended = resolve;
      audio.onerror = () => reject(new DOMException("this browser could not play the take"));
      audio.play().catch(reject);
    });
  } finally {
    audio.pause();
    URL.revokeObjectURL(audio.src);
  }
}

/** Plays by `play(signal)`, and stops if pressed again. `key` names it across redraws. */
export function hearButton(key, label, slot, play, { withText = false } = {}) {
  const press = async () => {
    const again = audition?.key === key;
    stopAll();
    if (again) return;
    const mine = { key, stopper: new AbortController() };
    setAudition(mine);
    fill(slot);
    await play(mine.stopper.signal).catch((error) => showFailure(slot, error));
    if (audition === mine) setAudition(null);
  };
  const attributes = { "data-key": key, "data-hear": true, icon: "play" };
  return mark(withText ? button(label, press, attributes) : iconButton("play", label, press, attributes));
}

function setAudition(next) {
  const keys = [audition?.key, next?.key];
  audition = next;
  for (const each of document.querySelectorAll("[data-hear]")) if (keys.includes(each.dataset.key)) mark(each);
}

function mark(control) {
  const playing = audition?.key === control.dataset.key;
  control.setAttribute("aria-pressed", playing);
  control.firstChild.replaceWith(icon(playing ? "stop" : "play"));
  return control;
}

token.follow(() => {
  session?.close();
  session = null;
  sessions.dispatchEvent(new Event("closed"));
});
addEventListener("keydown", ({ key }) => key === "Escape" && stopAll());
// Or the server would keep it for resuming.
addEventListener("pagehide", ({ persisted }) => persisted || session?.close());
