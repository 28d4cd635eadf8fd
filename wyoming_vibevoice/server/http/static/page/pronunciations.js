// The Pronunciations section.

import { pronunciations, voices } from "./api.js";
import { button, byId, chip, fill, focusKey, h, iconButton, onSubmit, redraw, saveFile, setOptions } from "./dom.js";
import { baseLanguage, count, languageName, sentence } from "./format.js";
import { ask, attempt, load, notice, show, toast } from "./messages.js";
import { hearButton, say } from "./playback.js";
import { changeEntries, Clash, keyOf } from "./pronunciations-edits.js";
import { importFile, mistakeList } from "./pronunciations-import.js";

const MAX_ROWS = 200;
const SEARCH_FROM = 8; // entries

const [written, spoken, language] = ["written", "spoken", "word-language"].map(byId);
const [formSlot, listSlot] = [byId("word-error"), byId("words-notice")];
let editing = null; // the entry, as it was when the user began

export function startPronunciations() {
  pronunciations.follow(draw);
  voices.follow(() => drawLanguages());
  drawLanguages();
  byId("save-word").after(hearButton("hear draft", "Hear it", formSlot, hearDraft, { withText: true }));
  onSubmit(byId("word-form"), () => attempt(byId("save-word"), formSlot, save));
  byId("cancel-word").addEventListener("click", () => endEdit(editing));
  byId("word-search").addEventListener("input", () => draw(pronunciations.value));
  byId("export").addEventListener("click", () => attempt(byId("export"), listSlot, exportFile));
  byId("import").addEventListener("click", () => byId("import-file").click());
  byId("import-file").addEventListener("change", ({ target }) => {
    const [file] = target.files;
    target.value = ""; // so that the same file can be chosen again
    if (file) attempt(byId("import"), listSlot, () => importFile(file));
  });
  return {
    refresh: () => load(listSlot, pronunciations, voices),
    draft: () => (unsaved() ? { editing, written: written.value, spoken: spoken.value, lang: language.value } : null),
    resume(draft) {
      edit(draft.editing);
      [written.value, spoken.value] = [draft.written, draft.spoken];
      drawLanguages(draft.lang);
    },
  };
}

const unsaved = () => written.value !== (editing?.written ?? "") || spoken.value !== (editing?.spoken ?? "");

function drawLanguages(value) {
  const tags = new Set([
    ...(voices.value?.voices ?? []).flatMap(({ languages }) => languages.map(baseLanguage)),
    ...(pronunciations.value?.entries ?? []).map(({ lang }) => lang),
  ]);
  const named = [...tags].filter(Boolean).map((tag) => [tag, languageName(tag)]);
  setOptions(language, [["", "Every language"], ...named.sort((a, b) => a[1].localeCompare(b[1]))], value);
}

function draw({ entries, mistakes }) {
  drawLanguages();
  const search = byId("word-search");
  search.hidden = entries.length < SEARCH_FROM && !search.value;
  const wanted = search.value.trim().toLowerCase();
  const found = entries.filter((entry) => `${entry.written}\n${entry.spoken}`.toLowerCase().includes(wanted));
  found.sort((a, b) => a.written.localeCompare(b.written));
  const empty = (text) => h("p", { class: "empty" }, text);
  fill(
    byId("words"),
    found.length > 0 && h("ul", { class: "rows" }, found.slice(0, MAX_ROWS).map(row)),
    !found.length && empty(entries.length ? "Nothing matches." : "None yet. Add one above, or import a file."),
    found.length > MAX_ROWS && empty(`Search to find the other ${found.length - MAX_ROWS}.`),
  );
  const title = `${count(mistakes.length, "line")} of pronunciations.txt cannot be used`;
  const advice = h("p", null, "The others work. Add these again above, or correct the file in the server's data folder.");
  redraw(byId("word-mistakes"), mistakes, () => mistakes.length > 0 && notice("warning", title, [mistakeList(mistakes), advice]));
}

