"""The diffusion head: predicts v from a noisy latent, a timestep and a condition.

c = cond_proj(condition) + t_embedder(timestep)
y = noisy_images_proj(x)
y += gate * SwiGLU(norm(y) * (1 + scale) + shift)    in each layer
v = linear(rms(y) * (1 + scale) + shift)

Every shift, scale and gate is a slice of adaLN_modulation(silu(c)).
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

from wyoming_vibevoice.model.config import HeadConfig
from wyoming_vibevoice.model.kernels import Norm
from wyoming_vibevoice.model.solvers import TRAINING_STEPS
from wyoming_vibevoice.model.weights import Weights

_TIME_FREQUENCIES = 128


class HeadLayer:
    def __init__(self, weights: Weights, config: HeadConfig) -> None:
        width, inner, ffn = config.width, config.inner_width, weights / "ffn"
        self.norm = weights.norm("norm", width, config.norm_eps)
        self.expand = ffn.linear(width, {"gate_proj": inner, "up_proj": inner}, activation="swiglu")
        self.contract = ffn.linear(inner, {"down_proj": width})


class DiffusionHead:
    def __init__(self, weights: Weights, config: HeadConfig, latent_width: int) -> None:
        self.width, self.kernels = config.width, weights.kernels
        width, names = config.width, [f"layers.{i}" for i in range(config.layers)]
        self.timestep_embeddings = _embed_every_timestep(weights / "t_embedder.mlp", width)
        self.condition_in = weights.linear(width, {"cond_proj": width}, exact=True)
        self.modulation = weights.linear(
            width,
            {f"{name}.adaLN_modulation.1": 3 * width for name in names}
            | {"final_layer.adaLN_modulation.1": 2 * width},
        )
        self.latent_in = weights.linear(latent_width, {"noisy_images_proj": width}, exact=True)
        self.layers = [HeadLayer(weights / name, config) for name in names]
        self.final_norm = Norm(self.timestep_embeddings.new_ones(width), config.norm_eps)
        self.latent_out = weights.linear(width, {"final_layer.linear": latent_width}, exact=True)

    def modulate(self, conditions: Tensor, timesteps: Tensor) -> Tensor:
        """Every shift, scale and gate, as none depends on the latent.

        From (streams, branches, width) and (steps, streams) to (steps, rows, values).
        """
        c = self.condition_in(conditions) + self.timestep_embeddings[timesteps][:, :, None]
        return self.modulation(functional.silu(c)).flatten(1, 2)

    def __call__(self, x: Tensor, modulation: Tensor) -> Tensor:
        """v for the rows of `x`, given one step of `modulate`'s result."""
        parts = iter(torch.split(modulation, self.width, dim=-1))
        y = self.latent_in(x)
        for layer in self.layers:
            shift, scale, gate = next(parts), next(parts), next(parts)
            modulated = self.kernels.modulated_norm(y, layer.norm, shift, scale)
            layer.contract.add(layer.expand(modulated), to=y, gate=gate)
        shift, scale = parts
        return self.latent_out(self.kernels.modulated_norm(y, self.final_norm, shift, scale))


def _embed_every_timestep(weights: Weights, width: int) -> Tensor:
    exponents = -math.log(10_000) * torch.arange(_TIME_FREQUENCIES) / _TIME_FREQUENCIES
    angles = torch.outer(torch.arange(TRAINING_STEPS, dtype=torch.float32), exponents.exp())
    waves = torch.cat([angles.cos(), angles.sin()], dim=-1).to(weights.kernels.device)
    first = weights.linear(2 * _TIME_FREQUENCIES, {"0": width}, exact=True)
    return weights.linear(width, {"2": width}, exact=True)(functional.silu(first(waves)))
