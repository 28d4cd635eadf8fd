// Speech from the server, played in the browser. docs/api.md describes it.

import { Link, SpeechError } from "./speech-link.js";
import { openMicrophone } from "./speech-microphone.js";
import { Player } from "./speech-player.js";
import { Track } from "./speech-reply.js";

export { SpeechError };

// A browser reads a socket as fast as it can, so the server is asked to send in real time.
const DEFAULTS = { lead_ms: 300 };
const MAX_BUFFERED_S = 600;
const WORD_TICK_MS = 20;
const OPTIONS = "voice lang engine cfg steps seed instructions speed priority fresh words chunk_ms lead_ms".split(" ");
const UPDATES = ["cfg", "steps", "speed"];

/** Dispatches `state`, `underrun`, `barge-in`, and `warning` with a `SpeechError` as `detail`. */
export class Speech extends EventTarget {
  /** "connecting", "ready", "reconnecting" or "closed". */
  state = "connecting";
  /** Why it is reconnecting. */
  error = null;

  #link;
  #options;
  #sampleRate;
  #sound = null;
  #tracks = new Map(); // by id, until they have been heard
  #speaking = null;
  #prepared = null; // the reply whose `init` was answered last
  #microphone = null; // {rate, close, accepted}
  #listenings = 0;
  #samples = 0; // given to the player, in all
  #wordTimer = null;

