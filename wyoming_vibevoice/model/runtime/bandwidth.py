"""How fast a device reads its memory, which is what bounds a single stream."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from wyoming_vibevoice.model.backends.pages import HugePages
from wyoming_vibevoice.model.network.backend import Backend
from wyoming_vibevoice.model.runtime.stream import FRAME_S

_PROBE_BYTES = 512 << 20  # far more than any cache


def floor_factor(backend: Backend, threads: int) -> float:
    """The real-time factor of reading every weight once a frame, and doing nothing else."""
    probe = HugePages().take(_PROBE_BYTES).view(np.int32)
    probe[:] = 1
    parts = np.array_split(probe, threads) if backend.device == "cpu" else [backend.array(probe)]
    times = []
    with ThreadPoolExecutor(len(parts)) as pool:
        for _ in range(8):
            start = time.perf_counter()
            list(pool.map(lambda part: part.max().item(), parts))
            times.append(time.perf_counter() - start)
    return backend.weight_bytes / _PROBE_BYTES * min(times) / FRAME_S
