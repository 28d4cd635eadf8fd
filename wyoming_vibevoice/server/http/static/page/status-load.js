// The load of the last minutes. The server keeps no such history, so it starts with the page.

export const SLOT_S = 2;
export const SLOTS = 60;

export class Load {
  #peaks = new Map(); // by slot
  #known = null; // the ids of replies that have ended

  note({ active, replies }) {
    // A short reply begins and ends between two looks.
    const ended = replies.filter(({ id }) => this.#known && !this.#known.has(id)).length;
    this.#known = new Set(replies.map(({ id }) => id));
    const now = slotNow();
    this.#peaks.set(now, Math.max(this.#peaks.get(now) ?? 0, active + ended));
    for (const slot of this.#peaks.keys()) if (slot <= now - SLOTS) this.#peaks.delete(slot);
  }

  /** Null where the page was not watching. */
  get values() {
    const first = slotNow() - SLOTS + 1;
    return Array.from({ length: SLOTS }, (_, n) => this.#peaks.get(first + n) ?? null);
  }
}

const slotNow = () => Math.floor(Date.now() / 1000 / SLOT_S);
