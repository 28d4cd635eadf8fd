// Plays chunks of PCM back to back, and never starts or stops with a click.

const FADE_S = 0.005;
const SAFETY_S = 0.015; // what begins sooner than this, the audio thread may have rendered already
const AHEAD_S = 3; // the rest waits as PCM, since every scheduled node costs the audio thread time
const STOP_S = 0.004; // the time constant of the fade after a stop
const DELAY_S = { least: 0.02, first: 0.06, most: 1 };
const GROWTH = 1.6; // of the delay, with each underrun
const HALF_LIFE_S = 30; // of the delay, in audio without one
const REST = Symbol("rest");

/** Dispatches `underrun`. The audio must have the context's sample rate, so that nothing drifts. */
export class Player extends EventTarget {
  /** The jitter buffer: how long audio that comes after silence waits. */
  delayS = DELAY_S.first;
  underruns = 0;

  #context;
  #output;
  #queue = []; // of chunks, rests and callbacks
  #queued = 0; // samples
  #run = null; // all since the last stop; it has had no gap from sample `begin` to `end`
  #resting = true;

  constructor(context, output = context.destination) {
    super();
    this.#context = context;
    this.#output = output;
  }

  get bufferedS() {
    const { currentTime, sampleRate } = this.#context;
    const scheduled = Math.max(0, (this.#run?.end ?? 0) - currentTime * sampleRate);
    return (scheduled + this.#queued) / sampleRate;
  }

  /** @param {Int16Array} samples */
  push(samples) {
    if (!samples.length) return;
    this.#queued += samples.length;
    this.#enqueue(samples);
  }

  /** Speech may pause here, so running dry is no underrun. */
  rest() {
    this.#enqueue(REST);
  }

  /** Calls back when everything so far has been played, unless it is stopped first. */
  whenPlayed(callback) {
    this.#enqueue(callback);
  }

  stop() {
    const [run, now] = [this.#run, this.#context.currentTime];
    [this.#queue, this.#queued, this.#run, this.#resting] = [[], 0, null, true];
    if (!run) return;
    run.stopped = true;
    // Unlike a ramp, this begins at the present level however late the audio thread hears of it.
    run.gain.gain.setTargetAtTime(0, now, STOP_S);
    for (const source of run.sources) source.stop(now + 25 * STOP_S);
  }

  #enqueue(item) {
    this.#queue.push(item);
    this.#pump();
  }

  #pump() {
    const { currentTime, sampleRate } = this.#context;
    const horizon = (currentTime + AHEAD_S) * sampleRate;
    while (this.#queue.length && (this.#run?.end ?? 0) < horizon) {
      const item = this.#queue.shift();
      if (item === REST) this.#resting = true;
      else if (typeof item === "function") this.#callAtTheEnd(item);
      else this.#schedule(item);
    }
  }

  // Nobody knows whether the next chunk will be in time. So the last few milliseconds are always
  // scheduled apart, faded out, and are replaced by the real ones if it is.
  #schedule(pcm) {
    const { currentTime, sampleRate, baseLatency = 0 } = this.#context;
    const fade = Math.round(FADE_S * sampleRate);
    const soonest = Math.ceil((currentTime + baseLatency + SAFETY_S) * sampleRate);
    const inTime = this.#run && this.#run.end - this.#run.tail.samples.length >= soonest;
    const ranDry = !inTime && !this.#resting;
    this.#adapt(ranDry, pcm.length / sampleRate);
    this.#queued -= pcm.length;
    this.#resting = false;

    const run = (this.#run ??= this.#newRun());
    const held = inTime ? run.tail.samples : new Float32Array();
    const samples = new Float32Array(held.length + pcm.length);
    samples.set(held);
    pcm.forEach((value, n) => (samples[held.length + n] = value / 32768));
    if (inTime) {
      run.tail.source.stop();
      run.tail.source.disconnect();
      run.sources.delete(run.tail.source);
    } else {
      run.end = run.begin = soonest + Math.round(this.delayS * sampleRate);
    }
    for (let n = 0; n < pcm.length && run.end + n < run.begin + fade; n++) {
      samples[held.length + n] *= (run.end + n - run.begin) / fade;
    }

    const body = samples.subarray(0, Math.max(0, samples.length - fade));
    const tail = samples.slice(body.length);
    const faded = tail.map((value, n) => (value * (tail.length - 1 - n)) / tail.length);
    if (body.length) this.#play(body, run.end - held.length);
    run.end += pcm.length;
    run.tail = { samples: tail, source: this.#play(faded, run.end - tail.length) };
    if (ranDry) this.dispatchEvent(new Event("underrun"));
  }

  #adapt(ranDry, seconds) {
    this.underruns += ranDry;
    const wanted = this.delayS * (ranDry ? GROWTH : 0.5 ** (seconds / HALF_LIFE_S));
    this.delayS = Math.min(Math.max(wanted, DELAY_S.least), DELAY_S.most);
  }

  #newRun() {
    const gain = new GainNode(this.#context);
    gain.connect(this.#output);
    return { gain, sources: new Set(), begin: 0, end: 0, tail: null, stopped: false };
  }

  #play(samples, at) {
    const { sampleRate } = this.#context;
    const buffer = new AudioBuffer({ length: samples.length, sampleRate });
    buffer.copyToChannel(samples, 0);
    const source = this.#adopt(new AudioBufferSourceNode(this.#context, { buffer }));
    source.start(at / sampleRate);
    return source;
  }

  #callAtTheEnd(callback) {
    if (!this.#run) return callback();
    // The audio clock, since timers slow down in a hidden tab and run on in a suspended context.
    const { currentTime, sampleRate } = this.#context;
    const silence = this.#adopt(new ConstantSourceNode(this.#context, { offset: 0 }), callback);
    silence.start();
    silence.stop(Math.max(this.#run.end / sampleRate, currentTime));
  }

  #adopt(source, callback) {
    const run = this.#run;
    run.sources.add(source);
    source.connect(run.gain);
    source.onended = () => {
      source.disconnect();
      run.sources.delete(source);
      if (!run.stopped) callback?.();
      else if (!run.sources.size) run.gain.disconnect();
      this.#pump();
    };
    return source;
  }
}
