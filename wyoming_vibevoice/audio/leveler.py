"""Brings one voice to a common loudness as it speaks, without looking ahead."""

import math
from collections import deque

import numpy as np

from wyoming_vibevoice.audio import SAMPLE_RATE, Samples
from wyoming_vibevoice.audio.arrays import EMPTY, bounded, joined, whole_blocks
from wyoming_vibevoice.audio.glide import Glide
from wyoming_vibevoice.audio.loudness import BLOCK, RELATIVE_GATE, WINDOW_BLOCKS, Meter, to_power

# Low enough that peaks fit in 16 bits with no limiter, and close to what the engines make.
REFERENCE_LUFS = -26.0

_BLOCK_S = BLOCK / SAMPLE_RATE
_WINDOW_S = WINDOW_BLOCKS * _BLOCK_S
_REFERENCE = to_power(REFERENCE_LUFS)
_SPEECH_PEAK = 0.03  # room noise stays under this
_MAX_GAIN_DB = 24.0
_MEMORY_S = 12.0  # of speech
_EXPECTATION_S = 2.0  # an expected loudness counts as this much speech
_RISE_DB_PER_S = 40.0  # slow enough that a soft onset is over before it is lifted far
_REPAY_S = 0.2
_MAX_REPAY = 3.0  # a ratio of powers
_MAX_KNOWN_REPAY = 1.8  # with an expected loudness, there is less to make up for
_START_WEIGHT = 0.4
_LOUDEST_COUNTED = 12.0  # times the reference; the limiter takes away what is louder
_SETTLE_S = 4.0  # repaying fades out between this much speech and twice as much


class Leveler:
    """Levels to `REFERENCE_LUFS`. `expected_lufs` is what this voice measured before, if known."""

    def __init__(self, expected_lufs: float | None) -> None:
        self._meter = Meter()
        self._control = _GainControl(expected_lufs)
        self._glide = Glide(BLOCK, self._control.gain)
        self._rest = EMPTY

    @property
    def measured_lufs(self) -> float | None:
        """The loudness of the input so far."""
        return self._meter.lufs

    def push(self, samples: Samples) -> Samples:
        samples = bounded(samples)
        blocks, self._rest = whole_blocks(joined(self._rest, samples), BLOCK)
        powers, peaks = self._meter.push(samples), np.abs(blocks).max(axis=1).tolist()
        return self._glide.apply(samples, list(map(self._control.hear, powers, peaks)))


class _GainControl:
    """Chooses the gain from the mean power of the speech so far, leaving out pauses."""

    def __init__(self, expected_lufs: float | None) -> None:
        self._power = _REFERENCE if expected_lufs is None else to_power(expected_lufs)
        self._heard_s = 0.0
        self._known_s = 0.0 if expected_lufs is None else _EXPECTATION_S
        self._max_repay = _MAX_REPAY if expected_lufs is None else _MAX_KNOWN_REPAY
        self._gain_db = _gain_db(_REFERENCE / self._power)
        self.gain: float = 10 ** (self._gain_db / 20)
        self._window: deque[float] = deque(maxlen=WINDOW_BLOCKS)
        self._since_speech = WINDOW_BLOCKS
        self._owed_s = 0.0  # energy the output is short of, in seconds at the reference

    def hear(self, power: float, peak: float) -> float:
        self._window.append(power)
        speech = peak >= _SPEECH_PEAK or peak * self.gain >= _SPEECH_PEAK
        self._since_speech = 0 if speech else self._since_speech + 1
        if self._since_speech < WINDOW_BLOCKS and not self._in_pause():
            self._follow(power, may_rise=speech)
        return self.gain

    def _in_pause(self) -> bool:
        # Early on, the window still holds the silence from before the first word.
        early = self._heard_s < _WINDOW_S
        return not early and sum(self._window) / len(self._window) < RELATIVE_GATE * self._power

    def _follow(self, power: float, may_rise: bool) -> None:
        self._heard_s = min(self._heard_s + _BLOCK_S, _MEMORY_S)
        self._power += (power - self._power) * _BLOCK_S / (self._known_s + self._heard_s)
        # The first guesses are wrong, so the rest of the first sentence makes up for them.
        # A loudness meter gives less weight to the start, which few of its windows cover.
        weight = min(1.0, _START_WEIGHT + self._heard_s / _WINDOW_S)
        output = min(power * self.gain**2 / _REFERENCE, _LOUDEST_COUNTED)
        self._owed_s += weight * (1 - output) * _BLOCK_S
        unsure = min(1.0, max(0.0, 2 - self._heard_s / _SETTLE_S))
        repay = self._max_repay ** (unsure * math.tanh(self._owed_s / _REPAY_S))
        change = _gain_db(repay * _REFERENCE / max(self._power, 1e-12)) - self._gain_db
        self._gain_db += min(change, _RISE_DB_PER_S * _BLOCK_S if may_rise else 0)
        self.gain = 10 ** (self._gain_db / 20)


def _gain_db(power_ratio: float) -> float:
    return min(max(10 * math.log10(power_ratio), -_MAX_GAIN_DB), _MAX_GAIN_DB)
