"""A Qwen2 transformer stack."""

from collections.abc import Sequence

import torch
from torch import Tensor

from wyoming_vibevoice.model.attention import Span
from wyoming_vibevoice.model.config import StackConfig
from wyoming_vibevoice.model.weights import Weights


class Layer:
    """Pre-norm attention, then a pre-norm SwiGLU MLP. Each norm is part of the product after it."""

    def __init__(self, weights: Weights, config: StackConfig) -> None:
        width, inner, eps = config.width, config.inner_width, config.norm_eps
        kv_width = config.kv_heads * config.head_width
        attention, mlp = weights / "self_attn", weights / "mlp"
        self.qkv = attention.linear(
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
        self.config, self.kernels = config, weights.kernels
        self.layers = [Layer(weights / f"layers.{i}", config) for i in range(config.layers)]
        exponents = torch.arange(0, config.head_width, 2) / config.head_width
        self.frequencies = (1 / config.rope_theta**exponents).to(weights.kernels.device)

    def __call__(self, x: Tensor, caches: Tensor, spans: Sequence[Span]) -> Tensor:
        """`x` is (rows, width), in the order of the spans, which say where each row is stored."""
        positions = torch.cat([span.positions.flatten() for span in spans])
        angles = positions[:, None] * self.frequencies  # RoPE
        turns = torch.cat([angles.cos(), angles.sin()], dim=-1)
        attend = self.kernels.attention(self.config, caches, spans, turns)
        x = x.clone()  # the layers add to it in place
        for index, layer in enumerate(self.layers):
            layer.out.add(attend(layer.qkv(x), index), to=x)
            layer.contract.add(layer.expand(x), to=x)
        return x
