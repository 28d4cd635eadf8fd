"""How fast an engine really is here, alone and under load.

A *factor* is the time that it takes for each second of audio.
"""

import math
from typing import NamedTuple

STRAINED = 0.95  # from here on, a listener may run dry
TOO_SLOW = 1.7  # an ordinary sentence would be held for longer than a speaker waits
FAST_ENOUGH_AGAIN = 1.45
MEMORY_S = 5.0  # of audio; older measurements fade
LOAD_EXPIRES_S = 120.0  # what was measured under load is then tried again
_EVIDENCE_S = 0.25  # of audio, before a factor counts
_LOAD_EVIDENCE_S = 2.0
_BUSY_ALONE = 0.25  # a GPU is far below this, and further replies cost it next to nothing
_PLANNED_LOAD = 0.87  # replies that begin together have no lead yet, and a CPU's pace varies


class _Tally(NamedTuple):
    spent_s: float = 0.0
    audio_s: float = 0.0
    expires_at: float = math.inf


class RtfEstimator:
    def __init__(self) -> None:
        self._tallies: dict[int, _Tally] = {}  # by the replies spoken at once

    def record(self, replies: int, spent_s: float, audio_s: float, now: float) -> None:
        step = 1 << max(0, replies.bit_length() - 3)  # so that 1,024 replies take 36 tallies
        replies -= replies % step
        old = self._tallies.get(replies, _Tally())
        kept = math.exp(-audio_s / MEMORY_S) if now <= old.expires_at else 0
        expires_at = now + LOAD_EXPIRES_S if replies > 1 else math.inf
        self._tallies[replies] = _Tally(
            kept * old.spent_s + spent_s, kept * old.audio_s + audio_s, expires_at
        )

    def replace_alone(self, factor: float) -> None:
        self._tallies[1] = _Tally(factor, 1.0)

    def factor(self, replies: int, now: float) -> float:
        """The worst that was measured with up to that many at once; 0 if nothing is known."""
        return max((f for count, f in self._factors(now).items() if count <= replies), default=0.0)

    def capacity(self, speed: float, now: float, *, local: bool = True) -> float:
        """The replies it can keep in real time, by its pace alone and where it has failed."""
        factors = {replies: factor * speed for replies, factor in self._factors(now).items()}
        alone = factors.pop(1, 0.0)
        limits = [replies / factor for replies, factor in factors.items() if factor > 1]
        if local and alone > _BUSY_ALONE:  # a remote's may be the network's delay
            # On a CPU, a further reply costs about half of the first.
            limits.append(2 * _PLANNED_LOAD / alone - 1)
        return max(1, math.floor(min(limits))) if limits else math.inf

    def _factors(self, now: float) -> dict[int, float]:
        return {
            replies: tally.spent_s / tally.audio_s
            for replies, tally in self._tallies.items()
            if tally.audio_s >= (_EVIDENCE_S if replies == 1 else _LOAD_EVIDENCE_S)
            if now <= tally.expires_at
        }
