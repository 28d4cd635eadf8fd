// Changes some entries, and loses none that were changed somewhere else meanwhile.

import { call, pronunciations } from "./api.js";

const TRIES = 3;

// The file before the latest removals (`original`), and the `revision` that they and their undoing led to.
let removals = null;

/** `entry` is in the way, and is not as the user last saw it. */
export class Clash extends Error {
  code = "conflict";

  constructor(entry) {
    super(`${entry.written} has another pronunciation`);
    this.entry = entry;
  }
}

/** `entry` was removed or renamed somewhere else. */
export class Gone extends Error {
  code = "conflict";

  constructor(entry) {
    super(`${entry.written} is no longer there`);
    this.entry = entry;
  }
}

/** As on the server: an entry in capitals is one of its own, and elsewhere ß is ss. */
export function keyOf({ lang, written }) {
  const form = written.normalize().replace(/\s+/g, " ");
  return `${lang} ${form === form.toUpperCase() ? form : form.toUpperCase().toLowerCase()}`;
}

export const byKey = (entries) => new Map(entries.map((entry) => [keyOf(entry), entry]));

/** Resolves with the file as it was just before. */
export async function changeEntries(removed, added) {
  if (!pronunciations.value) await pronunciations.refresh();
  for (let tries = 1; ; tries++) {
    const before = pronunciations.value;
    const body = { revision: before.revision, entries: changed(before.entries, removed, added) };
    try {
      await pronunciations.change("PUT", { body });
      return before;
    } catch (error) {
      if (error.code !== "conflict" || tries === TRIES) throw error;
      await pronunciations.refresh();
    }
  }
}

export async function removeEntry(entry) {
  const before = await changeEntries([entry], []);
  const original = removals?.revision === before.revision ? removals.original : before;
  removals = { original, revision: pronunciations.value.revision };
}

/** Takes back the removal of `entry`. If there have been only removals since, its notes and its place come back too. */
export async function restoreEntry(entry) {
  const { original } = removals;
  const { revision, entries } = pronunciations.value;
  const wasThere = byKey(original.entries).get(keyOf(entry))?.spoken === entry.spoken;
  // Text that the server could not read does not come back as it was.
  if (revision === removals.revision && wasThere && !original.text.includes("\ufffd")) {
    try {
      const whole = await call("PUT", "api/pronunciations", { body: { revision, text: original.text } });
      // The other removals stand.
      await pronunciations.change("PUT", { body: { revision: whole.revision, entries: changed(entries, [], [entry]) } });
      removals = { original, revision: pronunciations.value.revision };
      return;
    } catch (error) {
      if (error.code !== "conflict") throw error;
    }
  }
  await changeEntries([], [entry]);
}

function changed(entries, removed, added) {
  const all = byKey(entries);
  const take = (entry) => {
    const present = all.get(keyOf(entry));
    if (present && present.spoken !== entry.spoken) throw new Clash(present);
    all.delete(keyOf(entry));
  };
  const gone = removed.find((entry) => !all.has(keyOf(entry)));
  if (gone) throw new Gone(gone);
  removed.forEach(take);
  added.forEach(take);
  return [...all.values(), ...added];
}
