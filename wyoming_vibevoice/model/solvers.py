"""DPM-Solver++ 2M, as an ODE or an SDE. Each step of both is a weighted sum of four tensors."""

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

TRAINING_STEPS = 1000


@dataclass
class Sampling:
    """Read before every frame, so it may be changed in mid-reply."""

    steps: int
    cfg: float
    solver: str


class Step(NamedTuple):
    timestep: float
    alpha: float
    sigma: float
    keep: float  # the weight of x
    estimate: float = 0.0  # of this step's estimate of the clean latent
    previous: float = 0.0  # of the estimate before it
    noise: float = 0.0


IDLE_STEP = Step(0, 0, 0, keep=1)  # for a stream that has fewer steps than its batch mates


@functools.cache
def plan(steps: int, solver: str) -> NDArray[np.float32]:
    """A `Step` in each row."""
    curve = np.cos((np.linspace(0, 1, TRAINING_STEPS + 1) + 0.008) / 1.008 * np.pi / 2) ** 2
    # Rounded to float32 as in the reference; at the last timestep that moves alpha visibly.
    betas = np.minimum(1 - curve[1:] / curve[:-1], 0.999).astype(np.float32)
    signal = np.cumprod(1 - betas, dtype=np.float64)
    timesteps = np.linspace(0, TRAINING_STEPS - 1, steps + 1).round().astype(int)[:0:-1]
    alphas, sigmas = np.sqrt(signal[timesteps]), np.sqrt(1 - signal[timesteps])
    strides = np.diff(np.log(alphas / sigmas))

    rows = []
    for i, h in enumerate(strides):
        decay = math.exp(-2 * h if solver == "sde" else -h)
        pull = alphas[i + 1] * (1 - decay)
        slope = h / (2 * strides[i - 1]) if i else 0.0
        keep = sigmas[i + 1] / sigmas[i] * (math.exp(-h) if solver == "sde" else 1)
        noise = sigmas[i + 1] * math.sqrt(1 - decay) if solver == "sde" else 0.0
        weights = (keep, pull * (1 + slope), -pull * slope, noise)
        rows.append(Step(timesteps[i], alphas[i], sigmas[i], *weights))
    # The last step lands on sigma = 0, where x is the estimate itself.
    rows.append(Step(timesteps[-1], alphas[-1], sigmas[-1], keep=0, estimate=1))
    return np.array(rows, np.float32)
