"""From one sample rate to another."""

import soxr

from wyoming_vibevoice.audio import Samples
from wyoming_vibevoice.audio.arrays import EMPTY


class Resampler:
    def __init__(self, from_rate: int, to_rate: int, quality: str = "HQ") -> None:
        self._stream = None
        if from_rate != to_rate:
            self._stream = soxr.ResampleStream(from_rate, to_rate, 1, quality=quality)

    def push(self, samples: Samples) -> Samples:
        return samples if self._stream is None else self._stream.resample_chunk(samples)

    def flush(self) -> Samples:
        """What it still holds. It is then ready for another part."""
        if self._stream is None:
            return EMPTY
        rest: Samples = self._stream.resample_chunk(EMPTY, last=True)
        self._stream.clear()
        return rest
