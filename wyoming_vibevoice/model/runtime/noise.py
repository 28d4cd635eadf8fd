"""A generation's noise. numpy draws it, so a seed means the same on any device and in any batch."""

import numpy as np
from numpy.typing import NDArray

from wyoming_vibevoice.model.network.config import ModelConfig


class Noise:
    def __init__(self, config: ModelConfig, seed: int | None, jumps: int = 0) -> None:
        self._config, self._seed, self._jumps = config, seed, jumps
        bits = np.random.PCG64(seed)
        self._generator = np.random.Generator(bits.jumped(jumps) if jumps else bits)

    def draw(self, steps: int) -> NDArray[np.float32]:
        """For one frame. Row 0 is the starting x, and row i is the SDE's noise of step i."""
        shape = (steps + 1, self._config.latent_width)
        return self._generator.standard_normal(shape, dtype=np.float32)

    def jumped(self) -> "Noise":
        """Other noise of the same seed, whatever has been drawn from this one."""
        return Noise(self._config, self._seed, self._jumps + 1)
