"""Runs a stage as a captured graph: one launch in place of hundreds."""

import logging
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from wyoming_vibevoice.errors import explain
from wyoming_vibevoice.model.devices import is_out_of_memory

_LOGGER = logging.getLogger(__name__)

# Records the work without doing it. Gives its result's buffer, and a function that does it.
Capture = Callable[[Callable[[], Any]], tuple[Any, Callable[[], None]]]


@dataclass(frozen=True)
class _Graph:
    inputs: list[Tensor | int]
    output: Any
    replay: Callable[[], None]


class Graphs:
    """One graph for each stage and set of shapes. Without a `capture`, stages just run."""

    def __init__(self, device: torch.device, capture: Capture | None) -> None:
        self._device = device
        self._capture = capture
        self._graphs: dict[object, _Graph] = {}
        self.too_large: set[object] = set()  # there was no memory to capture these

    def __len__(self) -> int:
        return len(self._graphs)

    def run(self, stage: Callable[..., Any], *arguments: Tensor | int) -> Any:
        """Tensors come from the host. The result is good until the next call."""
        key = (stage.__name__, *(a.shape if isinstance(a, Tensor) else a for a in arguments))
        queued = self._device.type == "cuda"  # a blocking copy would wait for all earlier work
        if graph := self._graphs.get(key):
            for buffer, argument in zip(graph.inputs, arguments, strict=True):
                if isinstance(buffer, Tensor) and isinstance(argument, Tensor):
                    buffer.copy_(argument, non_blocking=queued)
            graph.replay()
            return graph.output
        inputs = [
            a.to(self._device, non_blocking=queued) if isinstance(a, Tensor) else a
            for a in arguments
        ]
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


def graph_capture(device: torch.device) -> Capture | None:
    """Graphs share one pool for their intermediate tensors, since only one runs at a time."""
    if device.type != "cuda":
        return None
    side = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
    alive = weakref.WeakSet[torch.cuda.CUDAGraph]()  # a pool must not be used past its last graph

    def capture(work: Callable[[], Any]) -> tuple[Any, Callable[[], None]]:
        sibling = next(iter(alive), None)
        pool = sibling.pool() if sibling else None
        graph = torch.cuda.CUDAGraph()
        # The outer context puts the usual stream back even if ending the capture fails.
        # "thread_local" lets another thread load a voice meanwhile.
        with (
            torch.cuda.device(device),
            torch.cuda.stream(side),
            torch.cuda.graph(graph, pool, side, capture_error_mode="thread_local"),
        ):
            output = work()
        alive.add(graph)

        def replay() -> None:
            with torch.cuda.device(device):
                graph.replay()

        return output, replay

    return capture
