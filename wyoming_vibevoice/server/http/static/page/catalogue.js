// Piper's catalogue: find a voice, see its licence, and add it to the list or remove it.

import { catalogue, voices } from "./api.js";
import { button, byId, chip, fill, h } from "./dom.js";
import { baseLanguage, bytes, count, languageName, matches } from "./format.js";
import { attempt, load, toast } from "./messages.js";

const SHOWN = 20;
const DOWNLOAD_MS = 30 * 60_000;

const [section, slot, search, results] = ["catalogue", "catalogue-notice", "catalogue-search", "catalogue-results"].map(byId);
const speakers = new Map(); // the one that is chosen, for each voice that has several
const busy = new Set();

export function startCatalogue() {
  section.addEventListener("toggle", () => section.open && load(slot, catalogue));
  search.addEventListener("input", draw);
  catalogue.follow(draw);
  voices.follow(draw);
}

function draw() {
  if (!catalogue.value || !voices.value) return;
  const all = catalogue.value.voices;
  const listed = new Set(voices.value.voices.map(({ name }) => name));
  const searching = Boolean(search.value.trim());
  const wasAdded = ({ name, permanent }) => [...listed].some((each) => each.startsWith(`${name}:`) || (each === name && !permanent));
  const found = all.filter((entry) => (searching ? matches(wordsOf(entry), search.value) : wasAdded(entry)));
  const languages = new Set(all.map((entry) => baseLanguage(entry.name)));
  let summary = `Search ${count(all.length, "voice")} in ${count(languages.size, "language")}.`;
  if (!all.length) summary = "Piper is not among this server's engines.";
  else if (searching && !found.length) summary = "No voice matches.";
  else if (searching) summary = found.length > SHOWN ? `These are the first ${SHOWN} of ${found.length} voices. Type more to narrow them down.` : `Found ${count(found.length, "voice")}.`;
  else if (found.length) summary += " These were used or added:";
  fill(byId("catalogue-summary"), summary);
  fill(results, (searching ? found.slice(0, SHOWN) : found).map((entry) => row(entry, listed)));
}

function wordsOf({ name, languages, speakers: names, licence }) {
  const native = new Intl.DisplayNames(languages, { type: "language" }).of(baseLanguage(name));
  return [name, ...languages, ...languages.map(languageName), native, licence, ...names].join(" ");
}

function row(entry, listed) {
  const speaker = speakers.get(entry.name) ?? entry.speakers.find((each) => listed.has(`${entry.name}:${each}`)) ?? "";
  const name = speaker ? `${entry.name}:${speaker}` : entry.name;
  const facts = [languageName(entry.languages[0]), bytes(entry.bytes), entry.downloaded && "downloaded"];
  const words = h(
    "div",
    { class: "grow" },
    h("div", { class: "chips" }, h("code", null, name), listed.has(name) && chip("In the list", "info")),
    h("div", { class: "help" }, facts.filter(Boolean).join(" · ")),
    licenceOf(entry),
    entry.problem && h("div", { class: "help" }, `Not available here: ${entry.problem.replace(/^.*?: /, "")}.`),
    entry.speakers.length > 0 && !entry.problem && speakerChoice(entry, speaker, listed),
  );
  return h("li", null, words, action(entry, name, listed.has(name)));
}

function licenceOf({ name, licence, trained_from: base, model_card: href }) {
  const link = h("a", { href, target: "_blank", rel: "noreferrer", "aria-label": `Model card of ${name}` }, "Model card");
  const caveat = base && `It was trained from ${base}, which is not for commercial use. `;
  return h("div", { class: "help" }, licence ? `Licence: ${licence}. ` : "Its model card tells the licence. ", caveat, link);
}

function speakerChoice(entry, chosen, listed) {
  const option = (each) => h("option", { value: each, selected: each === chosen }, each, listed.has(`${entry.name}:${each}`) && " (in the list)");
  const onchange = ({ target }) => {
    speakers.set(entry.name, target.value);
    draw();
  };
  const usual = h("option", { value: "" }, `Its usual speaker, of ${entry.speakers.length}`);
  return h("select", { "aria-label": `Speaker of ${entry.name}`, "data-key": `speaker ${entry.name}`, onchange }, usual, entry.speakers.map(option));
}

function action(entry, name, isListed) {
  const removable = isListed && (name !== entry.name || !entry.permanent);
  if (entry.problem || (isListed && !removable && entry.downloaded)) return null;
  const [label, work] = removable && !busy.has(name) ? ["Remove", remove] : [isListed ? "Download" : "Add", add];
  const attributes = { "aria-label": `${label} ${name}`, "data-key": `change ${entry.name}`, "aria-disabled": busy.has(name), class: busy.has(name) && "busy" };
  const control = button(label, () => attempt(control, slot, () => work(name).finally(() => voices.refresh())), attributes);
  return control;
}

async function add(voice) {
  busy.add(voice);
  try {
    await catalogue.change("POST", { body: { voice }, signal: AbortSignal.timeout(DOWNLOAD_MS) });
  } finally {
    busy.delete(voice);
    draw();
  }
  toast(`${voice} is ready. Home Assistant lists it within a minute.`);
}

async function remove(voice) {
  await catalogue.change("DELETE", { query: { voice } });
  toast(`${voice} is no longer in the list.`);
}
