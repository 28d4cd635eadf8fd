// The Phrases section: the book, and the cache.

import { phrases, voices } from "./api.js";
import { status } from "./connection.js";
import { byId, onSubmit, setOptions, setText } from "./dom.js";
import { bytes, count } from "./format.js";
import { ask, attempt, load, notice, show, toast } from "./messages.js";
import { PhraseRow } from "./phrases-row.js";
import { voiceOptions } from "./voices.js";

const [text, voice] = [byId("phrase"), byId("phrase-voice")];
const rows = new Map();
const keyOf = (phrase) => JSON.stringify([phrase.voice, phrase.text]);

export function startPhrases() {
  phrases.follow(draw);
  phrases.follow(drawCache);
  status.follow(drawCache);
  voices.follow(({ voices: all }) => {
    setOptions(voice, voiceOptions(), voice.value || (all.find((each) => each.default)?.name ?? ""));
  });
  onSubmit(byId("phrase-form"), () => attempt(byId("add-phrase"), byId("phrase-error"), add));
  byId("clear-cache").addEventListener("click", ({ currentTarget }) => attempt(currentTarget, byId("cache-notice"), clear));
  return {
    refresh: () => load(byId("book-notice"), phrases, voices).then(refreshTakes),
    draft: () => (text.value.trim() ? { text: text.value, voice: voice.value } : null),
    resume(draft) {
      text.value = draft.text;
      setOptions(voice, voiceOptions(), draft.voice);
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
}

function drawCache({ cache }) {
  byId("cache-use").value = cache.max_bytes ? cache.bytes / cache.max_bytes : 0;
  const use = `${count(cache.takes, "take")}, ${bytes(cache.bytes)} of ${bytes(cache.max_bytes)}.`;
  setText(byId("cache-facts"), `${use} Replies are stored here, so that a repeat starts at once.`);
}

async function add() {
  text.ariaInvalid = "true";
  if (!text.value.trim()) {
    show(byId("phrase-error"), notice("error", "The phrase is empty", "Type it as Home Assistant sends it."));
    return text.focus();
  }
  const before = new Set(rows.keys());
  await phrases.change("POST", { body: { text: text.value.trim(), voice: voice.value || undefined } });
  [text.value, text.ariaInvalid] = ["", null];
  const added = [...rows.keys()].findLast((key) => !before.has(key));
  if (added) rows.get(added).open();
  toast(added ? "Phrase added" : "That phrase is in the book already");
}

async function clear() {
  const consequence = "Stored replies are made again when they are next needed. Your phrases and pinned takes stay.";
  if (!(await ask("Clear the cache?", consequence, "Clear"))) return;
  await phrases.change("DELETE", {}, "api/cache");
  refreshTakes();
  toast("Cache cleared. Home Assistant's own is not.");
}
