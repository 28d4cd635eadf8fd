"""Turns peaks down just before they arrive, so that no sample reaches full scale."""

import math

import numpy as np
from numpy.typing import NDArray

from wyoming_vibevoice.audio import Samples
from wyoming_vibevoice.audio.arrays import EMPTY, hold_back

CEILING = 0.89  # -1 dBFS, which leaves room for a lossy codec's overshoot
_AHEAD_S = 0.003
_RELEASE_DB_PER_S = 100
_NONE = np.zeros(0, np.int64)


class Limiter:
    """Reductions are whole numbers of one sample's release, so sums over them are exact."""

    def __init__(self, rate: int) -> None:
        self._ahead = round(_AHEAD_S * rate)
        self._step_db = _RELEASE_DB_PER_S / rate
        self._held = EMPTY
        self._reductions = _NONE  # at each held sample, unless all are 0

    def push(self, samples: Samples) -> Samples:
        if not len(samples):
            return EMPTY
        ready, self._held = hold_back(np.concatenate([self._held, samples]), self._ahead)
        levels = np.abs(samples)
        if not len(self._reductions) and levels[levels.argmax()] <= CEILING:
            return ready
        reductions = np.zeros(len(ready) + len(self._held), np.int64)
        reductions[: len(self._reductions)] = self._reductions
        reductions[-len(samples) :] = self._envelope(levels)
        held = reductions[len(ready) :]
        self._reductions = held.copy() if held.any() else _NONE
        if not len(ready):
            return ready
        sums = reductions.cumsum() - reductions
        exponents = (sums[self._ahead :] - sums[: -self._ahead]).astype(np.float32)
        gains: Samples = np.exp(exponents * (-self._step_db / 20 * math.log(10) / self._ahead))
        return ready * gains

    def flush(self) -> Samples:
        ready = self.push(np.zeros(self._ahead, np.float32)) if len(self._held) else EMPTY
        self._held, self._reductions = EMPTY, _NONE
        return ready

    def _envelope(self, levels: Samples) -> NDArray[np.int64]:
        over = (levels > CEILING).nonzero()[0]
        over_db = 20 * np.log10(levels[over].astype(np.float64) / CEILING)
        steps = np.arange(1, len(levels) + 1)
        needed = steps.copy()
        # With a window's release added, the mean over the window is still enough.
        needed[over] += np.ceil(over_db / self._step_db).astype(np.int64) + self._ahead
        if len(self._reductions):
            needed[0] = max(needed[0], self._reductions[-1])
        return np.asarray(np.maximum.accumulate(needed) - steps)
