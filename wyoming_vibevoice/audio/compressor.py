"""Narrows the range between loud and soft syllables, and leaves the loudness where it was."""

import math

import numpy as np

from wyoming_vibevoice.audio import Samples
from wyoming_vibevoice.audio.arrays import EMPTY, whole_blocks
from wyoming_vibevoice.audio.glide import Glide

_BLOCK_S = 0.005
_THRESHOLD = 10 ** (-32 / 10)  # a power, 6 dB under levelled speech
_RATIO = 3
_ATTACK_S = 0.008
_RELEASE_S = 0.08
_MEMORY_S = 1.0  # of sound; the make-up gain follows phrases, not syllables
_USUAL_LOSS = 10 ** (-6 / 10)
_USUAL_ENERGY = 0.5 / _BLOCK_S * 4 * _THRESHOLD  # that guess counts as half a second of speech


class Compressor:
    def __init__(self, rate: int) -> None:
        self._block = round(_BLOCK_S * rate)
        self._glide = Glide(self._block, _USUAL_LOSS**-0.5)
        self._rest = EMPTY
        self._level = 0.0
        self._squeeze = 1.0  # a ratio of powers
        self._energy_in, self._energy_out = _USUAL_ENERGY, _USUAL_ENERGY * _USUAL_LOSS

    def push(self, samples: Samples) -> Samples:
        blocks, self._rest = whole_blocks(np.concatenate([self._rest, samples]), self._block)
        powers = np.square(blocks, dtype=np.float64).mean(axis=1).tolist()
        return self._glide.apply(samples, [self._gain_after(power) for power in powers])

    def _gain_after(self, power: float) -> float:
        if power > _THRESHOLD / 10:  # pauses say nothing about the make-up gain
            kept = 1 - _BLOCK_S / _MEMORY_S
            self._energy_in = self._energy_in * kept + power
            self._energy_out = self._energy_out * kept + power * self._squeeze
        time_s = _ATTACK_S if power > self._level else _RELEASE_S
        self._level += (power - self._level) * _BLOCK_S / time_s
        self._squeeze = math.pow(max(1.0, self._level / _THRESHOLD), 1 / _RATIO - 1)
        return math.sqrt(self._squeeze * self._energy_in / self._energy_out)
