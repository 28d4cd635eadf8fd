"""A generation's noise. numpy draws it, so a seed means the same on any device and in any batch."""

import numpy as np
from numpy.typing import NDArray

from wyoming_vibevoice.model.network.config import ModelConfig


class Noise:
    def __init__(self, config: ModelConfig, seed: int | np.random.PCG64 | None) -> None:
        self._config = config
        self._bits = seed if isinstance(seed, np.random.PCG64) else np.random.PCG64(seed)
        self._generator = np.random.Generator(self._bits)

    def draw(self, steps: int) -> NDArray[np.float32]:
        """For one frame. Row 0 is the starting x, and row i is the SDE's noise of step i."""
        shape = (steps + 1, self._config.latent_width)
        return self._generator.standard_normal(shape, dtype=np.float32)

    def jumped(self) -> "Noise":
        """Other noise of the same seed, which later draws from this one do not change."""
        return Noise(self._config, self._bits.jumped())
