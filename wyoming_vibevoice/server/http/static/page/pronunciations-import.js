// Merges a file into the pronunciations, after showing what it would change.

import { SpeechError } from "../speech.js";
import { call, pronunciations } from "./api.js";
import { h } from "./dom.js";
import { count, languageName } from "./format.js";
import { ask, notice, toast } from "./messages.js";
import { byKey, changeEntries, keyOf } from "./pronunciations-edits.js";

const MAX_BYTES = 256 << 10;
const MAX_LISTED = 8;

const describeMistake = ({ line, error }) => `Line ${line}: ${error}`;

export function mistakeList(mistakes) {
  const lines = mistakes.slice(0, MAX_LISTED).map(describeMistake);
  if (mistakes.length > MAX_LISTED) lines.push(`and ${mistakes.length - MAX_LISTED} more`);
  return h("ul", null, lines.map((line) => h("li", null, line)));
}

export const nameOf = ({ lang, written }) => (lang ? `${written} (${languageName(lang)})` : written);

export async function importFile(file) {
  const body = { file: await base64Of(file) };
  const { entries, mistakes } = await call("POST", "api/pronunciations/parse", { body });
  await pronunciations.refresh();
  const mine = byKey(pronunciations.value.entries);
  const mineFor = (entry) => mine.get(keyOf(entry));
  const fresh = entries.filter((entry) => !mineFor(entry));
  const different = entries.filter((entry) => mineFor(entry) && mineFor(entry).spoken !== entry.spoken);
  const same = entries.filter((entry) => mineFor(entry)?.spoken === entry.spoken);

  const replace = h("input", { type: "checkbox" });
  const plainly = (entry) => `${nameOf(entry)}: “${entry.spoken}”`;
  const compare = (entry) => `${nameOf(entry)}: yours is “${mineFor(entry).spoken}”, the file's is “${entry.spoken}”`;
  const group = (tone, title, items, describe) => items.length > 0 && notice(tone, title, wholeList(title, items, describe));
  const report = [
    h("p", null, `${count(fresh.length, "new pronunciation")}, and ${same.length} that you have already. None of yours is removed.`),
    group("info", "New", fresh, plainly),
    group("info", `${count(different.length, "differs", "differ")} from yours`, different, compare),
    different.length > 0 && h("label", { class: "choice" }, replace, "Replace mine with the file's"),
    group("warning", `${count(mistakes.length, "line")} will be skipped`, mistakes, describeMistake),
    group("info", "The same as yours", same, plainly),
  ];
  if (!(await ask(`Import ${file.name}`, report, fresh.length + different.length ? "Import" : null))) return;
  const replacing = replace.checked ? different : [];
  await changeEntries(replacing.map(mineFor), [...fresh, ...replacing]);
  toast(`Added ${fresh.length}, replaced ${replacing.length}`);
}

/** The server reads it, as it does its own file. */
async function base64Of(file) {
  if (file.size > MAX_BYTES) throw new SpeechError({ code: "limit", error: `the file is larger than ${MAX_BYTES >> 10} KiB` });
  const data = new Uint8Array(await file.arrayBuffer());
  return btoa(Array.from(data, (byte) => String.fromCharCode(byte)).join(""));
}

/** A long one scrolls by itself, so that the buttons stay within reach. */
function wholeList(title, items, describe) {
  const list = h("ul", { tabindex: 0, "aria-label": title });
  for (const item of items) list.append(h("li", null, describe(item)));
  Object.assign(list.style, { maxHeight: "12rem", overflowY: "auto" });
  return list;
}
