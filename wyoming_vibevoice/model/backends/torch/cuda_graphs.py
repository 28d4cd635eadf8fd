"""Captures work as CUDA graphs."""

import weakref
from collections.abc import Callable
from typing import Any

import torch

from wyoming_vibevoice.model.network.backend import Capture


def graph_capture(device: torch.device) -> Capture:
    """Graphs share one pool for their intermediate tensors, since only one runs at a time."""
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
