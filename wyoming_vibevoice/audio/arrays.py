"""Small array jobs that the streaming stages share."""

import numpy as np

from wyoming_vibevoice.audio import Samples

EMPTY: Samples = np.zeros(0, np.float32)
_LARGEST = 100.0  # 40 dB over full scale


def bounded(samples: Samples) -> Samples:
    """Without the NaN and infinity of a broken engine, which would stay in a stage's state."""
    if np.vdot(samples, samples) <= _LARGEST**2:  # one quick call clears nearly all audio
        return samples
    return np.clip(np.nan_to_num(samples), -_LARGEST, _LARGEST)


def joined(first: Samples, second: Samples) -> Samples:
    """It may be `second` itself, which saves most frames a copy."""
    return np.concatenate([first, second]) if len(first) else second


def hold_back(samples: Samples, length: int) -> tuple[Samples, Samples]:
    """What is ready, and a copy of the last `length` samples, which pins no larger array."""
    ready = max(0, len(samples) - length)
    return samples[:ready], samples[ready:].copy()


def whole_blocks(samples: Samples, length: int) -> tuple[Samples, Samples]:
    """The complete blocks as rows, and the rest."""
    ready, rest = hold_back(samples, len(samples) % length)
    return ready.reshape(-1, length), rest
