"""Drops the silence before and after one part."""

import numpy as np
from numpy.typing import NDArray

from wyoming_vibevoice.audio import Samples
from wyoming_vibevoice.audio.arrays import EMPTY, hold_back, joined

SPEECH_PEAK = 0.03  # the model's pauses, and the click that it starts with, stay under this
_AUDIBLE_RMS = 0.002  # 9 dB over the model's room noise, and 28 dB under levelled speech
_WINDOW_S = 0.01
_BEFORE_S = 0.04  # the listener waits through this
_AFTER_S = 0.1
_CLOSURE_S = 0.15  # the longest silence inside a word
_LASTING_S = 0.2  # a soft sound as long as this may be a quiet voice
_MAX_HELD_S = 2.0
_SCALE = 32768


class Trimmer:
    """A pause cannot be told from the end until sound follows, so the end of a pause is held.

    A soft sound before the first word is kept if it leads into that word, or if it lasts.
    """

    def __init__(self, rate: int) -> None:
        self._rate, self._window = rate, round(_WINDOW_S * rate)
        self._least_energy = round(self._window * (_AUDIBLE_RMS * _SCALE) ** 2)
        self._after, self._max_held = round(_AFTER_S * rate), round(_MAX_HELD_S * rate)
        self._recent = EMPTY  # the last window of the input
        self._held = EMPTY
        self._started = False
        self.quiet_start = 0  # how many samples at each end of the output so far are quiet
        self.quiet_end = 0
        self.dropped = 0  # samples, before the output

    def push(self, samples: Samples) -> Samples:
        if not self._started:
            given, samples = len(samples), self._from_onset(samples)
            self.dropped += given - len(samples)
            if not len(samples):
                return EMPTY
        quiet = self._quiet_at_end(samples)
        held = min(max(0, quiet - self._after), self._max_held)
        self.quiet_end = quiet - held
        ready, self._held = hold_back(joined(self._held, samples), held)
        return ready

    def _from_onset(self, samples: Samples) -> Samples:
        before, closure, lasting = (
            round(seconds * self._rate) for seconds in (_BEFORE_S, _CLOSURE_S, _LASTING_S)
        )
        samples = joined(self._held, samples)
        audible = self._audible(samples)
        after_silence = np.diff(audible, prepend=-closure) >= closure
        onsets = np.maximum.accumulate(audible * after_silence)
        sure = (np.abs(samples[audible]) >= SPEECH_PEAK) | (audible - onsets >= lasting)
        if not sure.any():
            _, self._held = hold_back(samples, before + closure + lasting)
            return EMPTY
        onset = int(onsets[sure.argmax()])
        start = max(0, onset - before)
        self._started, self._held = True, EMPTY
        self.quiet_start = max(0, onset - start - self._window)
        return samples[start:]

    def _quiet_at_end(self, samples: Samples) -> int:
        earlier, window = self._recent, self._window
        self._recent = np.concatenate([earlier, samples[-window:]])[-window:]
        scaled = (self._recent * _SCALE).astype(np.int64)
        if scaled @ scaled >= self._least_energy:  # as for most frames
            return 0
        audible = self._audible(joined(earlier, samples))
        if len(audible) and (last := int(audible[-1]) - len(earlier)) >= 0:
            return len(samples) - 1 - last
        return self.quiet_end + len(self._held) + len(samples)

    def _audible(self, samples: Samples) -> NDArray[np.intp]:
        """The ends of the windows that are."""
        # Sums of integers do not depend on where the input was cut.
        sums = np.square((samples * _SCALE).astype(np.int64)).cumsum()
        sums[self._window :] -= sums[: -self._window].copy()
        return (sums >= self._least_energy).nonzero()[0]


class NoTrimmer:
    quiet_start = quiet_end = dropped = 0

    def push(self, samples: Samples) -> Samples:
        return samples
