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

MAX_GRAPHS = 256  # further shapes always run eagerly


@dataclass(frozen=True)
class _Graph:
    inputs: list[Array | int]
    output: Any
    replay: Callable[[], None]


class Graphs:
    """One graph for each stage and set of shapes.

    A capture would stall every reply, so a new shape runs eagerly until `capture_next` is called.
    """

    def __init__(self, backend: Backend, capture: Capture | None) -> None:
        self._backend = backend
        self._capture = capture
        self._graphs: dict[object, _Graph] = {}
        self._missed: dict[object, tuple[Callable[..., Any], list[Array | int]]] = {}
        self.too_large: set[object] = set()  # there was no memory to capture these

    def __len__(self) -> int:
        return len(self._graphs)

    def run(self, stage: Callable[..., Any], *arguments: NDArray[Any] | int) -> Any:
        """The result is good until the next call."""
        key = (stage.__name__, *(a.shape if isinstance(a, np.ndarray) else a for a in arguments))
        if graph := self._graphs.get(key):
            for buffer, argument in zip(graph.inputs, arguments, strict=True):
                if isinstance(argument, np.ndarray) and argument.size:
                    self._backend.array(argument, into=buffer)
            graph.replay()
            return graph.output
        inputs = [self._backend.array(a) if isinstance(a, np.ndarray) else a for a in arguments]
        output = stage(*inputs)  # which is also the warm-up that a capture needs
        has_room = len(self._graphs) + len(self._missed) < MAX_GRAPHS
        if self._capture and has_room and key not in self.too_large:
            self._missed[key] = (stage, inputs)
        return output

    def capture_next(self) -> bool:
        """Capture the earliest shape that has run eagerly. False if there is none."""
        if not (self._capture and self._missed):
            return False
        key = next(iter(self._missed))
        stage, inputs = self._missed.pop(key)
        try:
            self._graphs[key] = _Graph(inputs, *self._capture(lambda: stage(*inputs)))
        except Exception as error:
            if is_out_of_memory(error):
                self.too_large.add(key)
            else:
                self.give_up(f"capturing one failed: {explain(error)}")
        return True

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
        self._missed.clear()
