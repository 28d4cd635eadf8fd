"""How fast an engine really is here, alone and under load.

A *factor* is the time that it takes for each second of audio, once it has begun to speak.
"""

import asyncio
import math
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import dataclass

from wyoming_vibevoice.audio import SAMPLE_RATE
from wyoming_vibevoice.engines import Boundary, Output

STRAINED = 0.95  # from here on, a listener may run dry
TOO_SLOW = 1.7  # an ordinary sentence would be held for longer than a speaker waits
FAST_ENOUGH_AGAIN = 1.45
MEMORY_S = 5.0  # of audio; older measurements fade
LOAD_EXPIRES_S = 120.0  # what was measured under load is then tried again
_EVIDENCE_S = 0.25  # of audio, before a factor counts
_LOAD_EVIDENCE_S = 2.0

_BUSY_ALONE = 0.25  # a GPU is far below this, and further replies cost it next to nothing

_TRIAL_AUDIO_S = 1.5
_TRIAL_S = 2.0
_TRIAL_LIMIT_S = 10.0
_CLEARLY_FAST = 0.8


@dataclass
class _Tally:
    spent_s: float = 0.0
    audio_s: float = 0.0
    at: float = 0.0


class RtfEstimator:
    def __init__(self) -> None:
        self._tallies: dict[int, _Tally] = {}  # by the replies spoken at once

    def record(self, replies: int, spent_s: float, audio_s: float, now: float) -> None:
        tally = self._tallies.get(replies)
        if not tally or self._expired(replies, now):
            tally = self._tallies[replies] = _Tally()
        kept = math.exp(-audio_s / MEMORY_S)
        tally.spent_s = kept * tally.spent_s + spent_s
        tally.audio_s = kept * tally.audio_s + audio_s
        tally.at = now

    def factor(self, replies: int, now: float) -> float:
        """The worst that was measured with up to that many at once; 0 if nothing is known."""
        return max((f for count, f in self._factors(now).items() if count <= replies), default=0.0)

    def capacity(self, speed: float, now: float) -> float:
        """The replies it can keep in real time, by its pace alone and where it has failed."""
        factors = {replies: factor * speed for replies, factor in self._factors(now).items()}
        limits = [replies / factor for replies, factor in factors.items() if factor > 1]
        if (alone := factors.get(1, 0.0)) > _BUSY_ALONE:
            # On a CPU, each further reply costs about half of what the first does.
            limits.append(2 / alone - 1)
        return max(1, math.floor(min(limits))) if limits else math.inf

    async def time_alone(self, outputs: AsyncGenerator[Output]) -> None:
        """Listen for just long enough to know the factor, which replaces the last."""
        first_at, spent_s, audio_s = None, 0.0, 0.0
        with suppress(TimeoutError):
            async with asyncio.timeout(_TRIAL_LIMIT_S), aclosing(outputs):
                async for output in outputs:
                    if isinstance(output, Boundary):
                        break
                    if first_at is None:
                        first_at = time.monotonic()
                        continue
                    spent_s = time.monotonic() - first_at
                    audio_s += len(output) / SAMPLE_RATE
                    sure = spent_s < _CLEARLY_FAST * audio_s or spent_s > _TRIAL_S
                    if audio_s >= (_EVIDENCE_S if sure else _TRIAL_AUDIO_S):
                        break
        self._tallies[1] = _Tally(spent_s, audio_s)

    def _factors(self, now: float) -> dict[int, float]:
        return {
            replies: tally.spent_s / tally.audio_s
            for replies, tally in self._tallies.items()
            if tally.audio_s >= (_EVIDENCE_S if replies == 1 else _LOAD_EVIDENCE_S)
            if not self._expired(replies, now)
        }

    def _expired(self, replies: int, now: float) -> bool:
        return replies > 1 and now - self._tallies[replies].at > LOAD_EXPIRES_S
