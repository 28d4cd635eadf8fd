"""Linear layers and attention in Triton's kernels, on the NVIDIA cards that have bfloat16."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
import triton
from torch import Tensor

from wyoming_vibevoice.model.backends.torch import kernels
from wyoming_vibevoice.model.backends.torch.attention import TorchCaches, places
from wyoming_vibevoice.model.backends.torch.backend import TorchBackend, TorchLinear
from wyoming_vibevoice.model.network.backend import Attend, Linear, LinearSpec, Span
from wyoming_vibevoice.model.network.config import StackConfig


class Tile(NamedTuple):
    rows: int
    columns: int
    depth_bytes: int  # of each weight row, in one turn of the loop
    warps: int
    stages: int


# Few rows need many small tiles, to keep enough loads in flight. Both fit 99 kB of shared memory.
SMALL_TILE, LARGE_TILE = Tile(16, 16, 256, 4, 4), Tile(64, 64, 128, 4, 3)
_FEWEST_LARGE_TILES = 48
_ATTENTION_BLOCK_BYTES = 256  # of each channel


class FusedBackend(TorchBackend):
    def _layer(self, spec: LinearSpec, weight: Tensor) -> Linear:
        if weight.dtype == torch.float16:  # which the kernel's inputs might overflow, before a norm
            return TorchLinear(spec, weight)
        return FusedLinear(spec, weight.contiguous())

    def new_caches(self, config: StackConfig, count: int, positions: int) -> TorchCaches:
        return FusedCaches(config, count, positions, self._cache_type(config), self._device)


class FusedLinear:
    def __init__(self, spec: LinearSpec, weight: Tensor) -> None:
        self._weight, self._bias = weight, spec.bias
        self._norm, self._activation = spec.norm, spec.activation
        self._outputs = len(weight) // 2 if spec.activation == "swiglu" else len(weight)
        self._compiled = False

    def __call__(self, x: Tensor) -> Tensor:
        out = x.new_empty((*x.shape[:-1], self._outputs))
        self._launch(x, out, None, add=False)
        return out

    def add(self, x: Tensor, *, to: Tensor, gate: Tensor | None = None) -> None:
        assert to.is_contiguous()
        self._launch(x, to, gate, add=True)

    def _launch(self, x: Tensor, out: Tensor, gate: Tensor | None, *, add: bool) -> None:
        norm, outputs = self._norm, self._outputs
        x = x.reshape(-1, x.shape[-1]).contiguous()
        rows, inputs = x.shape
        gate_stride = gate.stride(0) if gate is not None and gate.ndim > 1 else 0
        grids = {
            tile: (triton.cdiv(rows, tile.rows), triton.cdiv(outputs, tile.columns))
            for tile in (SMALL_TILE, LARGE_TILE)
        }
        large = rows > LARGE_TILE.rows // 2 and math.prod(grids[LARGE_TILE]) >= _FEWEST_LARGE_TILES
        chosen = LARGE_TILE if large else SMALL_TILE
        # An empty grid only compiles, which would otherwise take a second of some reply.
        for tile in (chosen,) if self._compiled else grids:
            with torch.cuda.device(x.get_device()):
                kernels.linear[grids[tile] if tile is chosen else (0,)](
                    *(x, self._weight, self._bias, norm and norm.gain, gate, out),
                    *(rows, outputs, inputs, gate_stride, norm.eps if norm else 0.0),
                    *(self._activation, add, tile.rows, tile.columns),
                    tile.depth_bytes // self._weight.itemsize,
                    num_warps=tile.warps,
                    num_stages=tile.stages,
                )
        self._compiled = True


class FusedCaches(TorchCaches):
    """Each row reads just as far as its own position, so `reach` makes no difference."""

    def begin(self, cache: int, prefix: Tensor, used_positions: int) -> None:
        self._all[:, cache, :, :, : prefix.shape[3]] = prefix

    def attention(self, spans: Sequence[Span], turns: Tensor, reach: int) -> Attend:
        config, positions = self._config, self._all.shape[4]
        rows = (turns, *places(spans))
        sizes = (positions, config.heads, config.kv_heads, config.head_width)
        group = max(16, triton.next_power_of_2(config.heads // config.kv_heads))
        block = _ATTENTION_BLOCK_BYTES // self._all.itemsize

        def attend(qkv: Tensor, layer: int) -> Tensor:
            grid, out = (len(qkv), config.kv_heads), qkv.new_empty(len(qkv), config.width)
            with torch.cuda.device(qkv.get_device()):
                kernels.store[grid](qkv, *rows, self._all[layer], *sizes, num_warps=1)
                kernels.attend[grid](
                    qkv, *rows, self._all[layer], out, *sizes, group, block, num_stages=2
                )
            return out

        return attend
