"""The diffusion head: predicts v from a noisy latent, a timestep and a condition.

c = cond_proj(condition) + t_embedder(timestep)
y = noisy_images_proj(x)
y += gate * SwiGLU(norm(y) * (1 + scale) + shift)    in each layer
v = linear(rms(y) * (1 + scale) + shift)

Every shift, scale and gate is a slice of adaLN_modulation(silu(c)).
"""

import math
from typing import Any

import numpy as np

from wyoming_vibevoice.model.network.backend import Array, Norm
from wyoming_vibevoice.model.network.config import HeadConfig
from wyoming_vibevoice.model.network.solvers import TRAINING_STEPS
from wyoming_vibevoice.model.network.weights import Weights

_TIME_FREQUENCIES = 128


class HeadLayer:
    def __init__(self, weights: Weights, config: HeadConfig) -> None:
        width, inner, ffn = config.width, config.inner_width, weights / "ffn"
        self.norm = weights.norm("norm", width, config.norm_eps)
        self.expand = ffn.linear(width, {"gate_proj": inner, "up_proj": inner}, activation="swiglu")
        self.contract = ffn.linear(inner, {"down_proj": width})


class DiffusionHead:
    def __init__(self, weights: Weights, config: HeadConfig, latent_width: int) -> None:
        self.width, self.backend = config.width, weights.backend
        unrounded = weights.at_least("float32")
        width, names = config.width, [f"layers.{i}" for i in range(config.layers)]
        self.timestep_embeddings = _embed_every_timestep(unrounded / "t_embedder.mlp", width)
        self.condition_in = unrounded.linear(width, {"cond_proj": width})
        self.modulation = weights.linear(
            width,
            {f"{name}.adaLN_modulation.1": 3 * width for name in names}
            | {"final_layer.adaLN_modulation.1": 2 * width},
        )
        self.latent_in = unrounded.linear(latent_width, {"noisy_images_proj": width})
        self.layers = [HeadLayer(weights / name, config) for name in names]
        self.final_norm = Norm(self.backend.array(np.ones(width, np.float32)), config.norm_eps)
        self.latent_out = unrounded.linear(width, {"final_layer.linear": latent_width})

    def modulate(self, conditions: Array, timesteps: Array) -> Array:
        """Every shift, scale and gate, as none depends on the latent.

        From (streams, branches, width) and (steps, streams) to (steps, rows, values).
        """
        c = self.condition_in(conditions) + self.timestep_embeddings[timesteps][:, :, None]
        return self.modulation(_silu(self.backend.xp, c.reshape(len(c), -1, self.width)))

    def __call__(self, x: Array, modulation: Array) -> Array:
        """v for the rows of `x`, given one step of `modulate`'s result."""
        parts = iter(modulation.reshape(len(x), -1, self.width).swapaxes(0, 1))
        y = self.latent_in(x)
        for layer in self.layers:
            shift, scale, gate = next(parts), next(parts), next(parts)
            modulated = self.backend.rms_norm(y, layer.norm, shift, scale)
            layer.contract.add(layer.expand(modulated), to=y, gate=gate)
        shift, scale = parts
        return self.latent_out(self.backend.rms_norm(y, self.final_norm, shift, scale))


def _embed_every_timestep(weights: Weights, width: int) -> Array:
    exponents = np.arange(_TIME_FREQUENCIES, dtype=np.float32) / _TIME_FREQUENCIES
    frequencies = np.exp(-math.log(10_000) * exponents)
    angles = np.outer(np.arange(TRAINING_STEPS, dtype=np.float32), frequencies)
    waves = weights.backend.array(np.concatenate([np.cos(angles), np.sin(angles)], axis=-1))
    first = weights.linear(2 * _TIME_FREQUENCIES, {"0": width})
    return weights.linear(width, {"2": width})(_silu(weights.backend.xp, first(waves)))


def _silu(xp: Any, x: Array) -> Array:
    half = x * 0.5
    return half + half * xp.tanh(half)  # unlike exp, tanh cannot overflow
