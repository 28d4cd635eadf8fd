"""Weights in the type that their file has. numpy lacks bfloat16, so uint16 holds its bits."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Stored = NDArray[Any]
Floats = NDArray[np.float32]
BFLOAT16 = np.dtype("<u2")


def widened(values: Stored) -> Floats:
    if values.dtype != BFLOAT16:
        return values.astype(np.float32)
    bits = values.astype(np.uint32)
    bits <<= 16
    return bits.view(np.float32)


def joined(parts: Sequence[Stored]) -> Stored:
    if len({part.dtype for part in parts}) > 1:  # numpy would take bfloat16's bits for integers
        parts = [widened(part) for part in parts]
    return np.concatenate(parts) if len(parts) > 1 else parts[0]
