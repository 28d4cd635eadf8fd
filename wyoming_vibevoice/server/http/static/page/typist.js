// Speaks the sentences of a text box as they are typed. Nobody types as fast as speech, so only
// whole sentences are sent, and the server says where they end: it knows "Dr." and "3. Mai".

const SETTLE_MS = 1200; // "example." may yet become "example.com"
const IDLE_MS = 4000;
const OPEN_MS = 60_000; // the server gives up on a reply that gets no text
const CONTEXT_CHARS = 1000; // more than any sentence
const WORDY = /[\p{L}\p{N}]/u;
const STOP = /[\p{Sentence_Terminal}…\n]/u;
const WHOLE_WORDS = /^[^]*[\s。！？]/;
// Not after a digit: only what follows tells "21." from "21.5" and from an ordinal.
const LOOKS_FINISHED = /(?!(?<=\d)\.)[\p{Sentence_Terminal}…][\p{Pe}\p{Pf}\p{Pi}"'\s]*$/u;
const NEXT_WORD = " The"; // put behind a stop, to learn whether that ends a sentence

export class Typist {
  #box;
  #begin;
  #split;
  #reply = null;
  #seen = "";
  #taken = 0; // the characters that are no reason to speak: they were spoken, or passed over
  #skips = 0;
  #timers = [];
  #closing;

  /** `begin()` gives a reply to write to, and `split(text)` resolves with its written sentences. */
  constructor(box, begin, split) {
    [this.#box, this.#begin, this.#split] = [box, begin, split];
    this.skipAll();
  }

  /** Only a sentence that is typed in from now on is spoken. */
  skipAll() {
    this.#timers.forEach(clearTimeout);
    this.#skips += 1;
    this.#end();
    [this.#seen, this.#taken] = [this.#box.value, this.#box.value.length];
  }

  typed() {
    const added = this.#followEdit(this.#seen, this.#box.value);
    const text = (this.#seen = this.#box.value);
    const words = text.match(WHOLE_WORDS)?.[0] ?? "";
    const hasNewWord = added && words.length > text.length - added;
    if (hasNewWord && STOP.test(words.slice(this.#taken))) this.#speak(words);
    this.#timers.forEach(clearTimeout);
    this.#timers = [
      setTimeout(() => STOP.test(text.slice(this.#taken)) && this.#speak(text), SETTLE_MS),
      // What a deletion leaves is half a thought, and waits for more.
      setTimeout(() => this.#speak(text, added > 0).then(() => text === this.#seen && this.#end()), IDLE_MS),
    ];
  }

  /** Gives the number of characters typed. A correction in what was spoken is not spoken. */
  #followEdit(before, after) {
    const shorter = Math.min(before.length, after.length);
    let [start, end] = [0, 0];
    while (start < shorter && before[start] === after[start]) start++;
    // The caret is at the end of the edit, which settles "Hi." pasted over "Oh."
    const behindCaret = after.length - this.#box.selectionEnd;
    while (end < Math.min(shorter - start, behindCaret) && before.at(-1 - end) === after.at(-1 - end)) end++;
    if (start < this.#taken) {
      this.#taken = end ? Math.max(this.#taken, before.length - end) + after.length - before.length : start;
    }
    return after.length - end - start;
  }

  /** Speaks each finished sentence of `text` that has new words, from its start. */
  async #speak(text, evenUnfinished = false) {
    if (!WORDY.test(text.slice(this.#taken))) return;
    const skips = this.#skips;
    const from = Math.max(0, this.#taken - CONTEXT_CHARS);
    const all = evenUnfinished || text.endsWith("\n");
    const asked = text.slice(from) + (!all && LOOKS_FINISHED.test(text) ? NEXT_WORD : "");
    const sentences = await this.#split(asked);
    if (skips !== this.#skips || !this.#seen.startsWith(text)) return;
    let end = from;
    for (const sentence of all ? sentences : sentences.slice(0, -1)) {
      const start = text.indexOf(sentence, end);
      if (start < 0) break;
      end = start + sentence.length;
      if (WORDY.test(text.slice(Math.max(start, this.#taken), end))) this.#send(sentence);
      this.#taken = Math.max(this.#taken, end);
    }
  }

  #send(sentence) {
    if (!this.#reply?.open) this.#reply = this.#begin();
    this.#reply.write(`${sentence} `);
    this.#reply.flush();
    clearTimeout(this.#closing);
    this.#closing = setTimeout(() => this.#end(), OPEN_MS);
  }

  #end() {
    this.#reply?.end();
    this.#reply = null;
  }
}
