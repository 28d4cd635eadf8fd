// Merges a file into the pronunciations, after showing what it would change.

import { SpeechError } from "../speech.js";
import { call, pronunciations } from "./api.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { ask, notice, toast } from "./messages.js";
import { byKey, changeEntries, keyOf } from "./pronunciations-edits.js";

const MAX_BYTES = 256 << 10;
const MAX_LISTED = 8;

export const mistakeList = (mistakes) => list(mistakes, ({ line, error }) => `Line ${line}: ${error}`);

export async function importFile(file) {
  const body = { text: await textOf(file) };
  const { entries, mistakes } = await call("POST", "api/pronunciations/parse", { body });
  await pronunciations.refresh();
  const mine = byKey(pronunciations.value.entries);
  const mineFor = (entry) => mine.get(keyOf(entry));
  const fresh = entries.filter((entry) => !mineFor(entry));
  const different = entries.filter((entry) => mineFor(entry) && mineFor(entry).spoken !== entry.spoken);
  const same = entries.length - fresh.length - different.length;

  const replace = h("input", { type: "checkbox" });
  const compare = (entry) => `${entry.written}: yours is “${mineFor(entry).spoken}”, the file's is “${entry.spoken}”`;
  const report = [
    h("p", null, `${count(fresh.length, "new pronunciation")}, and ${same} that you have already. None of yours is removed.`),
    different.length > 0 && [
      notice("info", `${count(different.length, "differs", "differ")} from yours`, list(different, compare)),
      h("label", { class: "choice" }, replace, "Replace mine with the file's"),
    ],
    mistakes.length > 0 && notice("warning", `${count(mistakes.length, "line")} will be skipped`, mistakeList(mistakes)),
  ];
  if (!(await ask(`Import ${file.name}`, report, fresh.length + different.length ? "Import" : null))) return;
  const replacing = replace.checked ? different : [];
  await changeEntries(replacing.map(mineFor), [...fresh, ...replacing]);
  toast(`Added ${fresh.length}, replaced ${replacing.length}`);
}

async function textOf(file) {
  if (file.size > MAX_BYTES) throw new SpeechError({ code: "limit", error: `the file is larger than ${MAX_BYTES >> 10} KiB` });
  const data = new Uint8Array(await file.arrayBuffer());
  // Notepad and Excel write UTF-16 when asked for "Unicode".
  const encoding = { "255,254": "utf-16le", "254,255": "utf-16be" }[data.slice(0, 2).join()] ?? "utf-8";
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(data);
  } catch {
    throw new SpeechError({ code: "bad-request", error: "the file is not text in UTF-8" });
  }
}

function list(items, describe) {
  const lines = items.slice(0, MAX_LISTED).map(describe);
  if (items.length > MAX_LISTED) lines.push(`and ${items.length - MAX_LISTED} more`);
  return h("ul", null, lines.map((line) => h("li", null, line)));
}
