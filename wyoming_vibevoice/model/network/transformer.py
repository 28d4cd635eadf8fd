"""A Qwen2 transformer stack."""

from collections.abc import Sequence

import numpy as np

from wyoming_vibevoice.model.network.backend import Array, Caches, Span
from wyoming_vibevoice.model.network.config import StackConfig
from wyoming_vibevoice.model.network.weights import Weights


class Layer:
    """Pre-norm attention, then a pre-norm SwiGLU MLP. Each norm is part of the layer after it."""

    def __init__(self, weights: Weights, config: StackConfig) -> None:
        width, inner, eps = config.width, config.inner_width, config.norm_eps
        kv_width = config.kv_heads * config.head_width
        attention, mlp = weights / "self_attn", weights / "mlp"
        # A small layer, and the one that four bits would harm the most.
        self.qkv = attention.at_least("int8").linear(
            width,
            {"q_proj": width, "k_proj": kv_width, "v_proj": kv_width},
            norm=weights.norm("input_layernorm", width, eps),
            bias=True,
        )
        self.out = attention.linear(width, {"o_proj": width})
        self.expand = mlp.linear(
            width,
            {"gate_proj": inner, "up_proj": inner},
            norm=weights.norm("post_attention_layernorm", width, eps),
            activation="swiglu",
        )
        self.contract = mlp.linear(inner, {"down_proj": width})


class Stack:
    def __init__(self, weights: Weights, config: StackConfig) -> None:
        self.backend = weights.backend
        self.layers = [Layer(weights / f"layers.{i}", config) for i in range(config.layers)]
        exponents = np.arange(0, config.head_width, 2, dtype=np.float32) / config.head_width
        self.frequencies = self.backend.array(1 / config.rope_theta**exponents)

    def __call__(self, x: Array, caches: Caches, spans: Sequence[Span], reach: int) -> Array:
        """`x` is (rows, width), in the order of the spans, which say where each row is stored."""
        xp = self.backend.xp
        positions = xp.concat([span.positions.reshape(-1, 1) for span in spans])
        angles = xp.asarray(positions, dtype=xp.float32) * self.frequencies  # RoPE
        turns = xp.concat([xp.cos(angles), xp.sin(angles)], axis=-1)
        attend = caches.attention(spans, turns, reach)
        x = xp.asarray(x, copy=True)  # the layers add to it in place
        for index, layer in enumerate(self.layers):
            layer.out.add(attend(layer.qkv(x), index), to=x)
            layer.contract.add(layer.expand(x), to=x)
        return x
