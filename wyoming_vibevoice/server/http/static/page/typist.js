// Speaks the sentences of a text box as they are typed. Nobody types as fast as speech, so only
// whole sentences are sent, and the server says where they end: it knows "Dr." and "3. Mai".

const SETTLE_MS = 1200; // "example." may yet become "example.com"
const IDLE_MS = 4000;
const OPEN_MS = 60_000; // the server gives up on a reply that gets no text
const CONTEXT_CHARS = 1000; // more than any sentence
const FOLLOWING_CHARS = 40; // tell whether an inserted "21." ends a sentence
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
  // Of each, `taken` counts the characters that are no reason to speak: they were spoken, or passed over.
  #whole;
  #insertion = null; // what is being typed further back, up to its `end`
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
    [this.#seen, this.#whole, this.#insertion] = [this.#box.value, { taken: this.#box.value.length }, null];
  }

  typed() {
    const added = this.#followEdit(this.#seen, this.#box.value);
    const seen = (this.#seen = this.#box.value);
    const span = this.#insertion ?? this.#whole;
    const text = seen.slice(0, span.end);
    const words = text.match(WHOLE_WORDS)?.[0] ?? "";
    const speakFinished = (part) => STOP.test(part.slice(span.taken)) && this.#speak(span, part);
    if (added && words.length > text.length - added) speakFinished(words);
    this.#timers.forEach(clearTimeout);
    // What a deletion leaves is half a thought, even if it ends in a stop, and waits for more.
    this.#timers = [
      setTimeout(() => added && speakFinished(text), SETTLE_MS),
      setTimeout(async () => {
        if (added) await this.#speak(this.#whole, seen, true);
        if (seen === this.#seen) this.#end();
      }, IDLE_MS),
    ];
  }

  /** Gives the number of characters typed. */
  #followEdit(before, after) {
    const shorter = Math.min(before.length, after.length);
    // The caret is at the end of the edit, which settles "Hi." pasted over "Oh.", and a "T" typed before "The".
    const behindCaret = Math.min(shorter, after.length - this.#box.selectionEnd);
    let [start, end] = [0, 0];
    while (end < behindCaret && before.at(-1 - end) === after.at(-1 - end)) end++;
    while (start < shorter - end && before[start] === after[start]) start++;
    const [whole, last] = [this.#whole, this.#insertion];
    this.#insertion = null;
    if (start < whole.taken && end) {
      whole.taken = Math.max(whole.taken, before.length - end) + after.length - before.length;
      const goesOn = last && last.taken <= start && start <= last.end;
      this.#insertion = Object.assign(goesOn ? last : { taken: start }, { end: after.length - end });
    } else {
      whole.taken = Math.min(whole.taken, start);
    }
    return after.length - end - start;
  }

  /** Speaks each sentence that `text` finishes and that has new words, from its start. */
  async #speak(span, text, evenUnfinished = false) {
    if (!WORDY.test(text.slice(span.taken))) return;
    const skips = this.#skips;
    const from = Math.max(0, span.taken - CONTEXT_CHARS);
    const all = evenUnfinished || text.endsWith("\n");
    const following = span === this.#whole ? "" : this.#seen.slice(text.length, text.length + FOLLOWING_CHARS);
    const sentences = await this.#split(text.slice(from) + (all ? "" : LOOKS_FINISHED.test(text) ? NEXT_WORD : following));
    if (skips !== this.#skips || !this.#seen.startsWith(text)) return;
    let end = from;
    for (const sentence of all ? sentences : sentences.slice(0, -1)) {
      const start = text.indexOf(sentence, end);
      if (start < 0) break;
      end = start + sentence.length;
      if (WORDY.test(text.slice(Math.max(start, span.taken), end))) this.#send(sentence);
      span.taken = Math.max(span.taken, end);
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
