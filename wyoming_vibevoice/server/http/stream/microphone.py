"""A session's microphone: within its limits, and off the event loop."""

import asyncio
import time

from wyoming_vibevoice.audio import SAMPLE_BYTES
from wyoming_vibevoice.audio.barge_in import BargeIn
from wyoming_vibevoice.errors import LimitError

MAX_RATE = 2.0  # times real time
MAX_BURST_S = 5.0


class Microphone:
    def __init__(self, rate: int) -> None:
        """Loads a model, so keep it off the event loop."""
        self.rate = rate
        self._detector = BargeIn(rate)
        self._allowed_s, self._heard_at = MAX_BURST_S, time.monotonic()

    async def hears_speech(self, pcm: bytes) -> bool:
        now, seconds = time.monotonic(), len(pcm) / SAMPLE_BYTES / self.rate
        self._allowed_s = min(MAX_BURST_S, self._allowed_s + MAX_RATE * (now - self._heard_at))
        self._heard_at = now
        if seconds > self._allowed_s:
            raise LimitError(f"microphone audio came faster than {MAX_RATE:g} times real time")
        self._allowed_s -= seconds
        return await asyncio.to_thread(self._detector.push, pcm)
