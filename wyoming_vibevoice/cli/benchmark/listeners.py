"""Wyoming clients that time what they hear."""

import asyncio
import itertools
import math
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from wyoming.audio import AudioChunk, AudioChunkConverter
from wyoming.client import AsyncClient
from wyoming.tts import Synthesize, SynthesizeVoice

from wyoming_vibevoice.audio import SAMPLE_BYTES, SAMPLE_RATE
from wyoming_vibevoice.audio.playback import Playback
from wyoming_vibevoice.audio.trim import SPEECH_PEAK
from wyoming_vibevoice.errors import SpeechError, explain

TEXT = "Good morning. The front door is locked and the kitchen lights are off."
SILENCE_S = 120.0


@dataclass(frozen=True)
class Timing:
    first_chunk_p50_ms: float  # which may be silence
    first_sound_p50_ms: float  # until a speaker that plays at once is audible
    first_sound_p95_ms: float
    real_time_factor: float  # the median reply's time over its audio
    stalled_ms: float  # the longest that one listener had nothing to play, after its first sound
    jitter_ms: float  # the standard deviation of the time between chunks


class Chunk(NamedTuple):
    at_s: float  # since the request
    seconds: float
    silent_s: float  # before its first sound; infinite if it has none


async def time_replies(uri: str, voice: str | None, text: str, streams: int, rounds: int) -> Timing:
    replies = []
    for _ in range(rounds):
        replies += await asyncio.gather(*(_listen(uri, voice, text) for _ in range(streams)))
    sound_s, stalled_s = zip(*map(_played, replies), strict=True)
    factors = [reply[-1].at_s / sum(chunk.seconds for chunk in reply) for reply in replies]
    gaps = [b.at_s - a.at_s for reply in replies for a, b in itertools.pairwise(reply)]
    return Timing(
        first_chunk_p50_ms=1000 * float(np.median([reply[0].at_s for reply in replies])),
        first_sound_p50_ms=1000 * float(np.median(sound_s)),
        first_sound_p95_ms=1000 * float(np.percentile(sound_s, 95)),
        real_time_factor=float(np.median(factors)),
        stalled_ms=1000 * max(stalled_s),
        jitter_ms=1000 * float(np.std(gaps or [0])),
    )


async def factor_by_minute(uri: str, voice: str | None, minutes: int) -> AsyncGenerator[float]:
    """The real-time factor of each minute of one long reply."""
    heard_s, minute_began = 0.0, 0.0
    async with aclosing(_chunks(uri, voice, f"{TEXT} " * 40 * minutes)) as chunks:
        async for at, audio_s, _ in chunks:
            if (heard_s := heard_s + audio_s) >= 60:
                yield (at - minute_began) / heard_s
                heard_s, minute_began, minutes = 0.0, at, minutes - 1
                if not minutes:
                    return


async def _listen(uri: str, voice: str | None, text: str) -> list[Chunk]:
    chunks = [chunk async for chunk in _chunks(uri, voice, text)]
    if all(chunk.silent_s == math.inf for chunk in chunks):
        raise SpeechError(f"{uri} sent nothing audible")
    return chunks


async def _chunks(uri: str, voice: str | None, text: str) -> AsyncGenerator[Chunk]:
    started = time.perf_counter()
    try:
        async with AsyncClient.from_uri(uri) as client:
            request = Synthesize(text, SynthesizeVoice(voice) if voice else None).event()
            request.data["context"] = {"fresh": True}  # no stored or shared audio
            await client.write_event(request)
            while True:
                event = await asyncio.wait_for(client.read_event(), SILENCE_S)
                if event is None or event.type == "error":
                    raise SpeechError(f"{uri}: {event.data.get('text') if event else 'it hung up'}")
                if event.type == "audio-stop":
                    return
                if event.type == "audio-chunk" and event.payload:
                    at_s, chunk = time.perf_counter() - started, AudioChunk.from_event(event)
                    yield Chunk(at_s, chunk.seconds, _silent_s(chunk))
    except (OSError, ValueError) as error:
        raise SpeechError(f"cannot measure {uri}: {explain(error)}") from error


def _silent_s(chunk: AudioChunk) -> float:
    pcm = AudioChunkConverter(width=SAMPLE_BYTES).convert(chunk).audio
    loud = np.abs(np.frombuffer(pcm, "<i2") / 32768) >= SPEECH_PEAK
    return int(loud.argmax()) / chunk.channels / chunk.rate if loud.any() else math.inf


def _played(reply: list[Chunk]) -> tuple[float, float]:
    """When its first sound plays, and for how long it stalls after that."""
    playback, sound_s = Playback(), math.inf
    for at_s, seconds, silent_s in reply:
        playback.add(round(seconds * SAMPLE_RATE), at_s)
        if sound_s == math.inf:
            sound_s, playback.stalled_s = playback.dry_at - seconds + silent_s, 0.0
    return sound_s, playback.stalled_s
