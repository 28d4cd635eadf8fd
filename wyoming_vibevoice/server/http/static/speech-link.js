// A session that outlives its sockets, and a new one when it cannot be resumed.

const RESUME_MS = 30_000; // as long as the server keeps a session
const RETRY_MS = { first: 100, last: 5_000 };
const WATCH_MS = 10_000;
const HEADER_BYTES = 16;
const MAX_UNSENT_BYTES = 64 << 10; // of the microphone, which is of no use late

export class SpeechError extends Error {
  name = "SpeechError";

  constructor({ error, code, suggestion = "", retry_after_s = null }) {
    super(error);
    Object.assign(this, { code, suggestion, retryAfterS: retry_after_s });
  }
}

const unreachable = () =>
  new SpeechError({
    error: "no connection to the server",
    code: "unreachable",
    suggestion: "Check that the server is running.",
  });

/** Its listener has `state(state, error)`, `lost(error, hadBegun)`, `event(e)`, `audio(pcm)`. */
export class Link {
  #base;
  #token;
  #listener;
  #socket = null;
  #open = false; // the server has greeted this socket
  #begun = false; // there is a session
  #session = null; // its id, if it can be resumed
  #seq = 0;
  #kept = []; // messages that the server may not have
  #confirmed = 0; // the number before them
  #questions = []; // each `init` that awaits its answer
  #brokeAt = 0;
  #retryMs = RETRY_MS.first;
  #retry;
  #watch = setInterval(() => this.#checkPulse(), WATCH_MS);
  #quiet = 0;
  #closed = false;

  constructor(base, token, listener) {
    [this.#base, this.#token, this.#listener] = [base, token, listener];
    this.#connect();
  }

  close() {
    this.#closed = true;
    clearInterval(this.#watch);
    clearTimeout(this.#retry);
    this.#drop(1000);
  }

  /** Does not wait for the back-off. */
  hurry() {
    if (!this.#socket && !this.#closed) this.#connect();
  }

  send(message) {
    this.#kept.push(JSON.stringify(message));
    if (this.#writable) this.#socket.send(this.#kept.at(-1));
  }

  sendAudio(pcm) {
    if (this.#writable && this.#socket.bufferedAmount < MAX_UNSENT_BYTES) this.#socket.send(pcm);
  }

  /** Calls back with the refusal or null, unless the session is lost first. */
  init(parameters, answered = null) {
    this.send({ ...parameters, action: "init" });
    this.#questions.push({ count: this.#confirmed + this.#kept.length, answered });
  }

  get #writable() {
    return this.#open && this.#socket.readyState === WebSocket.OPEN;
  }

  #connect(numbered = true) {
    clearTimeout(this.#retry);
    const url = new URL("stream", this.#base);
    const query = this.#session ? { resume: this.#session, after: this.#seq } : { numbered };
    url.search = new URLSearchParams(this.#token ? { ...query, token: this.#token } : query);
    this.#quiet = 0;
    this.#socket = Object.assign(new WebSocket(url.href.replace(/^http/, "ws")), {
      binaryType: "arraybuffer",
      onmessage: ({ data }) => this.#receive(data, numbered),
      onclose: () => this.#broke(),
    });
  }

  /** Any code but 1000 leaves the session to be resumed. */
  #drop(code = 4000) {
    if (this.#socket) Object.assign(this.#socket, { onmessage: null, onclose: null }).close(code);
    [this.#socket, this.#open] = [null, false];
  }

  #receive(data, numbered) {
    this.#quiet = 0;
    if (typeof data !== "string") {
      if (this.#session) this.#seq = new DataView(data).getUint32(0, true);
      return this.#listener.audio(new Int16Array(data, this.#session ? HEADER_BYTES : 0));
    }
    const event = JSON.parse(data);
    this.#seq = event.seq ?? this.#seq;
    if (event.type === "error" && event.fatal && !event.id) {
      this.#drop(1000);
      // The server has room for fewer sessions that can be resumed than for plain ones.
      if (event.code === "busy" && numbered && !this.#begun) this.#connect(false);
      else this.#lose(new SpeechError(event));
    } else if (!this.#open) this.#greeted(event);
    else if (this.#answers(event)) {
      const { count, answered } = this.#questions.shift();
      this.#confirm(count);
      answered?.(event.type === "error" ? new SpeechError(event) : null);
    } else this.#listener.event(event);
  }

  #answers({ type, id, code }) {
    const [question] = this.#questions;
    if (type !== "error") return type === "ready" && question;
    // These two come of a voice that was accepted, and of the microphone.
    return !id && question?.answered && code !== "bad-voice" && code !== "limit";
  }

  #greeted(event) {
    if (event.type === "resumed") this.#confirm(event.received);
    else this.#session = event.seq ? event.session : null;
    [this.#open, this.#begun, this.#retryMs] = [true, true, RETRY_MS.first];
    for (const message of this.#kept) this.#socket.send(message);
    this.#listener.state("ready", null);
  }

  #confirm(count) {
    if (count <= this.#confirmed) return;
    this.#kept.splice(0, count - this.#confirmed);
    this.#confirmed = count;
  }

  /** A page cannot see pings, and a dead connection may never close. */
  #checkPulse() {
    if (!this.#socket) return;
    this.#quiet += 1;
    if (this.#quiet > 2) this.#broke();
    else if (this.#quiet === 2 && this.#open) this.init({});
  }

  async #broke() {
    if (this.#open) this.#brokeAt = performance.now();
    this.#drop();
    if (this.#session && performance.now() - this.#brokeAt < RESUME_MS) {
      this.#retryLater();
      return this.#listener.state("reconnecting", unreachable());
    }
    const error = this.#begun ? unreachable() : await this.#whyRefused();
    if (!this.#socket && !this.#closed) this.#lose(error);
  }

  /** A page cannot read why a socket was refused, but a plain request is refused alike. */
  async #whyRefused() {
    try {
      const response = await fetch(new URL("config", this.#base), {
        headers: this.#token ? { Authorization: `Bearer ${this.#token}` } : {},
        signal: AbortSignal.timeout(RETRY_MS.last),
      });
      const body = await response.json();
      return body.code && body.error ? new SpeechError(body) : unreachable();
    } catch {
      return unreachable();
    }
  }

  #lose(error) {
    const hadBegun = this.#begun;
    [this.#begun, this.#session, this.#seq] = [false, null, 0];
    [this.#kept, this.#confirmed, this.#questions] = [[], 0, []];
    this.#retryLater();
    this.#listener.lost(error, hadBegun);
    if (!this.#closed) this.#listener.state("reconnecting", error);
  }

  #retryLater() {
    clearTimeout(this.#retry);
    // At random, or every tab would come back to a restarted server at once.
    this.#retry = setTimeout(() => this.#connect(), this.#retryMs * (0.5 + Math.random() / 2));
    this.#retryMs = Math.min(2 * this.#retryMs, RETRY_MS.last);
  }
}