function row(entry) {
  const [key, name] = [keyOf(entry), entry.lang ? `${entry.written} (${languageName(entry.lang)})` : entry.written];
  const words = h(
    "div",
    { class: "word grow" },
    h("strong", { dir: "auto" }, entry.written),
    h("span", null, h("bdi", null, entry.spoken), " ", entry.lang && chip(languageName(entry.lang))),
  );
  const remove = ({ currentTarget }) => attempt(currentTarget, listSlot, () => removeEntry(entry));
  return h(
    "li",
    null,
    words,
    // The written form, so that what is heard is the entry at work.
    hearButton(`hear ${key}`, `Hear ${name}`, listSlot, () => say(entry.written, { lang: entry.lang }, listSlot)),
    iconButton("pencil", `Edit ${name}`, () => beginEdit(entry), { "data-key": `edit ${key}` }),
    iconButton("bin", `Remove ${name}`, remove, { "data-key": `remove ${key}` }),
  );
}

async function hearDraft() {
  if (isFilled(spoken, "Type how it should sound.")) await say(spoken.value, { lang: language.value }, formSlot);
}

function isFilled(input, advice) {
  input.ariaInvalid = input.value.trim() ? null : "true";
  if (input.ariaInvalid) {
    show(formSlot, notice("error", `“${input.labels[0].textContent}” is empty`, advice));
    input.focus();
  }
  return !input.ariaInvalid;
}

async function beginEdit(entry) {
  const loss = "The form has a pronunciation that is not saved.";
  if (!unsaved() || (await ask("Discard what you typed?", loss, "Discard"))) edit(entry);
}

function edit(entry) {
  editing = entry;
  [written.value, spoken.value] = [entry?.written ?? "", entry?.spoken ?? ""];
  written.ariaInvalid = spoken.ariaInvalid = null;
  drawLanguages(entry?.lang);
  fill(formSlot);
  fill(byId("word-form-title"), entry ? "Edit a pronunciation" : "Add a pronunciation");
  fill(byId("save-word"), entry ? "Save" : "Add");
  byId("cancel-word").hidden = !entry;
  (entry ? spoken : written).focus();
}

function endEdit(returnTo) {
  edit(null);
  if (returnTo) focusKey(byId("words"), `edit ${keyOf(returnTo)}`);
}

/** `replaced` is an entry that the user has agreed to lose. */
async function save(replaced = null) {
  if (!isFilled(written, "Type the word as it is written.") || !isFilled(spoken, "Type how it should sound.")) return;
  const entry = { lang: language.value, written: written.value.trim(), spoken: spoken.value.trim() };
  try {
    await changeEntries([replaced, editing].filter(Boolean), [entry]);
  } catch (error) {
    if (error instanceof Clash) return offerToReplace(error.entry);
    if (!error.problems) throw error;
    // The server counts through all of the entries, which means nothing here.
    const why = error.message.replace(/^entries\.\d+(\.| is wrong: | )/, "").replace(/^(written|spoken) /, "the $1 form ");
    return show(formSlot, notice("error", "That cannot be saved", sentence(why)));
  }
  toast(`Saved “${entry.written}”`);
  endEdit(editing && entry);
}

function offerToReplace(other) {
  const elsewhere = editing && keyOf(editing) === keyOf(other);
  const title = `“${other.written}” ${elsewhere ? "was changed somewhere else" : "has a pronunciation already"}`;
  const action = button("Replace it", () => attempt(byId("save-word"), formSlot, () => save(other)));
  show(formSlot, notice("warning", title, `It is spoken as “${other.spoken}”. Yours has not been saved.`, action));
}

async function removeEntry(entry) {
  await changeEntries([entry], []);
  const restore = async () => {
    await changeEntries([], [entry]);
    focusKey(byId("words"), `remove ${keyOf(entry)}`);
  };
  const undo = button("Undo", () => attempt(undo, listSlot, restore));
  show(listSlot, notice("info", `Removed “${entry.written}”`, null, undo));
  undo.focus();
}

async function exportFile() {
  await pronunciations.refresh();
  saveFile("pronunciations.txt", new Blob([pronunciations.value.text], { type: "text/plain" }));
}