  /** The default `base` is the server that this file came from, with any prefix of a proxy. */
  constructor({ base = new URL("..", import.meta.url), token, sampleRate = 24_000, ...rest } = {}) {
    super();
    this.#options = { ...DEFAULTS, ...only(OPTIONS, rest) };
    this.#sampleRate = sampleRate;
    const url = new URL(base, location.href);
    url.protocol = url.protocol.replace(/^ws/, "http");
    url.pathname = url.pathname.replace(/\/?$/, "/");
    this.#link = new Link(url, token, {
      state: (state, error) => this.#setState(state, error),
      lost: (error, hadBegun) => this.#lost(error, hadBegun),
      event: (event) => this.#event(event),
      audio: (pcm) => this.#audio(pcm),
    });
  }

  /** An AnalyserNode of what is being played. */
  get analyser() {
    return this.#output().analyser;
  }

  get bufferedS() {
    return this.#sound?.player.bufferedS ?? 0;
  }

  /** The jitter buffer's present size, or null before any reply. */
  get delayS() {
    return this.#sound?.player.delayS ?? null;
  }

  get underruns() {
    return this.#sound?.player.underruns ?? 0;
  }

  get listening() {
    return this.#microphone !== null;
  }

  /** Call it from a click or a key press the first time, or the browser stays silent. */
  speak(text, options) {
    const reply = this.begin(options);
    reply.write(text);
    reply.end();
    return reply;
  }

  /** A reply to `write` to. It ends the text of the one before. */
  begin({ keep = false, ...options } = {}) {
    this.#checkOpen();
    const parameters = { ...this.#options, ...only(OPTIONS, options) };
    const { context } = this.#output();
    context.resume().catch(() => {}); // it is closed first
    for (const { reply } of this.#tracks.values()) reply.end();
    const track = new Track(this.#link, parameters, context.sampleRate, keep);
    this.#tracks.set(track.reply.id, track);
    this.#prepare(track);
    return track.reply;
  }

  /** Stops every reply. */
  interrupt() {
    this.#stop("client");
  }

  /** Changes `cfg`, `steps` or `speed` of the running reply and later ones. */
  update(values) {
    for (const [name, value] of Object.entries(only(UPDATES, values))) {
      this.#options[name] = value;
      if (this.#tracks.size) this.#link.send({ action: `update_${name}`, value });
    }
    // Only a refusal answers an update, and it must not be taken for the next reply's.
    if (this.#tracks.size) this.#link.init({});
  }

  /** From now on, speech in the microphone interrupts. If the server cannot listen, it warns. */
  async listen() {
    this.#checkOpen();
    this.stopListening();
    const turn = this.#listenings;
    const microphone = await openMicrophone((pcm) => {
      if (turn === this.#listenings && this.#microphone?.accepted) this.#link.sendAudio(pcm);
    });
    if (turn !== this.#listenings) return microphone.close(); // while the user was being asked
    this.#microphone = microphone;
    this.#offerMicrophone();
  }

  stopListening() {
    this.#listenings += 1;
    if (!this.#microphone) return;
    this.#microphone.close();
    this.#microphone = null;
    this.#link.init({ barge_in: null });
  }

  close() {
    if (this.state === "closed") return;
    this.interrupt();
    this.stopListening();
    this.#link.close();
    const context = this.#sound?.context;
    setTimeout(() => context?.close(), 200); // after the fade
    this.#setState("closed", null);
  }

  #checkOpen() {
    if (this.state === "closed") throw new SpeechError({ error: "it is closed", code: "closed" });
  }

  /** Made late, as browsers complain of a context that no gesture asked for. */
  #output() {
    if (!this.#sound) {
      const context = new AudioContext({ sampleRate: this.#sampleRate });
      const analyser = new AnalyserNode(context);
      analyser.connect(context.destination);
      const player = new Player(context, analyser);
      // Not at once: a listener that interrupts would pull the queue from under the player.
      player.addEventListener("underrun", () => queueMicrotask(() => this.#tell("underrun")));
      this.#sound = { context, analyser, player };
    }
    return this.#sound;
  }

  #prepare(track) {
    const all = Object.fromEntries(OPTIONS.map((name) => [name, track.parameters[name] ?? null]));
    this.#link.init({ ...all, sample_rate: track.sampleRate }, (refusal) => {
      [track.unanswered, this.#prepared] = [null, track];
      if (refusal) this.#giveUp(track, refusal);
    });
    this.#link.hurry();
  }

  #offerMicrophone() {
    const microphone = this.#microphone;
    if (!microphone) return;
    microphone.accepted = false;
    this.#link.init({ barge_in: true, mic_rate: microphone.rate }, (refusal) => {
      microphone.accepted = !refusal;
      if (!refusal || microphone !== this.#microphone) return;
      this.stopListening();
      this.#tell("warning", refusal);
    });
  }

  #lost(error, hadBegun) {
    this.#speaking = null;
    this.#offerMicrophone();
    for (const track of [...this.#tracks.values()].filter((track) => !track.done)) {
      if (hadBegun && track.unanswered && !track.retried) {
        track.retried = true;
        this.#prepare(track);
        for (const message of track.unanswered) this.#link.send(message);
      } else this.#fail(track, error);
    }
  }

  #event(event) {
    const track = this.#tracks.get(event.id);
    if (event.type === "started") this.#speaking = track;
    if (event.type === "started" && track) track.firstSample = this.#samples;
    if (event.type === "barge-in") {
      this.#stop("barge-in");
      this.#tell("barge-in");
    } else if (event.type === "error" && !event.fatal) {
      const warning = new SpeechError(event);
      (track ?? (event.code === "bad-voice" ? this.#prepared : null))?.tell("warning", warning);
      this.#tell("warning", warning);
    } else if (track) this.#progress(track, event);
  }

  #progress(track, event) {
    const { player } = this.#sound;
    if (event.type === "error") return this.#fail(track, new SpeechError(event));
    if (event.type === "word") {
      track.addWord(event);
      return this.#wordTimer ?? this.#tellWords();
    }
    if (event.type === "spoken" || event.type === "done") player.rest();
    if (event.type === "done") {
      [track.done, track.open] = [event, false];
      player.whenPlayed(() => {
        track.tellWords(Infinity); // timers are slow in a hidden tab
        if (this.#remove(track)) track.resolve(event);
      });
    }
    track.tell(event.type, event);
  }

  /** Those that have been heard by now. */
  #tellWords() {
    const { context, player } = this.#sound;
    const heard = this.#samples - (player.bufferedS + (context.outputLatency ?? 0)) * context.sampleRate;
    for (const track of [...this.#tracks.values()]) track.tellWords(heard - track.firstSample);
    const more = [...this.#tracks.values()].some((track) => track.hasUntoldWords);
    this.#wordTimer = more ? setTimeout(() => this.#tellWords(), WORD_TICK_MS) : null;
  }

  #audio(pcm) {
    if (!this.#speaking) return;
    this.#samples += pcm.length;
    this.#speaking.hear(pcm);
    this.#sound.player.push(pcm);
    if (this.bufferedS < MAX_BUFFERED_S) return;
    const error = `more than ${MAX_BUFFERED_S} s of audio wait to be played`;
    const suggestion = "Set lead_ms, and start speech from a click.";
    this.#giveUp(this.#speaking, new SpeechError({ error, code: "limit", suggestion }));
  }

  #stop(by) {
    if (!this.#tracks.size && !this.bufferedS) return;
    this.#link.send({ action: "interrupt" });
    this.#sound.player.stop();
    for (const track of [...this.#tracks.values()]) {
      this.#remove(track);
      track.resolve({ ...track.done, type: "done", id: track.reply.id, interrupted: by });
    }
  }

  #giveUp(track, error) {
    this.#link.send({ action: "interrupt", id: track.reply.id });
    this.#fail(track, error);
  }

  /** What has arrived plays on: it may be an apology. */
  #fail(track, error) {
    if (track === this.#speaking) this.#sound.player.rest();
    if (this.#remove(track)) track.reject(error);
  }

  #remove(track) {
    [track.open, track.removed] = [false, true];
    if (track === this.#speaking) this.#speaking = null;
    return this.#tracks.delete(track.reply.id);
  }

  #setState(state, error) {
    if (state === this.state && error?.code === this.error?.code) return;
    Object.assign(this, { state, error });
    this.#tell("state", state);
  }

  #tell(type, detail) {
    this.dispatchEvent(new CustomEvent(type, { detail }));
  }
}

function only(names, values) {
  const unknown = Object.keys(values).find((name) => !names.includes(name));
  if (unknown) throw new TypeError(`${unknown} is not one of ${names.join(", ")}`);
  return values;
}
