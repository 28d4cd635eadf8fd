// The Pronunciations section.

import { pronunciations, voices } from "./api.js";
import { button, byId, chip, fill, focusKey, h, iconButton, onSubmit, redraw, saveFile, setOptions } from "./dom.js";
import { baseLanguage, count, languageName, matches, sentence } from "./format.js";
import { announce, ask, attempt, load, notice, show, toast } from "./messages.js";
import { hearButton, say } from "./playback.js";
import { byKey, changeEntries, Clash, Gone, keyOf, removeEntry, restoreEntry } from "./pronunciations-edits.js";
import { importFile, mistakeList, nameOf } from "./pronunciations-import.js";

const MAX_ROWS = 200;
const SEARCH_FROM = 8; // entries

const [written, spoken, language] = ["written", "spoken", "word-language"].map(byId);
const [formSlot, listSlot] = [byId("word-error"), byId("words-notice")];
let editing = null; // the entry, as it was when the user began
// These keep their rows until the user leaves the section, or the next row would move under the pointer.
const removed = new Map();

export function startPronunciations() {
  pronunciations.follow(draw);
  addEventListener("hashchange", forgetRemoved);
  voices.follow(() => drawLanguages());
  drawLanguages();
  byId("save-word").after(hearButton("hear draft", "Hear it", formSlot, hearDraft, { withText: true }));
  onSubmit(byId("word-form"), () => attempt(byId("save-word"), formSlot, save));
  byId("word-form").addEventListener("input", clearFormError);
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

function forgetRemoved() {
  if (!removed.size) return;
  removed.clear();
  draw(pronunciations.value);
}

function draw({ entries: saved, mistakes }) {
  drawLanguages();
  const present = byKey(saved);
  const entries = [...saved, ...[...removed.values()].filter((entry) => !present.has(keyOf(entry)))];
  const search = byId("word-search");
  search.hidden = entries.length < SEARCH_FROM && !search.value;
  const found = entries.filter((entry) => matches(`${entry.written}\n${entry.spoken}`, search.value));
  found.sort((a, b) => a.written.localeCompare(b.written) || a.lang.localeCompare(b.lang));
  const empty = (text) => h("p", { class: "empty" }, text);
  fill(
    byId("words"),
    found.length > 0 && h("ul", { class: "rows" }, found.slice(0, MAX_ROWS).map((entry) => row(entry, present.has(keyOf(entry))))),
    !found.length && empty(entries.length ? "Nothing matches." : "None yet. Add one above, or import a file."),
    found.length > MAX_ROWS && empty(`Search to find the other ${found.length - MAX_ROWS}.`),
  );
  const title = `${count(mistakes.length, "line")} of pronunciations.txt cannot be used`;
  const advice = h("p", null, "The others work. Add these again above, or correct the file in the server's data folder.");
  redraw(byId("word-mistakes"), mistakes, () => mistakes.length > 0 && notice("warning", title, [mistakeList(mistakes), advice]));
}

function row(entry, isSaved) {
  const [key, name] = [keyOf(entry), nameOf(entry)];
  const words = h(
    "div",
    { class: "word grow" },
    h("strong", { dir: "auto" }, isSaved ? entry.written : h("s", null, entry.written)),
    h("span", null, h("bdi", null, isSaved ? entry.spoken : h("s", null, entry.spoken)), " ", entry.lang && chip(languageName(entry.lang))),
  );
  if (!isSaved) return h("li", { class: "removed" }, words, undoing(entry));
  const onBin = ({ currentTarget }) => attempt(currentTarget, listSlot, () => remove(entry));
  return h(
    "li",
    null,
    words,
    // The written form, so that what is heard is the entry at work.
    hearButton(`hear ${key}`, `Hear ${name}`, listSlot, () => say(entry.written, { lang: entry.lang }, listSlot)),
    iconButton("pencil", `Edit ${name}`, () => beginEdit(entry), { "data-key": `edit ${key}` }),
    iconButton("bin", `Remove ${name}`, onBin, { "data-key": `remove ${key}` }),
  );
}

/** As large as a row's three buttons, so that the words wrap as they did. Where the bin was, there is no button. */
function undoing(entry) {
  const restore = async () => {
    await restoreEntry(entry);
    removed.delete(keyOf(entry));
  };
  // With the bin's key, the focus goes from one to the other.
  const attributes = { class: "link", "aria-label": `Undo the removal of ${nameOf(entry)}`, "data-key": `remove ${keyOf(entry)}` };
  const undo = button("Undo", () => attempt(undo, listSlot, restore), attributes);
  const element = h("div", null, undo, h("span", { class: "help" }, "Removed"));
  element.style.cssText = "display: flex; align-items: center; justify-content: space-between; width: 128px; height: 40px";
  return element;
}

async function hearDraft() {
  if (!isFilled(spoken, "Type how it should sound.")) return;
  // As plain text, it would go through the rules and the other entries.
  const escaped = spoken.value.replaceAll("&", "&amp;").replaceAll("<", "&lt;");
  await say(`<say-as interpret-as="pronunciation">${escaped}</say-as>`, { lang: language.value }, formSlot);
}

/** Whatever it says is about what the form held before, and so is what its button would do. */
function clearFormError() {
  written.ariaInvalid = spoken.ariaInvalid = null;
  fill(formSlot);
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
  clearFormError();
  drawLanguages(entry?.lang);
  drawFormTitle();
  (entry ? spoken : written).focus();
}

function drawFormTitle() {
  fill(byId("word-form-title"), editing ? "Edit a pronunciation" : "Add a pronunciation");
  fill(byId("save-word"), editing ? "Save" : "Add");
  byId("cancel-word").hidden = !editing;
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
    await changeEntries([...byKey([editing, replaced].filter(Boolean)).values()], [entry]);
  } catch (error) {
    if (error instanceof Clash) return offerToReplace(error.entry);
    if (error instanceof Gone) return error.entry === editing ? offerToAdd() : save();
    if (!error.problems) throw error;
    // The server counts through all of the entries, which means nothing here.
    const why = error.message.replace(/^entries\.\d+(\.| is wrong: | )/, "").replace(/^(written|spoken) /, "the $1 form ");
    return show(formSlot, notice("error", "That cannot be saved", sentence(why)));
  }
  removed.delete(keyOf(entry));
  clearListError();
  toast(`Saved “${entry.written}”`);
  endEdit(editing && entry);
}

