// Each sentence as it is written, beside what will be spoken.

import { call } from "./api.js";
import { byId, h, redraw } from "./dom.js";
import { count, languageName } from "./format.js";
import { failure } from "./messages.js";

const DEBOUNCE_MS = 250;
const MAX_ROWS = 100;
const WORD = /([\p{L}\p{M}\p{N}']+)/u;

let timer;
let turns = 0;

export function showReading(text, voice) {
  const turn = ++turns;
  clearTimeout(timer);
  timer = setTimeout(async () => {
    const answer = await call("POST", "api/text", { body: { text, voice } }).catch(({ code, message }) => ({ code, message }));
    // The banner tells of a lost server.
    if (turn !== turns || ["unreachable", "unauthorized"].includes(answer.code)) return;
    redraw(byId("reading"), answer, answer.code ? failure : table);
  }, DEBOUNCE_MS);
}

function table({ lang, has_rules, sentences }) {
  if (!sentences.length) return h("p", { class: "empty" }, "Numbers, dates and symbols are turned into words here.");
  const row = ({ written, spoken }) =>
    h("tr", null, h("td", { dir: "auto" }, written), h("td", { dir: "auto" }, marked(spoken, written)));
  const head = h("tr", null, ["Written", "Spoken"].map((name) => h("th", { scope: "col" }, name)));
  const more = sentences.length - MAX_ROWS;
  const language = languageName(lang ?? "");
  return [
    h("table", { class: "reading" }, h("thead", null, head), h("tbody", null, sentences.slice(0, MAX_ROWS).map(row))),
    more > 0 && h("p", { class: "help" }, `And ${count(more, "more sentence")}.`),
    has_rules
      ? h("p", { class: "help" }, "A word comes out wrong? Add it to ", h("a", { href: "#pronunciations" }, "Pronunciations"), ".")
      : h("p", { class: "help" }, `There are no rules for ${language}, so the voice gets numbers as they are written.`),
  ];
}

/** Marks each run of words that were not written. */
function marked(spoken, written) {
  const known = new Set(written.toLowerCase().split(WORD));
  const parts = spoken.split(WORD); // words are at the odd places
  const isNew = (n) => n > 0 && n < parts.length && !known.has(parts[n].toLowerCase());
  const runs = [];
  parts.forEach((part, n) => {
    const changed = n % 2 ? isNew(n) : isNew(n - 1) && isNew(n + 1);
    if (runs.at(-1)?.changed === changed) runs.at(-1).text += part;
    else runs.push({ changed, text: part });
  });
  return runs.map(({ changed, text }) => (changed ? h("mark", null, text) : text));
}
