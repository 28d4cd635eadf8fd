// The waveform and the figures of the reply that is playing.

import { byId, setText } from "./dom.js";
import { count, duration, pace } from "./format.js";
import { announce } from "./messages.js";

const TICK_MS = 50;
const BAR_PX = 5;
const OUTLINE_BARS = 400;
const STOPPED = { client: "Stopped", "barge-in": "Stopped, because you spoke" };
const stillness = matchMedia("(prefers-reduced-motion: reduce)");

export class Monitor {
  /** Audio alone does not tell: a text with nothing to say gives a moment of silence. */
  heardSpeech = false;

  #canvas = byId("wave");
  #levels = [];
  #whole = false; // the levels are those of a whole reply, and fill the width
  #reply = null;
  #timer;

  constructor() {
    new ResizeObserver(() => this.#draw()).observe(this.#canvas);
    new MutationObserver(() => this.#draw()).observe(document.documentElement, { attributes: true }); // the theme
  }

  follow(speech, reply, waiting) {
    [this.#reply, this.#levels, this.#whole, this.heardSpeech] = [reply, [], false, false];
    const underruns = speech.underruns;
    const samples = new Float32Array(speech.analyser.fftSize);
    const tick = () => this.#tick(speech, samples, speech.underruns - underruns);
    const ifLatest = (handle) => (value) => reply === this.#reply && handle(value);
    for (const id of ["first-audio", "made-at"]) setText(byId(id), "–");
    this.#describe(waiting);
    this.#draw();
    clearInterval(this.#timer);
    this.#timer = setInterval(tick, TICK_MS);

    let [stored, hadWords] = [false, false]; // a break alone has audio, but no sentence
    const started = ifLatest(({ detail }) => {
      stored = detail.source === "stored";
      this.heardSpeech ||= detail.source !== null;
      if (detail.voice) this.#describe(`Speaking as ${detail.voice}`);
    });
    const done = ifLatest(({ detail }) => setText(byId("made-at"), stored ? "Stored" : pace(detail.rtf)));
    reply.addEventListener("started", started);
    reply.addEventListener("voice", started);
    reply.addEventListener("sentence", () => (hadWords = true));
    reply.addEventListener("done", done);
    const end = ifLatest((outcome) => (tick(), this.#end(outcome)));
    reply.finished.then((event) => end(summary(event, hadWords)), () => end("Could not speak"));
  }

  #tick(speech, samples, gaps) {
    const { firstAudioMs } = this.#reply;
    if (firstAudioMs !== null && this.heardSpeech) setText(byId("first-audio"), duration(firstAudioMs / 1000));
    setText(byId("buffer"), `${speech.bufferedS.toFixed(1)} s`);
    setText(byId("gaps"), gaps ? `the sound paused ${count(gaps, "time")}` : "ready to play");
    if (stillness.matches || firstAudioMs === null) return;
    speech.analyser.getFloatTimeDomainData(samples);
    this.#levels = [...this.#levels.slice(-OUTLINE_BARS), peak(samples)];
    this.#draw();
  }

  #end(outcome) {
    clearInterval(this.#timer);
    const pcm = this.#reply.pcm();
    this.#levels = pcm.length ? peaks(pcm, OUTLINE_BARS).map((level) => level / 32768) : [];
    this.#whole = true;
    this.#draw();
    this.#describe(outcome);
    // Only now, or a screen reader would talk over the voice.
    announce(outcome);
  }

  #describe(words) {
    setText(byId("playing"), words);
    this.#canvas.setAttribute("aria-label", `Waveform: ${words}`);
  }

  #draw() {
    const canvas = this.#canvas;
    const { clientWidth: width, clientHeight: height } = canvas;
    if (!width) return;
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(pen, { strokeStyle: getComputedStyle(canvas).color, lineWidth: 3, lineCap: "round" });
    const bars = Math.floor(width / BAR_PX);
    const levels = this.#whole ? peaks(this.#levels, bars) : this.#levels;
    for (let bar = 0; bar < bars; bar++) {
      const reach = Math.max(0.1, (levels.at(bar - bars) ?? 0) ** 0.7 * (height / 2 - 2));
      pen.moveTo((bar + 0.5) * BAR_PX, height / 2 - reach);
      pen.lineTo((bar + 0.5) * BAR_PX, height / 2 + reach);
    }
    pen.stroke();
  }
}

function summary({ interrupted, audio_s }, hadWords) {
  if (interrupted) return STOPPED[interrupted] ?? "Stopped";
  return hadWords ? `Finished: ${duration(audio_s)} of speech` : "That text has nothing to say";
}

const peak = (values) => values.reduce((most, value) => Math.max(most, Math.abs(value)), 0);

function peaks(values, length) {
  const step = values.length / length;
  return Array.from({ length }, (_, n) => peak(values.slice(Math.floor(n * step), Math.ceil((n + 1) * step))));
}
