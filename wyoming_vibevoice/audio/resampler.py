"""From the program's rate to the listener's."""

import soxr

from wyoming_vibevoice.audio import SAMPLE_RATE, Samples
from wyoming_vibevoice.audio.arrays import EMPTY


class Resampler:
    def __init__(self, rate: int) -> None:
        self._stream = None if rate == SAMPLE_RATE else soxr.ResampleStream(SAMPLE_RATE, rate, 1)

    def push(self, samples: Samples) -> Samples:
        return samples if self._stream is None else self._stream.resample_chunk(samples)

    def flush(self) -> Samples:
        """What it still holds. It is then ready for another part."""
        if self._stream is None:
            return EMPTY
        rest: Samples = self._stream.resample_chunk(EMPTY, last=True)
        self._stream.clear()
        return rest
