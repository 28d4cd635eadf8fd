"""Stands in for CUDA's graph capture on a CPU, with the same rules.

Capturing changes no state. A replay runs no Python of the stage, and reads and writes the very
tensors that the capture did. Whatever would wait for a GPU, or copy from the host, is refused.
"""

from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

_FORBIDDEN = {
    *("item", "_local_scalar_dense", "is_nonzero", "nonzero", "equal", "lift_fresh"),
    *("masked_select", "repeat_interleave"),
    "resolve_conj",  # how `numpy` and `tolist` begin
}


class _Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.calls: list[tuple[Any, Any, Any, Any]] = []

    def __torch_dispatch__(self, operation: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if operation.overloadpacket.__name__ in _FORBIDDEN:
            raise RuntimeError(f"{operation} is not permitted while capturing")
        writes = operation._schema.is_mutable
        result = args[0] if writes else operation(*args, **kwargs or {})
        self.calls.append((operation, args, kwargs or {}, result))
        return result

    def replay(self) -> None:
        for operation, args, kwargs, result in self.calls:
            fresh = tree_leaves(operation(*args, **kwargs))
            for kept, new in zip(tree_leaves(result), fresh, strict=True):
                if isinstance(kept, Tensor) and kept.data_ptr() != new.data_ptr():
                    kept.copy_(new)


def recorded_capture(work: Callable[[], Any]) -> tuple[Any, Callable[[], None]]:
    with _Recorder() as recorder:
        output = work()
    return output, recorder.replay
