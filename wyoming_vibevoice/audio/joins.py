"""Fades the ends of parts, and overlaps them when the crossfade is longer than the gap."""

from functools import lru_cache

import numpy as np

from wyoming_vibevoice.audio import Samples
from wyoming_vibevoice.audio.arrays import EMPTY, hold_back

_EDGE_MS = 5  # the shortest fade that does not click


@lru_cache(maxsize=16)
def _rise(length: int) -> Samples:
    """A quarter sine: it and its mirror image have constant power together."""
    return np.sin((np.arange(length) + 0.5) * (np.pi / 2 / max(1, length))).astype(np.float32)


def _faded(samples: Samples, length: int) -> Samples:
    whole, fading = hold_back(samples, length)
    return np.concatenate([whole, fading * _rise(len(fading))[::-1]])


class Joiner:
    """Next to silence, a fade covers only the quiet margin of a part, so words keep their level."""

    def __init__(self, rate: int, crossfade_ms: int, gap_ms: int) -> None:
        self._edge = rate * _EDGE_MS // 1000
        self._crossfade = rate * crossfade_ms // 1000
        overlap = rate * (crossfade_ms - gap_ms) // 1000
        self._overlap = max(overlap, self._edge) if overlap > 0 else 0
        self._held = EMPTY
        self._fade_in = EMPTY  # what is left of it
        self._under = EMPTY  # what is left of the previous part, already faded
        self._fade_out = 0
        self._open = False

    @property
    def holding(self) -> bool:
        return len(self._held) > 0

    def push(self, samples: Samples, quiet_start: int, quiet_end: int) -> Samples:
        if not len(samples):
            return EMPTY
        if not self._open:
            self._open = True
            self._under, self._held = _faded(self._held, len(self._held)), EMPTY
            self._fade_in = _rise(max(len(self._under), self._fade_over(quiet_start)))
        joined = np.concatenate([self._held, samples])
        if len(self._fade_in):
            fade, self._fade_in = self._fade_in[: len(samples)], self._fade_in[len(samples) :]
            joined[len(self._held) :][: len(fade)] *= fade
        self._fade_out = self._fade_over(quiet_end)
        ready, self._held = hold_back(joined, max(self._overlap, self._fade_out))
        if len(self._under):
            under, self._under = self._under[: len(ready)], self._under[len(ready) :]
            ready[: len(under)] += under
        return ready

    def end_part(self) -> Samples:
        """All but what the next part will overlap."""
        if not self._overlap:
            return self.flush()
        self._close()
        ready, self._held = hold_back(self._held, self._overlap)
        return ready

    def flush(self) -> Samples:
        self._close()
        ready, self._held = _faded(self._held, self._fade_out), EMPTY
        return ready

    def _fade_over(self, quiet: int) -> int:
        return max(self._edge, min(self._crossfade, quiet))

    def _close(self) -> None:
        if len(self._under) > len(self._held):  # this part ends first, so it needs its own fade
            self._held = np.pad(
                _faded(self._held, self._edge), (0, len(self._under) - len(self._held))
            )
        self._held[: len(self._under)] += self._under
        self._under, self._open = EMPTY, False
