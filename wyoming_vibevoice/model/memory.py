"""Memory that is had straight from the system, and what running out of it looks like."""

import math
import mmap
from contextlib import suppress

import torch
from torch import Tensor

_CHUNK_BYTES = 128 << 20
_ALIGNMENT = 64


def zeros_on_demand(shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    """Takes memory only where it is written."""
    pages = _map(math.prod(shape) * dtype.itemsize, "MADV_NOHUGEPAGE")
    return torch.frombuffer(pages, dtype=dtype).view(shape)


class HugePages:
    """For weights. Streaming through small pages is a tenth slower, more in a virtual machine."""

    def __init__(self) -> None:
        self._free = memoryview(b"")

    def take(self, size: int) -> Tensor:
        """That many bytes."""
        if size > len(self._free):
            self._free = memoryview(_map(max(size, _CHUNK_BYTES), "MADV_HUGEPAGE"))
        taken, self._free = self._free[:size], self._free[size + -size % _ALIGNMENT :]
        return torch.frombuffer(taken, dtype=torch.uint8)


def is_out_of_memory(error: BaseException) -> bool:
    # Only CUDA's allocator has an exception of its own.
    signs = ("out of memory", "allocate memory", "alloc_failed")
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or (
        isinstance(error, RuntimeError | OSError) and any(s in str(error).lower() for s in signs)
    )


def _map(size: int, advice: str) -> mmap.mmap:
    pages = mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    with suppress(AttributeError, OSError):  # not every system has huge pages
        pages.madvise(getattr(mmap, advice))
    return pages
