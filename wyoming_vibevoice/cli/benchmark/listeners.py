"""Wyoming clients that time what they hear."""

import asyncio
import itertools
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass

import numpy as np
from wyoming.audio import AudioChunk
from wyoming.client import AsyncClient
from wyoming.tts import Synthesize, SynthesizeVoice

from wyoming_vibevoice.audio import SAMPLE_RATE
from wyoming_vibevoice.audio.playback import Playback
from wyoming_vibevoice.errors import SpeechError, explain

TEXT = "Good morning. The front door is locked and the kitchen lights are off."
SILENCE_S = 120.0


@dataclass(frozen=True)
class Timing:
    first_audio_p50_ms: float
    first_audio_p95_ms: float
    real_time_factor: float  # the median reply's time over its audio
    stalled_ms: float  # the longest that one listener had nothing to play, after its first audio
    jitter_ms: float  # the standard deviation of the time between chunks


async def time_replies(uri: str, voice: str | None, streams: int, rounds: int) -> Timing:
    replies = []
    for _ in range(rounds):
        replies += await asyncio.gather(*(_listen(uri, voice) for _ in range(streams)))
    first_ms = [1000 * reply[0][0] for reply in replies]
    factors = [reply[-1][0] / sum(audio_s for _, audio_s in reply) for reply in replies]
    gaps = [b[0] - a[0] for reply in replies for a, b in itertools.pairwise(reply)]
    return Timing(
        first_audio_p50_ms=float(np.percentile(first_ms, 50)),
        first_audio_p95_ms=float(np.percentile(first_ms, 95)),
        real_time_factor=float(np.median(factors)),
        stalled_ms=1000 * max(map(_stalled_s, replies)),
        jitter_ms=1000 * float(np.std(gaps or [0])),
    )


async def factor_by_minute(uri: str, voice: str | None, minutes: int) -> AsyncGenerator[float]:
    """The real-time factor of each minute of one long reply."""
    heard_s, minute_began = 0.0, 0.0
    async with aclosing(_chunks(uri, voice, f"{TEXT} " * 40 * minutes)) as chunks:
        async for at, audio_s in chunks:
            if (heard_s := heard_s + audio_s) >= 60:
                yield (at - minute_began) / heard_s
                heard_s, minute_began, minutes = 0.0, at, minutes - 1
                if not minutes:
                    return


async def _listen(uri: str, voice: str | None) -> list[tuple[float, float]]:
    if not (chunks := [chunk async for chunk in _chunks(uri, voice, TEXT)]):
        raise SpeechError(f"{uri} sent no audio")
    return chunks


async def _chunks(uri: str, voice: str | None, text: str) -> AsyncGenerator[tuple[float, float]]:
    """When each arrived and how long it lasts, in seconds."""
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
                    yield time.perf_counter() - started, AudioChunk.from_event(event).seconds
    except (OSError, ValueError) as error:
        raise SpeechError(f"cannot measure {uri}: {explain(error)}") from error


def _stalled_s(reply: list[tuple[float, float]]) -> float:
    playback = Playback()
    for at, audio_s in reply:
        playback.add(round(audio_s * SAMPLE_RATE), at)
    return playback.stalled_s
