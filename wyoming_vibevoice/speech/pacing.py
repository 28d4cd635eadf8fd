"""With an engine slower than real time, holds a sentence back until it can play through."""

import numpy as np

from wyoming_vibevoice.audio import SAMPLE_RATE, Samples
from wyoming_vibevoice.audio.arrays import EMPTY
from wyoming_vibevoice.engines.request import Listener
from wyoming_vibevoice.speech.pool.rtf import TOO_SLOW

MAX_HOLD_S = 4.0  # of silence for the listener; some speakers give up after five
HOPELESS_HOLD_S = 2.0  # when no hold would be long enough
LENGTH_CAUTION = 1.15
SPEED_CAUTION = 1.05
_MARGIN_S = 0.3  # of audio: it comes in frames, and not evenly
_AUDIBLE_PEAK = 0.03


def lead_needed_s(remaining_s: float, factor: float, speed: float) -> float:
    """So that the last of the remaining audio is made before it is due."""
    behind_s = max(0.0, remaining_s) * max(0.0, SPEED_CAUTION * factor - 1 / speed)
    return behind_s + _MARGIN_S * factor


class Pacer:
    """For one sentence. Once it is no longer `holding`, the rest needs no pacing."""

    def __init__(self, listener: Listener, now: float) -> None:
        self.holding = True
        self._listener = listener
        self._held: list[Samples] = []
        self._silent_from = now + listener.lead_s(now)

    def push(self, samples: Samples, length_s: float | None, factor: float, now: float) -> Samples:
        """The sentence's expected length is None while it is still being written."""
        listener = self._listener
        self._held.append(samples)
        if listener.held_s or np.abs(samples).max() >= _AUDIBLE_PEAK:  # else it gets trimmed
            listener.held_s += len(samples) / SAMPLE_RATE
        hopeless = factor * listener.speed > TOO_SLOW
        if now - self._silent_from >= (HOPELESS_HOLD_S if hopeless else MAX_HOLD_S):
            return self.flush()
        if length_s is None or not listener.held_s:
            return EMPTY
        needed_s = lead_needed_s(
            LENGTH_CAUTION * length_s - listener.held_s, factor, listener.speed
        )
        return self.flush() if listener.lead_s(now) >= needed_s else EMPTY

    def flush(self) -> Samples:
        held, self._held = self._held, []
        self.holding, self._listener.held_s = False, 0.0
        return np.concatenate(held) if held else EMPTY
