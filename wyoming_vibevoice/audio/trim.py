"""Drops the silence before and after one part."""

import numpy as np
from numpy.typing import NDArray

from wyoming_vibevoice.audio import Samples
from wyoming_vibevoice.audio.arrays import EMPTY, hold_back

_AUDIBLE_RMS = 0.002  # 9 dB over the model's room noise, and 28 dB under levelled speech
_WINDOW_S = 0.01
_BEFORE_S = 0.05
_AFTER_S = 0.06
_MAX_HELD_S = 2.0
_SCALE = 32768


class Trimmer:
    """A pause cannot be told from the end until sound follows, so the end of a pause is held."""

    def __init__(self, rate: int) -> None:
        self._window = round(_WINDOW_S * rate)
        self._before = round(_BEFORE_S * rate)
        self._after = round(_AFTER_S * rate)
        self._max_held = round(_MAX_HELD_S * rate)
        self._energies = np.zeros(self._window, np.int64)
        self._held = EMPTY
        self._started = False
        self.quiet_start = 0  # how many samples at each end of the output so far are quiet
        self.quiet_end = 0

    def push(self, samples: Samples) -> Samples:
        audible = self._audible(samples) + len(self._held)
        joined = np.concatenate([self._held, samples])
        if not len(audible) and not self._started:
            _, self._held = hold_back(joined, self._before)
            return EMPTY
        start = 0
        if not self._started:
            self._started, start = True, max(0, int(audible[0]) - self._before)
            self.quiet_start = max(0, int(audible[0]) - start - self._window)
        quiet = len(joined) - 1 - int(audible[-1]) if len(audible) else len(joined) + self.quiet_end
        held = min(max(0, quiet - self._after), self._max_held)
        self.quiet_end = quiet - held
        ready, self._held = hold_back(joined[start:], held)
        return ready

    def _audible(self, samples: Samples) -> NDArray[np.intp]:
        # Sums of integers do not depend on where the input was cut.
        energies = np.concatenate([self._energies, np.square((samples * _SCALE).astype(np.int64))])
        self._energies = energies[-self._window :].copy()
        sums = np.cumsum(energies)
        least = round(self._window * (_AUDIBLE_RMS * _SCALE) ** 2)
        return np.flatnonzero(sums[self._window :] - sums[: -self._window] >= least)


class NoTrimmer:
    quiet_start = quiet_end = 0

    def push(self, samples: Samples) -> Samples:
        return samples
