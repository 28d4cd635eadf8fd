"""Turns peaks down just before they arrive, so that no sample reaches full scale."""

import numpy as np
from numpy.typing import NDArray

from wyoming_vibevoice.audio import Samples
from wyoming_vibevoice.audio.arrays import EMPTY, hold_back

CEILING = 0.89  # -1 dBFS, which leaves room for a lossy codec's overshoot
_AHEAD_S = 0.003
_RELEASE_DB_PER_S = 100


class Limiter:
    """Reductions are whole numbers of one sample's release, so sums over them are exact."""

    def __init__(self, rate: int) -> None:
        self._ahead = round(_AHEAD_S * rate)
        self._step_db = _RELEASE_DB_PER_S / rate
        self._held = EMPTY
        self._reduction = 0  # at the last sample of the input so far
        self._reductions = np.zeros(0, np.int64)  # at each held sample

    def push(self, samples: Samples) -> Samples:
        ready, self._held = hold_back(np.concatenate([self._held, samples]), self._ahead)
        reductions = np.concatenate([self._reductions, self._envelope(samples)])
        self._reductions = reductions[len(ready) :].copy()
        if not len(ready) or not reductions.any():
            return ready
        sums = np.cumsum(np.concatenate([[0], reductions[:-1]]))
        mean = (sums[self._ahead :] - sums[: -self._ahead]) / self._ahead
        gains: Samples = np.power(10, mean * (-self._step_db / 20)).astype(np.float32)
        return ready * gains

    def flush(self) -> Samples:
        ready = self.push(np.zeros(self._ahead, np.float32))
        self._held, self._reduction, self._reductions = EMPTY, 0, self._reductions[:0]
        return ready

    def _envelope(self, samples: Samples) -> NDArray[np.int64]:
        over = np.flatnonzero(np.abs(samples) > CEILING)
        needed = np.zeros(len(samples), np.int64)
        if len(samples) and (self._reduction or len(over)):
            over_db = 20 * np.log10(np.abs(samples[over], dtype=np.float64) / CEILING)
            # With a window's release added, the mean over the window is still enough.
            needed[over] = np.ceil(over_db / self._step_db) + self._ahead
            steps = np.arange(1, len(samples) + 1)
            needed = np.maximum(np.maximum.accumulate(needed + steps), self._reduction) - steps
            self._reduction = int(needed[-1])
        return needed
