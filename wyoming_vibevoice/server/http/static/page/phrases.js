// The Phrases section: recent replies, the book, and the cache.

import { phrases, settings, voices } from "./api.js";
import { status } from "./connection.js";
import { byId, fill, h, onSubmit, setOptions, setText } from "./dom.js";
import { bytes, count, matches } from "./format.js";
import { ask, attempt, load, notice, show, toast } from "./messages.js";
import { recentReplies } from "./phrases-recent.js";
import { PhraseRow } from "./phrases-row.js";
import { voiceOptions } from "./voices.js";

const [text, voice] = [byId("phrase"), byId("phrase-voice")];
const search = h("input", { type: "search", placeholder: "Search", "aria-label": "Search the phrase book", oninput: filter });
const noMatch = h("p", { class: "empty", role: "status" }, "No phrase matches.");
const rows = new Map();
const clearsHomeCache = () => Boolean(status.value?.home_assistant?.clears_cache);
const realName = (voice) => (voice?.preset ? voice.preset.voice : voice?.name); // a pin also plays for its voice's presets
const keyOf = (phrase) => JSON.stringify([phrase.voice, phrase.text]);

export function startPhrases() {
  byId("phrase-form").after(recentReplies(openTakes));
  byId("book").before(search, noMatch);
  filter();
  phrases.follow(draw);
  phrases.follow(refreshTakes); // a pin also plays for the phrase's other spellings
  phrases.follow(drawCache);
  status.follow(drawCache);
  status.follow(() => {
    byId("home-cache-kept").hidden = clearsHomeCache();
    byId("home-cache-cleared").hidden = !clearsHomeCache();
  });
  voices.follow(({ voices: all }) => {
    setOptions(voice, voiceOptions({ presets: false }), voice.value || (realName(all.find((each) => each.default)) ?? all[0]?.name ?? ""));
  });
  onSubmit(byId("phrase-form"), () => attempt(byId("add-phrase"), byId("phrase-error"), add));
  byId("phrase-form").addEventListener("input", () => {
    text.ariaInvalid = null;
    fill(byId("phrase-error"));
  });
  byId("clear-cache").addEventListener("click", ({ currentTarget }) => attempt(currentTarget, byId("cache-notice"), clear));
  return {
    refresh: () => load(byId("book-notice"), phrases, voices, settings).then(refreshTakes),
    draft: () => (text.value.trim() ? { text: text.value, voice: voice.value } : null),
    resume(draft) {
      text.value = draft.text;
      setOptions(voice, voiceOptions({ presets: false }), draft.voice);
    },
  };
}

const refreshTakes = () => rows.forEach((row) => row.refresh());

/** Rows are kept, so that one stays open and keeps its focus. */
function draw(book) {
  const listed = new Map(book.phrases.map((phrase) => [keyOf(phrase), phrase]));
  for (const [key, row] of rows) {
    if (listed.has(key)) continue;
    row.element.remove();
    rows.delete(key);
  }
  for (const [key, phrase] of listed) {
    if (!rows.has(key)) byId("book").prepend(rows.set(key, new PhraseRow(phrase)).get(key).element);
    rows.get(key).update(phrase);
  }
  byId("no-phrases").hidden = rows.size > 0;
  filter();
}

function filter() {
  const all = phrases.value?.phrases ?? [];
  const found = new Set(all.filter((phrase) => matches(`${phrase.text} ${phrase.voice}`, search.value)).map(keyOf));
  for (const [key, row] of rows) row.element.hidden = !found.has(key);
  search.hidden = !all.length;
  noMatch.hidden = !all.length || found.size > 0;
}

/** Adds the phrase, unless it is in the book. Tells whether it was. */
async function openTakes(phrase) {
  const before = new Set(rows.keys());
  await phrases.change("POST", { body: phrase });
  const same = (each) => each.text === phrase.text.normalize() && (!phrase.voice || each.voice === phrase.voice);
  const key = keyOf(phrases.value.phrases.findLast(same) ?? phrases.value.phrases.at(-1));
  search.value = "";
  filter();
  fill(byId("book-notice"));
  rows.get(key).open();
  return before.has(key);
}

function drawCache({ cache }) {
  byId("cache-use").value = cache.max_bytes ? cache.bytes / cache.max_bytes : 0;
  const use = `${count(cache.takes, "recording")}, ${bytes(cache.bytes)} of ${bytes(cache.max_bytes)}.`;
  setText(byId("cache-facts"), `${use} Replies are stored here, so that a repeat starts at once.`);
}

async function add() {
  text.ariaInvalid = "true";
  if (!text.value.trim()) {
    show(byId("phrase-error"), notice("error", "The phrase is empty", "Type it as Home Assistant sends it."));
    return text.focus();
  }
  const known = await openTakes({ text: text.value.trim(), voice: voice.value || undefined });
  [text.value, text.ariaInvalid] = ["", null];
  toast(known ? "That phrase is in the book already" : "Phrase added");
}

async function clear() {
  const consequence = "Stored replies are made again when they are next needed. Your phrases and pinned takes stay.";
  if (!(await ask("Clear the cache?", consequence, "Clear"))) return;
  await phrases.change("DELETE", {}, "api/cache");
  refreshTakes();
  toast(`Cache cleared. Home Assistant's own cache ${clearsHomeCache() ? "is cleared within a minute" : "still has its copies"}.`);
}
