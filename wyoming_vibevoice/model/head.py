"""The diffusion head: predicts v from a noisy latent, a timestep and a condition."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from wyoming_vibevoice.model.checkpoint import Weights
from wyoming_vibevoice.model.config import HeadConfig
from wyoming_vibevoice.model.layers import RmsNorm, SwiGlu

_TIME_FREQUENCIES = 128


class DiffusionHead:
    def __init__(self, weights: Weights, config: HeadConfig, latent_width: int) -> None:
        self.config = config
        self.device = weights.kernels.device
        width = config.width
        layers = [f"layers.{i}" for i in range(config.layers)]
        self.time_in = weights.linear(
            2 * _TIME_FREQUENCIES, {"t_embedder.mlp.0": width}, exact=True
        )
        self.time_out = weights.linear(width, {"t_embedder.mlp.2": width}, exact=True)
        self.condition_in = weights.linear(width, {"cond_proj": width}, exact=True)
        self.modulation = weights.linear(
            width,
            {f"{layer}.adaLN_modulation.1": 3 * width for layer in layers}
            | {"final_layer.adaLN_modulation.1": 2 * width},
        )
        self.latent_in = weights.linear(latent_width, {"noisy_images_proj": width}, exact=True)
        self.norms = [RmsNorm(weights / name / "norm", width, config.norm_eps) for name in layers]
        self.mlps = [SwiGlu(weights / name / "ffn", width, config.inner_width) for name in layers]
        self.latent_out = weights.linear(width, {"final_layer.linear": latent_width}, exact=True)

    def embed_timesteps(self, timesteps: Sequence[int]) -> Tensor:
        exponents = -math.log(10_000) * torch.arange(_TIME_FREQUENCIES) / _TIME_FREQUENCIES
        angles = torch.outer(torch.tensor(timesteps, dtype=torch.float32), exponents.exp())
        waves = torch.cat([angles.cos(), angles.sin()], dim=-1).to(self.device)
        return self.time_out(functional.silu(self.time_in(waves)))

    def modulate(self, conditions: Tensor, times: Tensor) -> Tensor:
        """Every shift, scale and gate as (steps, rows, values); none depends on the latent."""
        return self.modulation(functional.silu(self.condition_in(conditions) + times[:, None]))

    def __call__(self, x: Tensor, modulation: Tensor) -> Tensor:
        """v for the rows of `x`, given one step of `modulate`'s result."""
        parts = iter(torch.split(modulation, self.config.width, dim=-1))
        y = self.latent_in(x)
        for norm, mlp in zip(self.norms, self.mlps, strict=True):
            shift, scale, gate = next(parts), next(parts), next(parts)
            y.addcmul_(gate, mlp(torch.addcmul(shift, norm(y), 1 + scale)))
        shift, scale = parts
        y = functional.rms_norm(y, [self.config.width], eps=self.config.norm_eps)
        return self.latent_out(torch.addcmul(shift, y, 1 + scale))
