"""Seconds spent in each stage, and the frames they made."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import torch


class StageClock:
    def __init__(self, device: torch.device) -> None:
        self._device = device
        self.exact = False  # a GPU's stages can be told apart only by waiting after each
        self.reset()

    def reset(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self.frames = 0

    @contextmanager
    def __call__(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        if self.exact and self._device.type != "cpu":
            torch.accelerator.synchronize(self._device)
        self.seconds[stage] += time.perf_counter() - start
