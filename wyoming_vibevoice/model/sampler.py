"""DPM-Solver++ 2M with classifier-free guidance, as an ODE or an SDE."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from wyoming_vibevoice.model.head import DiffusionHead

_TRAINING_STEPS = 1000


@dataclass(frozen=True)
class SolverStep:
    """The constants of one step. Both solvers are a weighted sum of the same four tensors."""

    timestep: int
    alpha: float
    sigma: float
    keep: float  # of x
    estimate: float  # of this step's estimate of the clean latent
    previous: float  # of the estimate before it
    noise: float


def solver_steps(steps: int, solver: str) -> list[SolverStep]:
    curve = np.cos((np.linspace(0, 1, _TRAINING_STEPS + 1) + 0.008) / 1.008 * np.pi / 2) ** 2
    # Rounded to float32 as in the reference; at the last timestep that moves alpha visibly.
    betas = np.minimum(1 - curve[1:] / curve[:-1], 0.999).astype(np.float32)
    signal = np.cumprod(1 - betas, dtype=np.float64)
    timesteps = np.linspace(0, _TRAINING_STEPS - 1, steps + 1).round().astype(int)[:0:-1]
    alphas, sigmas = np.sqrt(signal[timesteps]), np.sqrt(1 - signal[timesteps])
    strides = np.diff(np.log(alphas / sigmas))

    plan = []
    for i, h in enumerate(strides):
        decay = math.exp(-2 * h if solver == "sde" else -h)
        pull = alphas[i + 1] * (1 - decay)
        slope = h / (2 * strides[i - 1]) if i else 0.0
        keep = sigmas[i + 1] / sigmas[i] * (math.exp(-h) if solver == "sde" else 1)
        noise = sigmas[i + 1] * math.sqrt(1 - decay) if solver == "sde" else 0.0
        weights = (alphas[i], sigmas[i], keep, pull * (1 + slope), -pull * slope, noise)
        plan.append(SolverStep(int(timesteps[i]), *map(float, weights)))
    # The last step lands on sigma = 0, where x is the estimate itself.
    last = SolverStep(int(timesteps[-1]), float(alphas[-1]), float(sigmas[-1]), 0, 1, 0, 0)
    return [*plan, last]


class Sampler:
    """Holds what is constant for one number of steps and one solver."""

    def __init__(self, head: DiffusionHead, steps: int, solver: str) -> None:
        self.head = head
        self.steps = solver_steps(steps, solver)
        self.times = head.embed_timesteps([step.timestep for step in self.steps])

    def __call__(self, positive: Tensor, negative: Tensor, noise: Tensor, cfg: Tensor) -> Tensor:
        """One latent a stream.

        The conditions are (streams, width), `noise` is (streams, steps + 1, latent width) and
        `cfg` is (streams, 1).
        """
        modulations = self.head.modulate(torch.cat([positive, negative]), self.times)
        x, *step_noises = noise.unbind(1)
        previous = x  # the first step gives it no weight
        for step, modulation, step_noise in zip(self.steps, modulations, step_noises, strict=True):
            v_positive, v_negative = self.head(torch.cat([x, x]), modulation).chunk(2)
            estimate = step.alpha * x - step.sigma * torch.lerp(v_negative, v_positive, cfg)
            x = (
                step.keep * x
                + step.estimate * estimate
                + step.previous * previous
                + step.noise * step_noise
            )
            previous = estimate
        return x
