"""Runs a stage as a captured graph: one launch in place of hundreds."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wyoming_vibevoice.errors import explain
from wyoming_vibevoice.model.backends.memory import is_out_of_memory
from wyoming_vibevoice.model.network.backend import Array, Backend, Capture

_LOGGER = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Graph:
    inputs: list[Array | int]
    output: Any
    replay: Callable[[], None]


class Graphs:
    """One graph for each stage and set of shapes. Without a `capture`, stages just run."""

    def __init__(self, backend: Backend, capture: Capture | None) -> None:
        self._backend = backend
        self._capture = capture
        self._graphs: dict[object, _Graph] = {}
        self.too_large: set[object] = set()  # there was no memory to capture these

    def __len__(self) -> int:
        return len(self._graphs)

    def run(self, stage: Callable[..., Any], *arguments: NDArray[Any] | int) -> Any:
        """The result is good until the next call."""
        key = (stage.__name__, *(a.shape if isinstance(a, np.ndarray) else a for a in arguments))
        if graph := self._graphs.get(key):
            for buffer, argument in zip(graph.inputs, arguments, strict=True):
                if isinstance(argument, np.ndarray):
                    self._backend.array(argument, into=buffer)
            graph.replay()
            return graph.output
        inputs = [self._backend.array(a) if isinstance(a, np.ndarray) else a for a in arguments]
        output = stage(*inputs)  # which is also the warm-up that a capture needs
        if self._capture and key not in self.too_large:
            try:
                self._graphs[key] = _Graph(inputs, *self._capture(lambda: stage(*inputs)))
            except Exception as error:
                if is_out_of_memory(error):
                    self.too_large.add(key)
                else:
                    self.give_up(f"capturing one failed: {explain(error)}")
        return output

    @contextmanager
    def bypassed(self) -> Iterator[None]:
        kept, self._graphs, self._capture = (self._graphs, self._capture), {}, None
        try:
            yield
        finally:
            self._graphs, self._capture = kept

    def give_up(self, cause: str) -> None:
        _LOGGER.warning("Running without graphs, which is slower, because %s", cause)
        self._capture = None
        self._graphs.clear()
