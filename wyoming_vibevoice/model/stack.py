"""A Qwen2 transformer stack."""

from collections.abc import Sequence

import torch
from torch import Tensor

from wyoming_vibevoice.model.attention import KvCache, Span
from wyoming_vibevoice.model.checkpoint import Weights
from wyoming_vibevoice.model.config import StackConfig
from wyoming_vibevoice.model.layers import RmsNorm, SwiGlu


class Layer:
    def __init__(self, weights: Weights, config: StackConfig) -> None:
        width, kv_width = config.width, config.kv_heads * config.head_width
        attention = weights / "self_attn"
        outputs = {"q_proj": width, "k_proj": kv_width, "v_proj": kv_width}
        self.attention_norm = RmsNorm(weights / "input_layernorm", width, config.norm_eps)
        self.qkv = attention.linear(width, outputs, bias=True)
        self.out = attention.linear(width, {"o_proj": width})
        self.mlp_norm = RmsNorm(weights / "post_attention_layernorm", width, config.norm_eps)
        self.mlp = SwiGlu(weights / "mlp", width, config.inner_width)


class Stack:
    def __init__(self, weights: Weights, config: StackConfig) -> None:
        self.config, self.kernels = config, weights.kernels
        self.layers = [Layer(weights / f"layers.{i}", config) for i in range(config.layers)]
        exponents = torch.arange(0, config.head_width, 2) / config.head_width
        self.frequencies = (1 / config.rope_theta**exponents).to(weights.kernels.device)

    def __call__(self, inputs: Sequence[Tensor], caches: Sequence[KvCache]) -> list[Tensor]:
        """Append each input, (positions, width), to its cache; return the outputs likewise."""
        spans: list[Span] = []
        for rows, cache in zip(inputs, caches, strict=True):
            spans.append(cache.extend(spans[-1].rows.stop if spans else 0, len(rows)))
        positions = [at for s in spans for at in range(s.positions.start, s.positions.stop)]
        angles = torch.outer(self.frequencies.new_tensor(positions), self.frequencies)
        attend = self.kernels.attention(self.config, spans, angles)
        x = torch.cat(list(inputs))
        for index, layer in enumerate(self.layers):
            x += layer.out(attend(layer.qkv(layer.attention_norm(x)), index))
            x += layer.mlp(layer.mlp_norm(x))
        return [x[span.rows] for span in spans]