function clearListError() {
  listSlot.querySelector("[data-code]")?.remove();
}

function offerToAdd() {
  const add = () => {
    editing = null;
    drawFormTitle();
    return save();
  };
  const action = button("Add it anyway", () => attempt(byId("save-word"), formSlot, add));
  show(formSlot, notice("warning", `“${editing.written}” was removed or renamed somewhere else`, "Yours has not been saved.", action));
}

function offerToReplace(other) {
  const elsewhere = editing && keyOf(editing) === keyOf(other);
  const title = `“${other.written}” ${elsewhere ? "was changed somewhere else" : "has a pronunciation already"}`;
  const action = button("Replace it", () => attempt(byId("save-word"), formSlot, () => save(other)));
  show(formSlot, notice("warning", title, `It is spoken as “${other.spoken}”. Yours has not been saved.`, action));
}

async function remove(entry) {
  removed.set(keyOf(entry), entry); // beforehand, since the answer is drawn at once
  try {
    await removeEntry(entry);
  } catch (error) {
    removed.delete(keyOf(entry));
    draw(pronunciations.value);
    throw error;
  }
  announce(`Removed “${entry.written}”`);
  if (editing && keyOf(editing) === keyOf(entry)) {
    editing = null; // what was typed stays, and would add it anew
    drawFormTitle();
  }
}

async function exportFile() {
  await pronunciations.refresh();
  saveFile("pronunciations.txt", new Blob([pronunciations.value.text], { type: "text/plain" }));
}
