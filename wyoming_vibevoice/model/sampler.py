"""Samples a latent for each stream, with classifier-free guidance and each stream's own plan."""

import torch
from torch import Tensor

from wyoming_vibevoice.model.head import DiffusionHead


def sample(
    head: DiffusionHead, conditions: Tensor, plans: Tensor, noise: Tensor, cfg: Tensor
) -> Tensor:
    """The result is (streams, latent width).

    `conditions` is (streams, positive and negative, width), `plans` is (streams, steps, fields of
    `solvers.Step`), `noise` is (streams, steps + 1, latent width) and `cfg` is (streams, 1).
    """
    modulations = head.modulate(conditions, timesteps=plans[..., 0].T.long())
    weights = plans[..., 1:, None].permute(1, 2, 0, 3)  # (steps, fields, streams, 1)
    x, *step_noises = noise.unbind(1)
    last_estimate = x  # the first step gives it no weight
    for modulation, step, step_noise in zip(modulations, weights, step_noises, strict=True):
        alpha, sigma, of_x, of_estimate, of_last, of_noise = step.unbind()
        both = torch.stack([x, x], dim=1).flatten(0, 1)
        positive, negative = head(both, modulation).view(len(x), 2, -1).unbind(1)
        v = negative.lerp(positive, cfg)
        estimate = (alpha * x).addcmul_(sigma, v, value=-1)
        x = (of_x * x).addcmul_(of_estimate, estimate).addcmul_(of_last, last_estimate)
        x, last_estimate = x.addcmul_(of_noise, step_noise), estimate
    return x
