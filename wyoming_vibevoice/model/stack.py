"""A Qwen2 transformer stack. One pass serves any number of caches, each at its own position."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from wyoming_vibevoice.model.checkpoint import Weights
from wyoming_vibevoice.model.config import StackConfig
from wyoming_vibevoice.model.layers import RmsNorm, SwiGlu

_CACHE_GROWTH = 256  # positions


class KvCache:
    """One stream's rotated keys and values: (layers, 2, KV heads, positions, head width)."""

    def __init__(self, prefix: Tensor) -> None:
        self.length = prefix.shape[3]
        self.store = prefix  # full, so the first `extend` copies it and the voice stays as it is

    def extend(self, count: int) -> None:
        self.length += count
        if (missing := self.length - self.store.shape[3]) > 0:
            self.store = functional.pad(self.store, (0, 0, 0, missing + _CACHE_GROWTH))


@dataclass(frozen=True, slots=True)
class _Span:
    """The rows of a pass that belong to one cache, and become its last positions."""

    rows: slice
    positions: slice
    store: Tensor
    mask: Tensor | None


class Attention:
    def __init__(self, weights: Weights, config: StackConfig) -> None:
        self.config = config
        kv_width = config.kv_heads * config.head_width
        outputs = {"q_proj": config.width, "k_proj": kv_width, "v_proj": kv_width}
        self.qkv = weights.linear(config.width, outputs, bias=True)
        self.out = weights.linear(config.width, {"o_proj": config.width})

    def __call__(
        self, x: Tensor, rotation: tuple[Tensor, Tensor], spans: Sequence[_Span], layer: int
    ) -> Tensor:
        heads, kv_heads, head_width = (
            self.config.heads,
            self.config.kv_heads,
            self.config.head_width,
        )
        qkv = self.qkv(x).view(len(x), -1, head_width).transpose(0, 1)  # (heads, rows, head width)
        _rotate(qkv[: heads + kv_heads], *rotation)
        queries, new_kv = qkv[:heads], torch.unflatten(qkv[heads:], 0, (2, kv_heads))
        mixed = []
        for span in spans:
            kv = span.store[layer, :, :, : span.positions.stop]
            kv[:, :, span.positions] = new_kv[:, :, span.rows]
            # Heads that share keys become rows of one product, so no key is copied.
            grouped = queries[:, span.rows].reshape(1, kv_heads, -1, head_width)
            attended = functional.scaled_dot_product_attention(grouped, kv[:1], kv[1:], span.mask)
            mixed.append(attended.reshape(heads, -1, head_width))
        return self.out(torch.cat(mixed, dim=1).transpose(0, 1).reshape(x.shape))


def _rotate(x: Tensor, cos: Tensor, signed_sin: Tensor) -> None:
    """Rotate-half RoPE, in place."""
    swapped = x.roll(x.shape[-1] // 2, dims=-1)
    x.mul_(cos).addcmul_(swapped, signed_sin)


class Layer:
    def __init__(self, weights: Weights, config: StackConfig) -> None:
        self.attention_norm = RmsNorm(weights / "input_layernorm", config.width, config.norm_eps)
        self.attention = Attention(weights / "self_attn", config)
        self.mlp_norm = RmsNorm(weights / "post_attention_layernorm", config.width, config.norm_eps)
        self.mlp = SwiGlu(weights / "mlp", config.width, config.inner_width)


class Stack:
    def __init__(self, weights: Weights, config: StackConfig) -> None:
        self.config = config
        self.layers = [Layer(weights / f"layers.{i}", config) for i in range(config.layers)]
        exponents = torch.arange(0, config.head_width, 2) / config.head_width
        self.frequencies = (1 / config.rope_theta**exponents).to(weights.kernels.device)

    def __call__(self, inputs: Sequence[Tensor], caches: Sequence[KvCache]) -> list[Tensor]:
        """Append each input, (positions, width), to its cache; return the outputs likewise."""
        spans: list[_Span] = []
        for rows, cache in zip(inputs, caches, strict=True):
            spans.append(self._claim(cache, spans[-1].rows.stop if spans else 0, len(rows)))
        rotation = self._rotation(spans)
        x = torch.cat(list(inputs))
        for index, layer in enumerate(self.layers):
            x += layer.attention(layer.attention_norm(x), rotation, spans, index)
            x += layer.mlp(layer.mlp_norm(x))
        return [x[span.rows] for span in spans]

    def _claim(self, cache: KvCache, first_row: int, count: int) -> _Span:
        start = cache.length
        cache.extend(count)
        mask = None
        if count > 1:
            future = cache.store.new_full((count, cache.length), -torch.inf).triu(start + 1)
            mask = future.repeat(self.config.heads // self.config.kv_heads, 1)
        rows = slice(first_row, first_row + count)
        return _Span(rows, slice(start, cache.length), cache.store, mask)

    def _rotation(self, spans: Sequence[_Span]) -> tuple[Tensor, Tensor]:
        positions = [at for s in spans for at in range(s.positions.start, s.positions.stop)]
        angles = torch.outer(self.frequencies.new_tensor(positions), self.frequencies)
        cos, sin = angles.cos(), angles.sin()
        return torch.cat([cos, cos], dim=-1), torch.cat([-sin, sin], dim=-1)
