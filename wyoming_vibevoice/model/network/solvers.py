"""DPM-Solver++ 2M, as an ODE or an SDE. Each step of both is a weighted sum of four tensors."""

import functools
import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

TRAINING_STEPS = 1000
FEWEST_STEPS = 4  # nobody has reported on the sound of fewer
MICROSOFTS_CFG = 1.5
# Reported for Spanish: word errors fall from 13.6% to 3.6%, and rescaling keeps the level flat.
OTHER_LANGUAGES_CFG, OTHER_LANGUAGES_RESCALE = 3.0, 0.75


@dataclass(frozen=True)
class Sampling:
    steps: int
    cfg: float | None  # None is as in Microsoft's loop, unless `for_language` chooses
    solver: str
    rescale: float = 0.0  # how far guidance's gain in level is taken back, from 0 to 1

    @property
    def guidance(self) -> tuple[float, float]:
        return MICROSOFTS_CFG if self.cfg is None else self.cfg, self.rescale

    def for_language(self, code: str) -> Self:
        """With the guidance that suits it, unless a cfg is set."""
        if self.cfg is not None:
            return self
        if code == "en":
            return replace(self, cfg=MICROSOFTS_CFG)
        return replace(self, cfg=OTHER_LANGUAGES_CFG, rescale=OTHER_LANGUAGES_RESCALE)


def fewer_steps(steps: int) -> int:
    """For a machine that is falling behind."""
    return min(steps, max(FEWEST_STEPS, steps // 2))


class Step(NamedTuple):
    """estimate = alpha * x - sigma * v, the clean latent as it seems now; then x is the sum."""

    timestep: float
    alpha: float
    sigma: float
    of_x: float
    of_estimate: float = 0.0
    of_last: float = 0.0  # the estimate of the step before
    of_noise: float = 0.0


IDLE_STEP = Step(0, 0, 0, of_x=1)  # for a stream that has fewer steps than its batch mates


@functools.cache
def plan(steps: int, solver: str) -> NDArray[np.float32]:
    """A `Step` in each row."""
    timesteps = np.linspace(0, TRAINING_STEPS - 1, steps + 1).round().astype(int)[:0:-1]
    signal = _cosine_schedule()[timesteps]
    alphas, sigmas = np.sqrt(signal), np.sqrt(1 - signal)
    strides = np.diff(np.log(alphas / sigmas))

    rows = []
    for i, h in enumerate(strides):
        if solver == "sde":
            of_x = sigmas[i + 1] / sigmas[i] * math.exp(-h)
            of_d = alphas[i + 1] * (1 - math.exp(-2 * h))
            of_noise = sigmas[i + 1] * math.sqrt(1 - math.exp(-2 * h))
        else:
            of_x = sigmas[i + 1] / sigmas[i]
            of_d = alphas[i + 1] * (1 - math.exp(-h))
            of_noise = 0.0
        # The second order: D = estimate + (estimate - last estimate) * slope.
        slope = h / (2 * strides[i - 1]) if i else 0.0
        weights = (of_x, of_d * (1 + slope), -of_d * slope, of_noise)
        rows.append(Step(timesteps[i], alphas[i], sigmas[i], *weights))
    # The last step lands on sigma = 0, where x is the estimate itself.
    rows.append(Step(timesteps[-1], alphas[-1], sigmas[-1], of_x=0, of_estimate=1))
    return np.array(rows, np.float32)


def _cosine_schedule() -> NDArray[np.float64]:
    """The signal's share of the power at each training timestep: alpha squared."""
    curve = np.cos((np.linspace(0, 1, TRAINING_STEPS + 1) + 0.008) / 1.008 * np.pi / 2) ** 2
    # Rounded to float32 as in the reference; at the last timestep that moves alpha visibly.
    betas = np.minimum(1 - curve[1:] / curve[:-1], 0.999).astype(np.float32)
    return np.cumprod(1 - betas, dtype=np.float64)
