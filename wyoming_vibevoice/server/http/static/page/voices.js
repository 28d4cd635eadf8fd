// The voices by language, with a preview of each.

import { voices } from "./api.js";
import { connection, status } from "./connection.js";
import { byId, chip, fill, h } from "./dom.js";
import { baseLanguage, count, languageName, matches } from "./format.js";
import { load, toast } from "./messages.js";
import { hearButton, say } from "./playback.js";
import { Signal } from "./signal.js";
import { thisTab } from "./storage.js";
import { tuning } from "./tuned.js";

// Model-written, and not reviewed by native speakers. Any other language counts instead.
const SAMPLES = {
  de: "Hallo! So klingt meine Stimme.",
  en: "Hello! This is how I sound.",
  es: "¡Hola! Así suena mi voz.",
  fr: "Bonjour ! Voici ma voix.",
  it: "Ciao! Questa è la mia voce.",
  ja: "こんにちは。これが私の声です。",
  ko: "안녕하세요. 제 목소리입니다.",
  nl: "Hallo! Zo klinkt mijn stem.",
  pl: "Cześć! Tak brzmi mój głos.",
  pt: "Olá! Esta é a minha voz.",
  zh: "你好，这是我的声音。",
};
const COUNTING = "1, 2, 3, 4, 5.";
const FEW_VOICES = 8; // need no search

/** As `/api/voices` lists it. */
export const chosenVoice = new Signal();

const [slot, search] = [byId("voices-notice"), byId("voice-search")];
const opened = new Map(); // whether each language is unfolded
let picked = thisTab.get("voice");

export function startVoices() {
  voices.follow(draw);
  search.addEventListener("input", () => draw(voices.value));
  chosenVoice.follow((voice) => fill(byId("speaking-as"), voice && `Voice: ${voice.label}.`));
  // An engine's voices come and go with it.
  const states = new Signal();
  status.follow(({ engines }) => states.set(engines.map(({ name, state }) => [name, state])));
  states.follow(() => connection.value === "online" && load(slot, voices));
}

/** The name of the one that the user chose, if any. */
export const pickedVoice = () => picked;

function pick(voice) {
  thisTab.set("voice", (picked = voice.name));
  chosenVoice.set(voice);
}

export function pickDefaultVoice() {
  thisTab.set("voice", (picked = null));
  opened.clear();
  if (voices.value) draw(voices.value);
}

/** `[name, label]` of each, for a select. */
export const voiceOptions = ({ presets = true } = {}) =>
  (voices.value?.voices ?? []).filter(({ preset }) => presets || !preset).map(({ name, label }) => [name, label]);

function draw({ voices: all }) {
  const usual = all.find((voice) => voice.default) ?? all[0];
  chosenVoice.set(all.find(({ name }) => name === picked) ?? usual ?? null);
  search.hidden = all.length <= FEW_VOICES && !search.value;
  const found = all.filter((voice) => matches(wordsOf(voice), search.value));
  const groups = new Map(found.includes(usual) ? [[languageOf(usual), []]] : []);
  const inOrder = found.sort((a, b) => languageName(languageOf(a)).localeCompare(languageName(languageOf(b))));
  for (const voice of inOrder) groups.set(languageOf(voice), [...(groups.get(languageOf(voice)) ?? []), voice]);
  const none = h("p", { class: "empty" }, all.length ? "No voice matches." : "No engine has listed its voices yet.");
  fill(byId("voices"), found.length ? [...groups].map(group) : none);
}

const languageOf = (voice) => baseLanguage(voice.languages[0]);

const engineOf = ({ engine }) => status.value?.engines.find(({ name, remote }) => name === engine && !remote)?.title ?? engine;

const wordsOf = ({ name, label, engine, languages }) => [name, label, engine, ...languages, ...languages.map(languageName)].join(" ");

function group([language, members]) {
  const searching = Boolean(search.value.trim());
  const open = searching || (opened.get(language) ?? members.some(({ name }) => name === chosenVoice.value.name));
  const experimental = members.every((voice) => voice.experimental);
  const summary = h(
    "summary",
    { "data-key": `language ${language}` },
    h("strong", null, languageName(language)),
    h("span", { class: "help" }, count(members.length, "voice")),
    experimental && chip("Experimental", "warning"),
  );
  const caveat = "Experimental voices come from a model that is made for English. They may mispronounce or skip words.";
  return h(
    "details",
    { open, ontoggle: ({ target }) => searching || opened.set(language, target.open) },
    summary,
    members.some((voice) => voice.experimental) && h("p", { class: "help" }, caveat),
    h("ul", { class: "rows" }, members.map((voice) => row(voice, !experimental))),
  );
}

function row(voice, markExperimental) {
  const name = voice.preset ? voice.name : voice.label.replace(/ \(.*\)$/, "");
  const radio = h("input", {
    type: "radio",
    name: "voice",
    checked: voice.name === chosenVoice.value.name,
    "data-key": `voice ${voice.name}`,
    onchange: () => pick(voice),
  });
  const notes = [engineOf(voice), voice.languages[0], !voice.downloaded && "downloads on first use"];
  const chips = [voice.default && chip("Default", "info"), voice.preset && chip("Preset"), markExperimental && voice.experimental && chip("Experimental", "warning")];
  const words = h(
    "span",
    { class: "grow" },
    h("span", { class: "chips" }, name, chips),
    h("span", { class: "help" }, notes.filter(Boolean).join(" · ")),
    h("span", { class: "help" }, "ID: ", h("code", null, voice.name)),
  );
  const label = `${voice.downloaded ? "Preview" : "Download and preview"} ${voice.label}`;
  const hear = hearButton(`preview ${voice.name}`, label, slot, (stopped) => preview(voice, stopped));
  return h("li", null, h("label", { class: "choice grow" }, radio, words), hear);
}

async function preview(voice, stopped) {
  const options = { ...tuning(), voice: voice.name, engine: voice.engine, lang: voice.languages[0] };
  while (!stopped.aborted) {
    try {
      await say(SAMPLES[languageOf(voice)] ?? COUNTING, options, slot);
      break;
    } catch (error) {
      if (!error.message.includes("is being downloaded")) throw error;
      toast("Downloading this voice first. It speaks once it has arrived.");
      await arrival(voice, stopped);
    }
  }
  if (!voice.downloaded) await voices.refresh();
}

/** It gives up after a while, since only another request would tell of a failed download. */
async function arrival({ name }, stopped) {
  for (let seconds = 0; seconds < 30 && !stopped.aborted; seconds++) {
    await new Promise((resolve) => setTimeout(resolve, 1000));
    await voices.refresh();
    if (voices.value.voices.find((voice) => voice.name === name)?.downloaded) return;
  }
}
