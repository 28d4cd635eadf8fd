"""Attention over any number of caches in one pass, each at its own position."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from wyoming_vibevoice.model.config import StackConfig

_CACHE_GROWTH = 256  # positions


@dataclass(frozen=True, slots=True)
class Span:
    """The rows of a pass that belong to one cache, and become its last positions."""

    rows: slice
    positions: slice
    store: Tensor


class KvCache:
    """One stream's rotated keys and values: (layers, 2, KV heads, positions, head width)."""

    def __init__(self, prefix: Tensor) -> None:
        self.length = prefix.shape[3]
        self._store = prefix  # full, so the first `extend` copies it and the voice stays as it is

    def extend(self, first_row: int, count: int) -> Span:
        start, self.length = self.length, self.length + count
        if (missing := self.length - self._store.shape[3]) > 0:
            self._store = functional.pad(self._store, (0, 0, 0, missing + _CACHE_GROWTH))
        return Span(slice(first_row, first_row + count), slice(start, self.length), self._store)


class Attention:
    """One pass, for every layer. `angles` is RoPE's (rows, half the head width)."""

    def __init__(self, config: StackConfig, spans: Sequence[Span], angles: Tensor) -> None:
        self._config, self._spans = config, spans
        cos, sin = angles.cos(), angles.sin()
        self._cos, self._signed_sin = torch.cat([cos, cos], dim=-1), torch.cat([-sin, sin], dim=-1)
        self._masks = [self._mask(span) for span in spans]

    def __call__(self, qkv: Tensor, layer: int) -> Tensor:
        """Store the rows' keys and values, and give what their queries see as (rows, width)."""
        heads, kv_heads = self._config.heads, self._config.kv_heads
        rows, head_width = len(qkv), self._config.head_width
        qkv = qkv.view(rows, -1, head_width).transpose(0, 1)  # (heads, rows, head width)
        self._rotate(qkv[: heads + kv_heads])
        queries, new_kv = qkv[:heads], torch.unflatten(qkv[heads:], 0, (2, kv_heads))
        mixed = []
        for span, mask in zip(self._spans, self._masks, strict=True):
            kv = span.store[layer, :, :, : span.positions.stop]
            kv[:, :, span.positions] = new_kv[:, :, span.rows]
            # Heads that share keys become rows of one product, so no key is copied.
            grouped = queries[:, span.rows].reshape(1, kv_heads, -1, head_width)
            attended = functional.scaled_dot_product_attention(grouped, kv[:1], kv[1:], mask)
            mixed.append(attended.reshape(heads, -1, head_width))
        return torch.cat(mixed, dim=1).transpose(0, 1).reshape(rows, -1)

    def _rotate(self, x: Tensor) -> None:
        swapped = x.roll(x.shape[-1] // 2, dims=-1)
        x.mul_(self._cos).addcmul_(swapped, self._signed_sin)

    def _mask(self, span: Span) -> Tensor | None:
        start, stop = span.positions.start, span.positions.stop
        if stop - start == 1:
            return None
        future = span.store.new_full((stop - start, stop), -torch.inf).triu(start + 1)
        return future.repeat(self._config.heads // self._config.kv_heads, 1)
