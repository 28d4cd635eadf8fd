// The sliders of the Speak section. Until one is moved, it follows the settings.

import { settings, voices } from "./api.js";
import { byId, fill, h, setText } from "./dom.js";
import { attempt, notice, show, toast } from "./messages.js";
import { UNTUNED, updateSpeech } from "./playback.js";
import { wording } from "./settings-wording.js";
import { chosenVoice, pickDefaultVoice } from "./voices.js";

const STEPS = { speed: 0.05, cfg: 0.1, steps: 1 };

const slot = byId("tuning-notice");
let moved = {};

export const tuning = () => ({ ...UNTUNED, ...moved });

export function startTuning() {
  settings.follow(draw);
  chosenVoice.follow((voice) => (byId("tuning-note").hidden = voice?.engine === "vibevoice"));
  byId("reset-tuning").addEventListener("click", reset);
  byId("keep-tuning").addEventListener("click", ({ currentTarget }) => attempt(currentTarget, slot, keep));
}

function draw({ schema, settings: saved }) {
  if (!byId("sliders").firstChild) {
    fill(byId("sliders"), Object.keys(STEPS).map((name) => slider(name, schema.properties[name])));
  }
  for (const name of Object.keys(STEPS)) showValue(name, moved[name] ?? saved[name].value);
}

function slider(name, schema) {
  const { label, help } = wording(name, schema);
  const id = `tune-${name}`;
  const oninput = ({ target }) => showValue(name, (moved[name] = target.valueAsNumber));
  const onchange = () => updateSpeech({ [name]: moved[name] });
  const range = { min: schema.minimum, max: schema.maximum, step: STEPS[name] };
  const value = h("span", { id: `${id}-value`, class: "slider-value", "aria-hidden": "true" });
  return h(
    "div",
    null,
    h("div", { class: "heading" }, h("label", { for: id }, h("strong", null, label)), value),
    h("input", { id, type: "range", ...range, "aria-describedby": `${id}-help`, oninput, onchange }),
    h("p", { id: `${id}-help`, class: "help" }, help),
  );
}

function showValue(name, value) {
  byId(`tune-${name}`).value = value;
  setText(byId(`tune-${name}-value`), name === "speed" ? `${value}×` : String(value));
}

function reset() {
  moved = {};
  pickDefaultVoice();
  if (settings.value) draw(settings.value);
}

async function keep() {
  if (!settings.value) await settings.refresh();
  const { revision, settings: saved } = settings.value;
  const voice = chosenVoice.value;
  const values = { ...moved, ...(voice && !voice.default && { voice: voice.name }) };
  if (!Object.keys(values).length) return toast("This is the default already");
  const fixed = Object.keys(values).filter((name) => !saved[name].writable);
  if (fixed.length) {
    const names = fixed.map((name) => wording(name).label).join(", ");
    return show(slot, notice("warning", "Nothing was saved", `Fixed by a flag or an add-on option: ${names}. Change it there.`));
  }
  try {
    await settings.change("PATCH", { body: { revision, values } });
  } catch (error) {
    if (error.code !== "conflict") throw error;
    await settings.refresh();
    const advice = "Look at Settings, or press the button again to save yours over them.";
    return show(slot, notice("warning", "The settings were changed somewhere else", advice));
  }
  await voices.refresh();
  reset();
  toast("Saved. An assistant that names its own voice keeps that voice.");
}
