"""How fast this CPU would run the model in int4, timed on made-up weights before any download."""

import os
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wyoming_vibevoice.errors import UnavailableError
from wyoming_vibevoice.model.backends.cpu.backend import CpuBackend
from wyoming_vibevoice.model.backends.cpu.converted import kernels_folder
from wyoming_vibevoice.model.backends.cpu.linear import PackedLinear
from wyoming_vibevoice.model.backends.cpu.machine_code import kernel_image
from wyoming_vibevoice.model.backends.cpu.packing import Packing
from wyoming_vibevoice.model.backends.cpu.targets import Target, usable_targets
from wyoming_vibevoice.model.backends.pages import HugePages
from wyoming_vibevoice.model.network.backend import Linear, LinearSpec
from wyoming_vibevoice.model.network.config import WINDOW_FRAMES, WINDOW_TOKENS, ModelConfig
from wyoming_vibevoice.model.network.solvers import Sampling
from wyoming_vibevoice.model.network.stored import Stored
from wyoming_vibevoice.model.network.vibevoice import Network
from wyoming_vibevoice.model.runtime.batch import Batch
from wyoming_vibevoice.model.runtime.generation import Generation
from wyoming_vibevoice.model.runtime.noise import Noise
from wyoming_vibevoice.model.runtime.stream import FRAME_S
from wyoming_vibevoice.model.runtime.warmup import empty_voice

_SHARED_BYTES = 128 << 20  # more than most caches hold, so that weights come from memory
_SMALL = 0x3C  # repeated, it is about 0.01 both as a float and as a block's scale
_VOICE_POSITIONS = 300
_SAMPLING = Sampling(5, None, "ode")  # as by default
_FRAMES = 2, 24  # the fewest and the most that are timed


class _MadeUpFile:
    def claim(self, name: str, shape: tuple[int, ...]) -> Callable[[], Stored]:
        return lambda: np.full(shape, 0.1, np.float32)

    def claim_rows(self, name: str, shape: tuple[int, ...]) -> Callable[[NDArray[Any]], Stored]:
        return lambda numbers: np.full((*numbers.shape, *shape[1:]), 0.1, np.float32)

    def refuse_leftovers(self, unused_prefixes: tuple[str, ...]) -> None:
        pass


class _MadeUpBackend(CpuBackend):
    """Its layers take turns in one piece of memory, and nothing is converted."""

    def __init__(self, target: Target, threads: int, kernels: Path) -> None:
        super().__init__(target, "int4", threads, image=kernel_image(target, kernels))
        self._shared, self._at = HugePages().take(_SHARED_BYTES), 0
        self._shared[:] = _SMALL

    def linear(self, spec: LinearSpec) -> Linear:
        packing = Packing(spec, self.target)
        start = self._at if self._at + packing.size <= _SHARED_BYTES else 0
        self._at = start + packing.size + -packing.size % 64
        blob = self._shared[start : start + packing.size].reshape(packing.size)  # raises if short
        return PackedLinear(self.pool, spec, packing, blob)


def forecast_factor(
    config: ModelConfig,
    threads: int,
    data_dir: Path,
    stop: threading.Event,
    timed_s: float = 2.0,
) -> float:
    """The time for each second of speech, as it would be if nothing else were running.

    So it goes by CPU time: other programs make the threads wait, but add little to their work.
    """
    backend = _MadeUpBackend(usable_targets()[0], threads, kernels_folder(data_dir))
    batch = Batch(network := Network(config, _MadeUpFile(), backend), 1, 2 * _VOICE_POSITIONS)
    generation = Generation(0, empty_voice(network, _VOICE_POSITIONS), Noise(config, 0))

    def make_frame() -> None:
        reads = generation.frames % WINDOW_FRAMES == 0
        generation.order_frame(range(WINDOW_TOKENS * reads), _SAMPLING)
        batch.make([generation])
        batch.fetch([generation])

    make_frame()  # the first takes its memory from the system
    frames, until, spent_s = 0, time.monotonic() + timed_s, -backend.pool.cpu_s()
    while frames < _FRAMES[0] or (frames < _FRAMES[1] and time.monotonic() < until):
        if stop.is_set():
            raise UnavailableError("the forecast was stopped")
        make_frame()
        frames += 1
    spent_s += backend.pool.cpu_s()
    return spent_s / min(threads, os.cpu_count() or 1) / (frames * FRAME_S)
