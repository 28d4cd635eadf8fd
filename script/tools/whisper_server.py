"""A Whisper model behind the Wyoming protocol, for tests. Prints its URI once it is ready.

Run script/setup-peers whisper, and put .venv/peers/whisper on PYTHONPATH.
"""

import argparse
import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import numpy as np
import torch
import transformers
from wyoming.asr import Transcript
from wyoming.audio import AudioChunk, AudioChunkConverter
from wyoming.event import async_read_event, async_write_event
from wyoming.info import AsrModel, AsrProgram, Attribution, Info

RATE = 16_000
WINDOW = 30 * RATE  # all that Whisper hears at once
MAX_TOKENS_PER_S = 8  # so that a model that repeats itself still ends soon


class Whisper:
    def __init__(self, name: str) -> None:
        self._name = name
        self._features = transformers.WhisperFeatureExtractor.from_pretrained(name)
        self._tokenizer = transformers.WhisperTokenizer.from_pretrained(name)
        model = transformers.WhisperForConditionalGeneration
        self._model = model.from_pretrained(name, use_kernels=False)  # they would be downloaded
        self._worker = ThreadPoolExecutor(1)

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        pcm, language, converter = b"", None, AudioChunkConverter(RATE, 2, 1)
        with closing(writer), suppress(OSError, asyncio.IncompleteReadError):
            while event := await async_read_event(reader):
                match event.type:
                    case "describe":
                        await async_write_event(self._info().event(), writer)
                    case "transcribe":
                        language = event.data.get("language")
                    case "audio-chunk":
                        pcm += converter.convert(AudioChunk.from_event(event)).audio
                    case "audio-stop":
                        heard = self._worker.submit(self._transcribe, pcm, language)
                        text, pcm = await asyncio.wrap_future(heard), b""
                        await async_write_event(Transcript(text).event(), writer)

    def _transcribe(self, pcm: bytes, language: str | None) -> str:
        samples = np.frombuffer(pcm, "<i2").astype(np.float32) / 32768
        windows = (samples[start : start + WINDOW] for start in range(0, len(samples), WINDOW))
        return "".join(self._hear(window, language) for window in windows)

    def _hear(self, samples: np.ndarray, language: str | None) -> str:
        features = self._features(samples, sampling_rate=RATE, return_tensors="pt").input_features
        most = 10 + MAX_TOKENS_PER_S * len(samples) // RATE
        tokens = self._model.generate(
            features, language=language, task="transcribe", max_new_tokens=most
        )
        return self._tokenizer.decode(tokens[0], skip_special_tokens=True)

    def _info(self) -> Info:
        about = (Attribution("OpenAI", "https://github.com/openai/whisper"), True, None, None)
        model = AsrModel(self._name, *about, languages=["en"])
        return Info(asr=[AsrProgram("whisper", *about, models=[model])])


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="openai/whisper-tiny", help="default: %(default)s")
    parser.add_argument("--port", type=int, default=0, help="on loopback; default: a free one")
    options = parser.parse_args()
    transformers.logging.set_verbosity_error()
    torch.set_num_threads(1)  # threads that spin for each other crawl beside a test run
    server = await asyncio.start_server(Whisper(options.model).serve, "127.0.0.1", options.port)
    print(f"Whisper on tcp://127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
