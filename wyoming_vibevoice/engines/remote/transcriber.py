"""Asks a Wyoming speech-to-text server what it hears in a take."""

import asyncio

import soxr
from wyoming.asr import Transcribe
from wyoming.audio import AudioChunk, AudioStart, AudioStop

from wyoming_vibevoice.audio import SAMPLE_BYTES, SAMPLE_RATE, Samples, to_pcm
from wyoming_vibevoice.engines.remote.faults import Fault, blaming, one_line
from wyoming_vibevoice.engines.remote.link import Link, connect
from wyoming_vibevoice.files.voices import base_language

RATE = 16_000
CHUNK_SAMPLES = 4000
ANSWER_S = 60.0  # Whisper on a small board, perhaps behind someone's command
MAX_TRANSCRIPT_CHARS = 10_000
_FORMAT = (RATE, SAMPLE_BYTES, 1)


async def transcribe(uri: str, samples: Samples, language: str, answer_s: float = ANSWER_S) -> str:
    """One printable line, which is empty if no words were heard."""
    with blaming("The speech-to-text server"):
        try:
            async with asyncio.timeout(answer_s), connect(uri) as link:
                link.send_meanwhile(_send(link, samples, language))
                while (event := await link.receive()).type != "transcript":
                    pass
        except TimeoutError:
            raise Fault(f"it sent no transcript within {answer_s:g} s") from None
        if not isinstance(text := event.data.get("text"), str):
            raise Fault("its transcript has no text")
    return one_line(text, MAX_TRANSCRIPT_CHARS)


async def _send(link: Link, samples: Samples, language: str) -> None:
    audio = await asyncio.to_thread(soxr.resample, samples, SAMPLE_RATE, RATE)
    # Whisper knows no regions.
    await link.send(Transcribe(language=base_language(language) or None), AudioStart(*_FORMAT))
    for start in range(0, len(audio), CHUNK_SAMPLES):
        await link.send(AudioChunk(*_FORMAT, audio=to_pcm(audio[start : start + CHUNK_SAMPLES])))
    await link.send(AudioStop())
