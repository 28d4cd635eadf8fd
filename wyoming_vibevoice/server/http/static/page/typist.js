// Feeds a reply with the words of a text box as they are typed.

const SETTLE_MS = 600; // "21." may yet become "21.5"
const IDLE_MS = 4000;
const WHOLE_WORDS = /^[^]*[\s。！？、]/;
const LOOKS_FINISHED = /[.!?…]$/;

export class Typist {
  #box;
  #begin;
  #reply = null;
  #seen = "";
  #taken = 0; // the characters that are not to be spoken again
  #timers = [];

  constructor(box, begin) {
    [this.#box, this.#begin] = [box, begin];
    this.skipAll();
  }

  /** Only what is typed from now on is spoken. */
  skipAll() {
    this.#timers.forEach(clearTimeout);
    this.#reply?.end();
    [this.#seen, this.#taken, this.#reply] = [this.#box.value, this.#box.value.length, null];
  }

  typed() {
    this.#followEdit(this.#seen, this.#box.value);
    this.#seen = this.#box.value;
    this.#send(this.#rest.match(WHOLE_WORDS)?.[0] ?? "");
    this.#timers.forEach(clearTimeout);
    this.#timers = [
      setTimeout(() => LOOKS_FINISHED.test(this.#rest) && this.#send(this.#rest), SETTLE_MS),
      // An open reply keeps a turn of the engine.
      setTimeout(() => (this.#send(this.#rest), this.skipAll()), IDLE_MS),
    ];
  }

  get #rest() {
    return this.#seen.slice(this.#taken);
  }

  /** A correction further back is not spoken, but an ending that is typed anew is. */
  #followEdit(before, after) {
    const shorter = Math.min(before.length, after.length);
    let [start, end] = [0, 0];
    while (start < shorter && before[start] === after[start]) start++;
    // The caret is at the end of the edit, which settles "Hi." pasted over "Oh."
    const behindCaret = after.length - this.#box.selectionEnd;
    while (end < Math.min(shorter - start, behindCaret) && before.at(-1 - end) === after.at(-1 - end)) end++;
    if (start >= this.#taken) return;
    if (end) this.#taken = Math.max(this.#taken, before.length - end) + after.length - before.length;
    else this.#taken = after.length > start ? after.slice(0, start).match(WHOLE_WORDS)?.[0].length ?? 0 : start;
  }

  #send(words) {
    this.#taken += words.length;
    if (!this.#reply?.open && words.trim()) this.#reply = this.#begin();
    if (words) this.#reply?.write(words);
  }
}
