// The microphone as 16-bit PCM, with the page's own sound cancelled.

import { SpeechError } from "./speech-link.js";

const MAX_RATE = 48_000;
const CHUNK_S = 0.032;

/** Gives `{rate, close}`, and calls `hear` with each chunk. */
export async function openMicrophone(hear) {
  let stream, context;
  const close = () => {
    for (const track of stream?.getTracks() ?? []) track.stop();
    if (context && context.state !== "closed") context.close();
  };
  try {
    if (!navigator.mediaDevices) throw new Error("the page is not served over HTTPS");
    const audio = { echoCancellation: true, noiseSuppression: true, channelCount: 1 };
    stream = await navigator.mediaDevices.getUserMedia({ audio });
    // A context of its own, at the device's rate: not every browser resamples a microphone.
    context = new AudioContext();
    await context.audioWorklet.addModule(new URL("speech-capture.js", import.meta.url));
    const step = Math.ceil(context.sampleRate / MAX_RATE);
    const rate = Math.round(context.sampleRate / step);
    const capture = new AudioWorkletNode(context, "speech-capture", {
      channelCount: 1,
      channelCountMode: "explicit",
      processorOptions: { step, length: Math.round(CHUNK_S * rate) },
    });
    capture.port.onmessage = ({ data }) => hear(data);
    // It gives silence, but some browsers run only nodes that lead to the destination.
    context.createMediaStreamSource(stream).connect(capture).connect(context.destination);
    return { rate, close };
  } catch (error) {
    close();
    throw new SpeechError({
      error: `the microphone cannot be used: ${error.message}`,
      code: "no-microphone",
      suggestion: "Allow it in the browser. It needs HTTPS, or a page on localhost.",
    });
  }
}
