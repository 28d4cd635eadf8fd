"""Send sentences to a server over Wyoming, and count the words that Whisper gets wrong.

Starts a server with any further flags, such as --engine vibevoice, unless --server names one.
"""

import argparse
import asyncio
import re
import sys
import wave
from contextlib import ExitStack
from pathlib import Path

import jiwer
import numpy as np
import soxr
from server_process import ServerProcess
from wyoming.audio import AudioChunk
from wyoming.client import AsyncClient
from wyoming.tts import SynthesizeChunk, SynthesizeStart, SynthesizeStop, SynthesizeVoice

from wyoming_vibevoice.audio import Samples

MAX_WORD_ERRORS = 0.10
WHISPER_RATE = 16_000
# No numbers or abbreviations: Whisper may spell those in another way that is just as right.
SENTENCES = [
    "Turned on the kitchen lights.",
    "The front door is locked and the garage is closed.",
    "Rain is expected this afternoon, so take an umbrella when you leave.",
    "Good morning. The washing machine has finished, so please empty it.",
    "Is the window in the bedroom still open?",
    "I could not find a device with that name in the living room.",
    "Someone is at the front door. Would you like to see the camera?",
    "The battery in the smoke alarm is running low and should be replaced soon.",
    "I added milk, bread and apples to your shopping list.",
    "Your timer has finished, and the oven is now turned off.",
]


async def hear(uri: str, voice: str | None, sentence: str) -> tuple[bytes, int]:
    """Streams word by word, as an assistant would. Returns 16-bit mono audio and its rate."""
    async with AsyncClient.from_uri(uri) as client:
        await client.write_event(SynthesizeStart(SynthesizeVoice(voice)).event())
        for word in re.findall(r"\s*\S+", sentence):
            await client.write_event(SynthesizeChunk(word).event())
        await client.write_event(SynthesizeStop().event())
        chunks = []
        while (event := await client.read_event()) is None or event.type != "synthesize-stopped":
            if event is None or event.type == "error":
                raise RuntimeError(event.data["text"] if event else "the server hung up")
            if event.type == "audio-chunk":
                chunks.append(AudioChunk.from_event(event))
    return b"".join(chunk.audio for chunk in chunks), chunks[0].rate


def transcribe(model_name: str, takes: list[Samples]) -> list[str]:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    processor = transformers.WhisperProcessor.from_pretrained(model_name)
    model = transformers.WhisperForConditionalGeneration.from_pretrained(model_name)
    features = processor(takes, sampling_rate=WHISPER_RATE, return_tensors="pt").input_features
    tokens = model.generate(features, language="en", task="transcribe", max_new_tokens=64)
    return list(processor.batch_decode(tokens, skip_special_tokens=True))


def words(text: str) -> str:
    return " ".join(re.findall(r"[\w']+", text.lower()))


def record(options: argparse.Namespace, server_flags: list[str]) -> list[tuple[bytes, int]]:
    with ExitStack() as stack:
        if not (uri := options.server):
            server = stack.enter_context(ServerProcess(server_flags))
            print("Starting a server; a first start downloads its files.", file=sys.stderr)
            server.wait_until_ready()
            print(server.health()[1]["message"])
            uri = server.uri
        return [asyncio.run(hear(uri, options.voice, sentence)) for sentence in SENTENCES]


def main() -> int:
    parser = argparse.ArgumentParser("script/check-speech", description=__doc__, allow_abbrev=False)
    parser.add_argument("--server", metavar="URI", help="a running server: tcp://HOST:PORT")
    parser.add_argument("--voice", help="an English voice (default: the server's)")
    parser.add_argument("--whisper", default="openai/whisper-base", help="default: %(default)s")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="save the takes there")
    options, server_flags = parser.parse_known_args()
    try:
        recordings = record(options, server_flags)
    except (RuntimeError, OSError) as error:
        sys.exit(f"error: {error}")

    takes = []
    for number, (pcm, rate) in enumerate(recordings, 1):
        samples = np.frombuffer(pcm, "<i2").astype(np.float32) / 32768
        takes.append(soxr.resample(samples, rate, WHISPER_RATE))
        if options.keep:
            options.keep.mkdir(parents=True, exist_ok=True)
            with wave.open(str(options.keep / f"{number:02}.wav"), "wb") as out:
                out.setparams((1, 2, rate, 0, "NONE", ""))
                out.writeframes(pcm)

    heard = transcribe(options.whisper, takes)
    for sentence, transcript in zip(SENTENCES, heard, strict=True):
        print(
            f"ok    {sentence}"
            if words(sentence) == words(transcript)
            else f"said  {sentence}\nheard {transcript.strip()}"
        )
    errors = jiwer.wer(list(map(words, SENTENCES)), list(map(words, heard)))
    print(f"{errors:.1%} word errors; the limit is {MAX_WORD_ERRORS:.0%}")
    return 0 if errors < MAX_WORD_ERRORS else 1


if __name__ == "__main__":
    sys.exit(main())
