"""Memory that is had straight from the system, in pages of the size that suits its use."""

import mmap
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]

_CHUNK_BYTES = 128 << 20
_ALIGNMENT = 64


def zeros_on_demand(size: int) -> Bytes:
    """Takes memory only where it is written."""
    return _map(size, "MADV_NOHUGEPAGE")


class HugePages:
    """For weights, which stream faster through them, most of all in a virtual machine."""

    def __init__(self) -> None:
        self._free: Bytes = np.empty(0, np.uint8)

    def take(self, size: int) -> Bytes:
        if size > len(self._free):
            self._free = _map(max(size, _CHUNK_BYTES), "MADV_HUGEPAGE")
        taken, self._free = self._free[:size], self._free[size + -size % _ALIGNMENT :]
        return taken


def _map(size: int, advice: str) -> Bytes:
    pages = mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    with suppress(AttributeError, OSError):  # not every system has huge pages
        pages.madvise(getattr(mmap, advice))
    return np.frombuffer(pages, np.uint8)
