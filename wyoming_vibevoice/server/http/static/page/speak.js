// The Speak section: the text, its buttons, and the microphone.

import { copyAction } from "./action.js";
import { call, pronunciations, settings, voices } from "./api.js";
import { byId, fill, isEnabled, onSubmit, saveFile, setEnabled } from "./dom.js";
import { Highlight } from "./highlight.js";
import { announce, load, notice, show, showFailure, toast } from "./messages.js";
import { Monitor } from "./monitor.js";
import { sessions, speech, stopAll, warnOfStandIn } from "./playback.js";
import { showReading } from "./reading.js";
import { thisTab } from "./storage.js";
import { tuning } from "./tuned.js";
import { startTuning } from "./tuning.js";
import { Typist } from "./typist.js";
import { chosenVoice, startVoices } from "./voices.js";

const EXAMPLE = "Good morning! It is 21.5 °C inside, and the washing is done at 9:45.";
// Speed can be measured only if audio comes as fast as it is made, but a long text would pile up.
const MAX_UNPACED_CHARS = 2000;

const [text, slot] = [byId("text"), byId("speak-notice")];
const monitor = new Monitor();
const highlight = new Highlight(text);
let latest = null;

export function startSpeak() {
  text.value = thisTab.get("text") ?? EXAMPLE;
  startVoices();
  startTuning();
  startMicrophone();
  const typist = new Typist(text, () => begin({}), sentencesOf);
  const read = () => showReading(text.value, chosenVoice.value?.name);
  const speak = () => {
    typist.skipAll();
    speakAll();
  };
  chosenVoice.follow(read);
  chosenVoice.follow(() => fill(byId("action")));
  byId("voices").addEventListener("change", () => fill(slot)); // it was about the voice before
  pronunciations.follow(read);
  onSubmit(byId("speak-form"), speak);
  text.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) speak();
  });
  addEventListener("keydown", ({ key }) => key === "Escape" && typist.skipAll());
  text.addEventListener("input", (event) => {
    thisTab.set("text", text.value);
    fill(byId("action"));
    slot.querySelector(".info")?.remove(); // there is something to say now
    read();
    if (!byId("live").checked) typist.skipAll();
    else if (!event.isComposing) typist.typed();
  });
  text.addEventListener("compositionend", () => byId("live").checked && typist.typed());
  byId("live").addEventListener("change", () => typist.skipAll());
  byId("stop").addEventListener("click", () => {
    typist.skipAll();
    stopAll();
  });
  byId("save-audio").addEventListener("click", ({ currentTarget }) => {
    if (isEnabled(currentTarget)) saveFile("speech.wav", latest.wav());
  });
  byId("copy-action").addEventListener("click", () => hasText() && copyAction(text.value, chosenVoice.value?.name));
  return { refresh: () => load(byId("voices-notice"), voices, settings).then(read) };
}

async function sentencesOf(typed) {
  try {
    const { sentences } = await call("POST", "api/text", { body: { text: typed, voice: chosenVoice.value?.name } });
    return sentences.map(({ written }) => written);
  } catch (error) {
    showFailure(slot, error);
    return [];
  }
}

function hasText() {
  if (text.value.trim()) return true;
  show(slot, notice("info", "There is nothing to say", "Type some text first."));
  text.focus();
  return false;
}

function speakAll() {
  if (!hasText()) return;
  stopAll();
  const reply = begin(text.value.length > MAX_UNPACED_CHARS ? {} : { lead_ms: null });
  reply.write(text.value);
  reply.end();
}

function begin(options) {
  const voice = chosenVoice.value;
  const reply = speech().begin({ ...tuning(), ...options, voice: voice?.name, keep: true, words: true });
  highlight.follow(reply);
  latest = reply;
  fill(slot);
  setEnabled(byId("stop"), true);
  setEnabled(byId("save-audio"), false);
  if (voice) warnOfStandIn(reply, voice.name, slot);
  monitor.follow(speech(), reply, voice?.downloaded === false ? "Downloading the voice first…" : "Waiting for speech…");
  // All of it has arrived well before it has been heard.
  reply.addEventListener("done", () => offerFile(reply));
  reply.finished.catch((error) => showFailure(slot, error)).then(() => finish(reply, voice));
  return reply;
}

function offerFile(reply) {
  if (reply === latest) setEnabled(byId("save-audio"), monitor.heardSpeech);
}

function finish(reply, voice) {
  if (voice?.downloaded === false) voices.refresh().catch(() => {});
  if (reply !== latest) return;
  offerFile(reply);
  setEnabled(byId("stop"), false);
}

function startMicrophone() {
  const toggle = byId("barge-in");
  if (!navigator.mediaDevices) {
    toggle.disabled = true;
    fill(byId("barge-in-help"), "Browsers allow the microphone only over HTTPS or on localhost.");
  }
  const refuse = (error) => {
    toggle.checked = false;
    showFailure(slot, error);
  };
  toggle.addEventListener("change", () => {
    fill(slot);
    if (!toggle.checked) speech().stopListening();
    else speech().listen().then(() => speech().listening && announce("The microphone is on"), refuse);
  });
  sessions.addEventListener("barge-in", () => toast("Stopped, because you spoke"));
  sessions.addEventListener("closed", () => (toggle.checked = false));
  sessions.addEventListener("warning", ({ detail }) => {
    if (detail.code === "bad-voice") return; // the stand-in is named when it speaks
    if (toggle.checked && !speech().listening) refuse(detail);
    else showFailure(slot, detail);
  });
}
