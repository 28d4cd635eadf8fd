"""How fast a device reads its memory, which is what bounds a single stream."""

import time
from concurrent.futures import ThreadPoolExecutor

import torch

from wyoming_vibevoice.model.kernels import Kernels
from wyoming_vibevoice.model.pages import HugePages
from wyoming_vibevoice.model.stream import FRAME_S

_PROBE_BYTES = 512 << 20  # far more than any cache


def floor_factor(kernels: Kernels, threads: int) -> float:
    """The real-time factor of reading every weight once a frame, and doing nothing else."""
    if kernels.device.type == "cpu":
        torch.set_num_threads(1)
        probe = torch.from_numpy(HugePages().take(_PROBE_BYTES))
        parts = probe.view(torch.float32).fill_(1).chunk(threads)
    else:
        parts = (torch.ones(_PROBE_BYTES // 4, device=kernels.device),)
    times = []
    with ThreadPoolExecutor(len(parts)) as pool:
        for _ in range(8):
            start = time.perf_counter()
            list(pool.map(lambda part: part.sum().item(), parts))
            times.append(time.perf_counter() - start)
    return kernels.weight_bytes / _PROBE_BYTES * min(times) / FRAME_S
