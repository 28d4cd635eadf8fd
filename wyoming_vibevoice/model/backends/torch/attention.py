"""Attention over any number of caches in one pass, each at its own position."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from wyoming_vibevoice.model.backends.pages import zeros_on_demand
from wyoming_vibevoice.model.network.backend import Attend, Span
from wyoming_vibevoice.model.network.config import StackConfig


class TorchCaches:
    def __init__(
        self,
        config: StackConfig,
        count: int,
        positions: int,
        dtype: torch.dtype,
        device: torch.device,
    ) -> None:
        self._config = config
        layers, *each = config.cache_shape(positions)
        shape = (layers, count, *each)
        if device.type == "cpu":
            pages = zeros_on_demand(math.prod(shape) * dtype.itemsize)
            self._all = torch.from_numpy(pages).view(dtype).view(shape)
        else:
            self._all = torch.zeros(shape, dtype=dtype, device=device)

    def begin(self, cache: int, prefix: Tensor, used_positions: int) -> None:
        own, length = self._all[:, cache], prefix.shape[3]
        own[:, :, :, :length] = prefix
        # Attention weighs these by zero, which would not remove an earlier stream's NaN.
        own[:, :, :, length:used_positions].zero_()

    def attention(self, spans: Sequence[Span], turns: Tensor, reach: int) -> Attend:
        return _Attention(self._config, self._all[..., :reach, :], spans, turns)


def places(spans: Sequence[Span]) -> tuple[Tensor, Tensor]:
    """Each row's cache and position."""
    caches = [span.caches[:, None].expand_as(span.positions).flatten() for span in spans]
    return torch.cat(caches), torch.cat([span.positions.flatten() for span in spans])


class _Attention:
    def __init__(
        self, config: StackConfig, caches: Tensor, spans: Sequence[Span], turns: Tensor
    ) -> None:
        self._config, self._caches, self._spans = config, caches, spans
        self._row_caches, self._row_positions = places(spans)
        cos, sin = turns[:, None].chunk(2, dim=-1)
        self._cos, self._signed_sin = torch.cat([cos, cos], dim=-1), torch.cat([-sin, sin], dim=-1)
        self._masks = [self._mask(span) for span in spans]

    def __call__(self, qkv: Tensor, layer: int) -> Tensor:
        """Store the rows' keys and values, and give what their queries see as (rows, width)."""
        heads, kv_heads = self._config.heads, self._config.kv_heads
        caches, head_width = self._caches[layer], self._config.head_width
        qkv = qkv.view(len(qkv), -1, head_width)
        self._rotate(qkv[:, : heads + kv_heads])
        qkv = qkv.to(caches.dtype)
        new_kv = qkv[:, heads:].view(len(qkv), 2, kv_heads, head_width)
        caches[self._row_caches, :, :, self._row_positions] = new_kv
        queries = torch.split(qkv[:, :heads], [span.positions.numel() for span in self._spans])
        mixed = []
        for span, own, mask in zip(self._spans, queries, self._masks, strict=True):
            keys, values = caches[span.caches].unbind(1)
            # Heads that share keys become rows of one product.
            grouped = own.view(*span.positions.shape, kv_heads, -1, head_width).transpose(1, 2)
            seen = functional.scaled_dot_product_attention(
                grouped.flatten(2, 3), keys, values, mask
            )
            mixed.append(seen.reshape(grouped.shape).transpose(1, 2).reshape(len(own), -1))
        return torch.cat(mixed) if len(mixed) > 1 else mixed[0]  # in the caches' type

    def _rotate(self, x: Tensor) -> None:
        swapped = x.roll(x.shape[-1] // 2, dims=-1)
        x.mul_(self._cos).addcmul_(swapped, self._signed_sin)

    def _mask(self, span: Span) -> Tensor:
        """(caches, 1, rows and their heads, positions)"""
        group, reach = self._config.heads // self._config.kv_heads, self._caches.shape[4]
        own = span.positions[..., None].expand(-1, -1, group).reshape(len(span.caches), 1, -1, 1)
        future = torch.arange(reach, device=own.device) > own
        return self._caches.new_zeros(future.shape).masked_fill_(future, -torch.inf)
