"""Audio inside the program is mono float32 at one rate, whichever engine made it."""

import numpy as np
from numpy.typing import NDArray

SAMPLE_RATE = 24_000
SAMPLE_BYTES = 2
FRAME_SAMPLES = 3200  # what the model makes in one step

Samples = NDArray[np.float32]


def silence(seconds: float) -> Samples:
    return np.zeros(round(seconds * SAMPLE_RATE), np.float32)


def to_pcm(samples: Samples) -> bytes:
    """16-bit little-endian samples. Overshoots clip instead of wrapping."""
    return np.rint(samples * 32768).clip(-32768.0, 32767.0).astype("<i2").tobytes()
