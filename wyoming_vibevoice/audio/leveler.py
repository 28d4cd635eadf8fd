"""Brings one voice to a common loudness as it speaks, without looking ahead."""

import math
from collections import deque

from wyoming_vibevoice.audio import SAMPLE_RATE, Samples
from wyoming_vibevoice.audio.arrays import bounded
from wyoming_vibevoice.audio.glide import Glide
from wyoming_vibevoice.audio.loudness import BLOCK, RELATIVE_GATE, WINDOW_BLOCKS, Meter, to_power

# Low enough that peaks fit in 16 bits with no limiter, and close to what the engines make.
REFERENCE_LUFS = -26.0

_BLOCK_S = BLOCK / SAMPLE_RATE
_WINDOW_S = WINDOW_BLOCKS * _BLOCK_S
_REFERENCE = to_power(REFERENCE_LUFS)
_SPEECH_PEAK = 0.03  # room noise stays under this
_MIN_GAIN, _MAX_GAIN = math.pow(10, -24 / 20), math.pow(10, 24 / 20)
_MEMORY_S = 12.0  # of speech
_EXPECTATION_S = 2.0  # an expected loudness counts as this much speech
# 40 dB a second: slow enough that a soft onset is over before it is lifted far.
_MAX_RISE = math.pow(10, 40 * _BLOCK_S / 20)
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

    @property
    def measured_lufs(self) -> float | None:
        """The loudness of the input so far."""
        return self._meter.lufs

    def push(self, samples: Samples) -> Samples:
        samples = bounded(samples)
        return self._glide.apply(samples, list(map(self._control.hear, *self._meter.push(samples))))


class _GainControl:
    """Chooses the gain from the mean power of the speech so far, leaving out pauses."""

    def __init__(self, expected_lufs: float | None) -> None:
        self._power = _REFERENCE if expected_lufs is None else to_power(expected_lufs)
        self._heard_s = 0.0
        self._known_s = 0.0 if expected_lufs is None else _EXPECTATION_S
        self._max_repay = _MAX_REPAY if expected_lufs is None else _MAX_KNOWN_REPAY
        self.gain = _gain_for(_REFERENCE / self._power)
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
        heard_s = self._heard_s = min(self._heard_s + _BLOCK_S, _MEMORY_S)
        self._power += (power - self._power) * _BLOCK_S / (self._known_s + heard_s)
        wanted = _REFERENCE / max(self._power, 1e-12)
        # The first guesses are wrong, so the rest of the first sentence makes up for them.
        if (unsure := 2 - heard_s / _SETTLE_S) > 0:
            # A loudness meter gives less weight to the start, which few of its windows cover.
            weight = min(1.0, _START_WEIGHT + heard_s / _WINDOW_S)
            output = min(power * self.gain * self.gain / _REFERENCE, _LOUDEST_COUNTED)
            self._owed_s += weight * (1 - output) * _BLOCK_S
            wanted *= self._max_repay ** (min(1.0, unsure) * math.tanh(self._owed_s / _REPAY_S))
        self.gain = min(_gain_for(wanted), self.gain * _MAX_RISE if may_rise else self.gain)


def _gain_for(power_ratio: float) -> float:
    gain = math.sqrt(power_ratio)
    return _MAX_GAIN if gain > _MAX_GAIN else _MIN_GAIN if gain < _MIN_GAIN else gain
