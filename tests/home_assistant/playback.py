"""A WAV file as it came over HTTP, and how a player that waits for nothing would have fared."""

import asyncio
import time
from itertools import pairwise

import aiohttp

from tests.home_assistant.driver import Sound

HEADER_BYTES = 44
BYTES_PER_S = 2 * 24_000


class Playback:
    def __init__(self):
        self.started = asyncio.Event()
        self._data = b""
        self._arrivals = []  # when each chunk came, and the seconds of audio so far

    async def fetch(self, url):
        async with aiohttp.request("GET", url, raise_for_status=True) as response:
            async for chunk in response.content.iter_any():
                self.add(chunk, time.monotonic())

    def add(self, chunk, at):
        self._data += chunk
        if len(self._data) > HEADER_BYTES:  # a header alone does not start a player
            self._arrivals.append((at, (len(self._data) - HEADER_BYTES) / BYTES_PER_S))
            self.started.set()

    @property
    def sound(self):
        sound = Sound.decode(self._data)
        assert len(self._data) == HEADER_BYTES + len(sound.samples) * BYTES_PER_S // sound.rate
        return sound

    @property
    def started_at(self):
        return self._arrivals[0][0]

    @property
    def smallest_lead_s(self):
        """The least audio left to play when more came. Below zero, the player had run dry."""
        return min(
            received_s - (next_at - self.started_at)
            for (_, received_s), (next_at, _) in pairwise(self._arrivals)
        )
