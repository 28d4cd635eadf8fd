"""Seconds spent in each stage, and the frames they made."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from wyoming_vibevoice.model.network.backend import Backend


class StageClock:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self.exact = False  # a GPU's stages can be told apart only by waiting after each
        self.reset()

    def reset(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self.frames = 0

    @contextmanager
    def __call__(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        if self.exact:
            self._backend.wait()
        self.seconds[stage] += time.perf_counter() - start
