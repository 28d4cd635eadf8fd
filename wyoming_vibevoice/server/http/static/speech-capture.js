// An AudioWorklet that posts its input as 16-bit PCM, each sample the mean of `step`.

class Capture extends AudioWorkletProcessor {
  #step;
  #chunk;
  #filled = 0;
  #sum = 0;
  #summed = 0;

  constructor({ processorOptions: { step, length } }) {
    super();
    this.#step = step;
    this.#chunk = new Int16Array(length);
  }

  process([[samples = []]]) {
    for (const value of samples) {
      this.#sum += value;
      if (++this.#summed < this.#step) continue;
      this.#chunk[this.#filled++] = 32767 * Math.max(-1, Math.min(1, this.#sum / this.#step));
      this.#sum = this.#summed = 0;
      if (this.#filled < this.#chunk.length) continue;
      this.port.postMessage(this.#chunk);
      this.#filled = 0;
    }
    return true;
  }
}

registerProcessor("speech-capture", Capture);
