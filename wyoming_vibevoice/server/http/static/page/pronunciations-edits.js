// Changes some entries, and loses none that were changed somewhere else meanwhile.

import { pronunciations } from "./api.js";

const TRIES = 3;

/** `entry` is in the way, and is not as the user last saw it. */
export class Clash extends Error {
  code = "conflict";

  constructor(entry) {
    super(`${entry.written} has another pronunciation`);
    this.entry = entry;
  }
}

// Through upper case, so that ß is ss as it is for the server.
export const keyOf = ({ lang, written }) =>
  `${lang} ${written.normalize().replace(/\s+/g, " ").toUpperCase().toLowerCase()}`;

export const byKey = (entries) => new Map(entries.map((entry) => [keyOf(entry), entry]));

export async function changeEntries(removed, added) {
  if (!pronunciations.value) await pronunciations.refresh();
  for (let tries = 1; ; tries++) {
    const { revision, entries } = pronunciations.value;
    const body = { revision, entries: changed(entries, removed, added) };
    try {
      return await pronunciations.change("PUT", { body });
    } catch (error) {
      if (error.code !== "conflict" || tries === TRIES) throw error;
      await pronunciations.refresh();
    }
  }
}

function changed(entries, removed, added) {
  const all = byKey(entries);
  const take = (entry) => {
    const present = all.get(keyOf(entry));
    if (present && present.spoken !== entry.spoken) throw new Clash(present);
    all.delete(keyOf(entry));
  };
  removed.forEach(take);
  added.forEach(take);
  return [...all.values(), ...added];
}
