// One reply as the page sees it.

/**
 * Dispatches `started`, `voice`, `sentence`, `spoken`, `done` and `warning` as they arrive, and
 * `word` as it is heard, each with a `detail`.
 */
export class Reply extends EventTarget {
  // Not randomUUID, which a page served over plain HTTP lacks.
  id = [...crypto.getRandomValues(new Uint32Array(2))].map((n) => n.toString(36)).join("-");
  /** From its first text until its first audio arrived. */
  firstAudioMs = null;
  /** Settles when it has been heard or stopped: with the `done` event, or a `SpeechError`. */
  finished;
  /** All that has been written to it. */
  text = "";
  /** With the option `words`, the events that have arrived. `start` and `end` index `text`. */
  words = [];

  #track;

  constructor(track) {
    super();
    this.#track = track;
    this.finished = new Promise((resolve, reject) => Object.assign(track, { resolve, reject }));
  }

  /** Whether it takes text. Text for one that does not is dropped. */
  get open() {
    return this.#track.open;
  }

  write(text) {
    this.#track.write(String(text));
  }

  flush() {
    this.#track.send({ action: "flush" });
  }

  end() {
    if (this.#track.beganAt === null) this.write("");
    this.#track.send({ action: "end" });
    this.#track.open = false;
  }

  /** The audio so far, of a reply begun with `keep`. */
  pcm() {
    const { chunks } = this.#track;
    if (!chunks) throw new Error("the audio was not kept; give the option {keep: true}");
    const pcm = new Int16Array(chunks.reduce((length, chunk) => length + chunk.length, 0));
    chunks.reduce((at, chunk) => (pcm.set(chunk, at), at + chunk.length), 0);
    return pcm;
  }

  wav() {
    const [pcm, rate] = [this.pcm(), this.#track.sampleRate];
    const words = (...values) => Uint32Array.from(values);
    const [pcmAndMono, blockAndBits] = [Uint16Array.of(1, 1), Uint16Array.of(2, 16)];
    const format = ["fmt ", words(16), pcmAndMono, words(rate, 2 * rate), blockAndBits];
    const data = ["data", words(pcm.byteLength), pcm];
    const parts = ["RIFF", words(36 + pcm.byteLength), "WAVE", ...format, ...data];
    return new Blob(parts, { type: "audio/wav" });
  }
}

const FRAGMENT_CHARS = 50_000; // as JSON, within the limit of a message

/** The side of a reply that only `Speech` sees. */
export class Track {
  open = true;
  beganAt = null;
  done = null; // the server's event
  unanswered = []; // its messages until the server shows life, for a new session if it shows none
  retried = false;
  resolve;
  reject;
  removed = false;
  firstSample = 0; // among all that the player has had

  #toldWords = 0;
  #characters = 0;
  #pairs = []; // which characters take two places in a string, though the server counts one
  #pairsBefore = 0; // the last word's end

  constructor(link, parameters, sampleRate, keep) {
    Object.assign(this, { link, parameters, sampleRate, chunks: keep ? [] : null });
    this.reply = new Reply(this);
  }

  write(text) {
    this.beganAt ??= performance.now();
    const characters = [...text]; // a cut must not split a surrogate pair
    if (this.open) {
      this.reply.text += text;
      characters.forEach((each, n) => each.length > 1 && this.#pairs.push(this.#characters + n));
      this.#characters += characters.length;
    }
    do this.send({ action: "text", text: characters.splice(0, FRAGMENT_CHARS).join("") });
    while (characters.length);
  }

  send(fields) {
    if (!this.open) return;
    const message = { ...fields, id: this.reply.id };
    this.unanswered?.push(message);
    this.link.send(message);
  }

  hear(pcm) {
    this.reply.firstAudioMs ??= performance.now() - this.beganAt;
    this.chunks?.push(pcm);
  }

  addWord(event) {
    const index = (characters) => {
      while (this.#pairs[this.#pairsBefore] < characters) this.#pairsBefore += 1;
      return characters + this.#pairsBefore;
    };
    this.reply.words.push({ ...event, start: index(event.start), end: index(event.end) });
  }

  get hasUntoldWords() {
    return !this.removed && this.#toldWords < this.reply.words.length;
  }

  tellWords(heardSamples) {
    const { words } = this.reply;
    while (this.hasUntoldWords && words[this.#toldWords].sample <= heardSamples) {
      this.tell("word", words[this.#toldWords++]);
    }
  }

  tell(type, detail) {
    this.reply.dispatchEvent(new CustomEvent(type, { detail }));
  }
}
