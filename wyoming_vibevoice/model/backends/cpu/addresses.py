"""Arrays as a kernel's arguments. They are checked, since a kernel reads whatever lies there."""

import ctypes
import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wyoming_vibevoice.model.network.stored import Floats

_FLOAT = np.dtype(np.float32)


def address(array: NDArray[Any]) -> int:
    """A frame takes hundreds, and numpy's own way is slow."""
    try:
        return ctypes.addressof(ctypes.c_char.from_buffer(array))  # type: ignore[arg-type]
    except (TypeError, ValueError):  # read-only, empty or not contiguous
        if not array.flags.c_contiguous:
            raise ValueError("a kernel needs a contiguous array") from None
        return array.ctypes.data


def floats(array: Floats, *shape: int) -> int:
    if array.dtype != _FLOAT:
        raise ValueError(f"a kernel needs float32, not {array.dtype}")
    if shape and array.shape != shape:
        raise ValueError(f"a kernel needs the shape {list(shape)}, not {list(array.shape)}")
    return address(array)


def rows_of(array: Floats, *shape: int) -> tuple[int, int]:
    """The address and row stride of one row for all of that shape's rows, or of one for each."""
    if array.ndim == 1:
        return floats(array, shape[-1]), 0
    if array.shape != shape or array.ndim != 2:
        raise ValueError(f"a kernel needs the shape {list(shape)}, not {list(array.shape)}")
    return floats(array[0]), array.strides[0] // _FLOAT.itemsize


@functools.cache
def float_bits(number: float) -> int:
    return int(np.float32(number).view(np.int32))
