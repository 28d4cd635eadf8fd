// The sliders of the Speak section, and making them and the voice the default.

import { settings, voices } from "./api.js";
import { byId, fill, h, setText } from "./dom.js";
import { attempt, mayOverwrite, notice, show, toast } from "./messages.js";
import { updateSpeech } from "./playback.js";
import { wording } from "./settings-wording.js";
import { moved } from "./tuned.js";
import { chosenVoice, pickDefaultVoice, pickedVoice } from "./voices.js";

const STEPS = { speed: 0.05, cfg: 0.1, steps: 1 };
const NAMES = Object.keys(STEPS);

const slot = byId("tuning-notice");

export function startTuning() {
  settings.follow(draw);
  moved.follow(draw);
  chosenVoice.follow(draw);
  for (const choice of [moved, chosenVoice]) choice.follow(() => fill(slot));
  chosenVoice.follow((voice) => (byId("tuning-note").hidden = Boolean(voice?.tunable)));
  byId("reset-tuning").addEventListener("click", reset);
  byId("keep-tuning").addEventListener("click", ({ currentTarget }) => attempt(currentTarget, slot, keep));
}

function draw() {
  if (!settings.value) return;
  const { schema, settings: saved } = settings.value;
  if (!byId("sliders").firstChild) {
    const [speed, ...others] = NAMES.map((name) => slider(name, schema.properties[name]));
    fill(byId("speed-slider"), speed);
    fill(byId("sliders"), others);
  }
  for (const name of NAMES) {
    const usual = saved[name].value;
    const value = moved.value[name] ?? usual;
    byId(`tune-${name}`).value = value ?? automaticCfg();
    // With the default in view, saving replaces nothing unseen.
    setText(byId(`tune-${name}-value`), shown(name, value) + (value === usual ? "" : ` (default ${shown(name, usual)})`));
  }
}

/** Only for the slider's place: the server chooses. */
const automaticCfg = () => (/^en\b/.test(chosenVoice.value?.languages[0].replace("_", "-") ?? "en") ? 1.5 : 3);

function slider(name, schema) {
  const { label, help } = wording(name, schema);
  const id = `tune-${name}`;
  const oninput = ({ target }) => moved.set({ ...moved.value, [name]: target.valueAsNumber });
  const onchange = () => updateSpeech({ [name]: moved.value[name] });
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

const shown = (name, value) => (name === "speed" ? `${value}×` : String(value ?? "automatic"));

function reset() {
  fill(slot);
  moved.set({});
  pickDefaultVoice();
}

/** What the page shows is compared with the settings as they are now, which it may not have seen. */
async function keep() {
  if (!settings.value) await settings.refresh();
  const seen = settings.value.settings;
  const values = Object.fromEntries(NAMES.map((name) => [name, moved.value[name] ?? seen[name].value]));
  const voice = chosenVoice.value?.name;
  await Promise.all([settings.refresh(), voices.refresh()]);
  const { revision, settings: saved } = settings.value;
  for (const name of NAMES) if (values[name] === saved[name].value) delete values[name];
  if (voice && !isDefault(voice, saved.voice.value)) values.voice = voice;

  const names = Object.keys(values);
  if (!names.length) return toast("This is the default already");
  const fixed = names.filter((name) => !saved[name].writable).map((name) => wording(name).label);
  if (fixed.length) {
    return show(slot, notice("warning", "Nothing was saved", `A command-line flag or an add-on option sets ${fixed.join(", ")}. Change it there.`));
  }
  const comparison = (name) => `${wording(name).label} is now ${shown(name, saved[name].value)}; yours is ${shown(name, values[name])}.`;
  if (!(await mayOverwrite(names.filter((name) => saved[name].value !== seen[name].value).map(comparison)))) return;
  try {
    await settings.change("PATCH", { body: { revision, values } });
  } catch (error) {
    if (error.code === "conflict") await Promise.all([settings.refresh(), voices.refresh()]);
    throw error;
  }
  await voices.refresh();
  reset();
  toast("Saved. An assistant that names its own voice keeps that voice.");
}

/** The list also marks a voice that only stands in for the saved one. */
function isDefault(name, saved) {
  const marked = voices.value.voices.some((voice) => voice.default && voice.name === name);
  return name === saved || (marked && !(saved && pickedVoice()));
}
