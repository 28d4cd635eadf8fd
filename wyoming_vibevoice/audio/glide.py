"""Applies a gain that is chosen once a block, without steps and without holding audio back."""

import numpy as np

from wyoming_vibevoice.audio import Samples


class Glide:
    """The gain chosen at the end of one block is reached at the end of the next."""

    def __init__(self, block: int, gain: float) -> None:
        self._ramp = np.arange(block, dtype=np.float32) / block
        self._gains = [gain, gain]  # at each end of the current block
        self._position = 0

    def apply(self, samples: Samples, chosen: list[float]) -> Samples:
        """`chosen` has a gain for each block that these samples complete."""
        gains = self._gains + chosen
        ends = np.array(gains, np.float32)[:, None]
        curve: Samples = (ends[:-1] + (ends[1:] - ends[:-1]) * self._ramp).ravel()
        start, end = self._position, self._position + len(samples)
        self._gains, self._position = gains[-2:], end % len(self._ramp)
        return samples * curve[start:end]
