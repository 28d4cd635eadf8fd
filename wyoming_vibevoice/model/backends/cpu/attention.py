"""Attention as two kernels: one stores, one attends. Neither copies a cache."""

from collections.abc import Sequence

import numpy as np

from wyoming_vibevoice.model.backends.cpu.addresses import floats
from wyoming_vibevoice.model.backends.cpu.kernels import Attention
from wyoming_vibevoice.model.backends.cpu.threads import ThreadPool
from wyoming_vibevoice.model.network.backend import Span
from wyoming_vibevoice.model.network.config import StackConfig
from wyoming_vibevoice.model.network.stored import Floats


class CompiledAttention:
    def __init__(
        self,
        pool: ThreadPool,
        config: StackConfig,
        caches: Floats,
        spans: Sequence[Span],
        turns: Floats,
    ) -> None:
        self._pool, self._config, self._caches, self._turns = pool, config, caches, turns
        which = np.concat([span.caches.repeat(span.positions.shape[1]) for span in spans])
        positions = np.concat([span.positions.ravel() for span in spans])
        # Indexing the far corner checks every bound, which the kernels do not.
        corner = (config.layers - 1, which.max(), 1, config.kv_heads - 1)
        floats(caches[corner][: positions.max() + 1], positions.max() + 1, config.head_width)
        _, cache_stride, _, head_stride = (size // caches.itemsize for size in caches.strides[:4])
        self._places = np.stack([which * cache_stride, positions], axis=1, dtype=np.int64)
        self._start, self._rows = caches.ctypes.data, len(positions)
        self._constants = (
            *(self._rows, config.heads, config.kv_heads, config.head_width, head_stride),
            *(self._places.ctypes.data, floats(turns, self._rows, config.head_width)),
        )

    def __call__(self, qkv: Floats, layer: int) -> Floats:
        config, rows = self._config, self._rows
        y = np.empty((rows, config.width), np.float32)
        arguments = Attention(
            *self._constants,
            caches=self._start + range(config.layers)[layer] * self._caches.strides[0],
            qkv=floats(qkv, rows, (config.heads + 2 * config.kv_heads) * config.head_width),
            y=y.ctypes.data,
        )
        self._pool.run("store", 1, arguments)
        self._pool.run("attend", rows * config.kv_heads, arguments)
        return y
