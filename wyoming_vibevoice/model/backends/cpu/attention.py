"""`Caches` for two kernels: one stores, one attends."""

import math
from collections.abc import Sequence

import numpy as np

from wyoming_vibevoice.model.backends.cpu.addresses import address, floats
from wyoming_vibevoice.model.backends.cpu.kernels import Attention, Place
from wyoming_vibevoice.model.backends.cpu.threads import ThreadPool
from wyoming_vibevoice.model.backends.pages import zeros_on_demand
from wyoming_vibevoice.model.network.backend import Attend, Span
from wyoming_vibevoice.model.network.config import StackConfig
from wyoming_vibevoice.model.network.stored import Floats


class CpuCaches:
    """A prefix is read where it lies. Its positions here are never written, so take no memory."""

    def __init__(self, pool: ThreadPool, config: StackConfig, count: int, positions: int) -> None:
        self._pool, self._config, self._positions = pool, config, positions
        shape = (count, *config.cache_shape(positions))
        self._own = zeros_on_demand(4 * math.prod(shape)).view(np.float32).reshape(shape)
        self._prefixes = [np.empty(config.cache_shape(0), np.float32)] * count

    def begin(self, cache: int, prefix: Floats, used_positions: int) -> None:
        self._prefixes[cache] = np.ascontiguousarray(prefix)

    def attention(self, spans: Sequence[Span], turns: Floats, reach: int) -> Attend:
        config = self._config
        places = np.array(
            [
                self._place(cache, position)
                for span in spans
                for cache, positions in zip(span.caches, span.positions.tolist(), strict=True)
                for position in positions
            ],
            np.int64,
        )
        rows, qkv_width = len(places), (config.heads + 2 * config.kv_heads) * config.head_width
        sizes = (rows, config.heads, config.kv_heads, config.head_width, self._positions)

        def attend(qkv: Floats, layer: int) -> Floats:
            y = np.empty((rows, config.width), np.float32)
            arguments = Attention(
                *sizes,
                layer=range(config.layers)[layer],
                places=address(places),
                turns=floats(turns, rows, config.head_width),
                qkv=floats(qkv, rows, qkv_width),
                y=address(y),
            )
            self._pool.run("store", 1, arguments)
            self._pool.run("attend", rows * config.kv_heads, arguments)
            return y

        return attend

    def _place(self, cache: int, position: int) -> Place[int]:
        if not 0 <= position < self._positions:  # which the kernels do not check
            raise IndexError(f"a cache of {self._positions} positions has no position {position}")
        prefix = self._prefixes[cache]
        start = floats(prefix, *self._config.cache_shape(prefix.shape[3]))
        return Place(position, floats(self._own[cache]), start, prefix.shape[3])
