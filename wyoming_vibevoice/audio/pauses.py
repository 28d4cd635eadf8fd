"""Finds the pauses in speech as it arrives."""

from bisect import bisect_right

import numpy as np

from wyoming_vibevoice.audio import SAMPLE_RATE, Samples
from wyoming_vibevoice.audio.arrays import EMPTY, whole_blocks

_WINDOW = SAMPLE_RATE // 100
_WINDOW_S = _WINDOW / SAMPLE_RATE
_LEAST_WINDOWS = 4
_QUIET = 1e-3  # of the loudest window's energy
_LEAST_ENERGY = _WINDOW * 0.002**2  # as for trimming
_MAX_UNMEASURED = 4 * SAMPLE_RATE  # most sentences end sooner, and nobody has asked by then


class Pauses:
    """`push` costs little. All that it tells is as of the last `update`.

    Times are in seconds of *sound*, which stand still during a pause.
    """

    def __init__(self) -> None:
        self.samples = 0  # pushed
        self.found: list[tuple[float, float]] = []  # the time and length of each that has ended
        self._unmeasured, self._measured = [EMPTY], 0
        self._unread: list[Samples] = []  # the energies of windows
        self._loudest = 0.0
        self._sound = self._quiet = self._paused = 0  # windows: so far, in a row, and in pauses
        self._onsets, self._paused_by = [0], [0]  # where sound goes on after each pause

    @property
    def sound_s(self) -> float:
        return self._sound * _WINDOW_S

    @property
    def quiet_s(self) -> float:
        """Since the last sound."""
        return self._quiet * _WINDOW_S

    def push(self, samples: Samples) -> None:
        self.samples += len(samples)
        self._unmeasured.append(samples)
        if self.samples - self._measured > _MAX_UNMEASURED:
            self._measure()

    def _measure(self) -> None:
        windows, rest = whole_blocks(np.concatenate(self._unmeasured), _WINDOW)
        self._unmeasured, self._measured = [rest], self.samples
        self._unread.append(np.vecdot(windows, windows))

    def update(self) -> None:
        self._measure()
        energies, self._unread = np.concatenate(self._unread).tolist(), []
        for energy in energies:
            self._loudest = max(self._loudest, energy)
            if energy < max(_LEAST_ENERGY, _QUIET * self._loudest):
                self._quiet += 1
                continue
            if self._quiet >= _LEAST_WINDOWS or not self._sound:
                self._paused += self._quiet
                self._onsets.append(self._sound)
                self._paused_by.append(self._paused)
                if self._sound:
                    self.found.append((self.sound_s, self.quiet_s))
            else:
                self._sound += self._quiet
            self._sound, self._quiet = self._sound + 1, 0

    def sample_at(self, sound_s: float) -> int:
        """If a pause comes at that time, the sample after it."""
        window = round(sound_s / _WINDOW_S)
        return _WINDOW * (window + self._paused_by[bisect_right(self._onsets, window) - 1])
