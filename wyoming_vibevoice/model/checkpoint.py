"""Strict reading of `model.safetensors`: every tensor is asked for by name and shape."""

import math
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from torch import Tensor

from wyoming_vibevoice.errors import ModelError, UnavailableError

_SMALL_VALUES = 1 << 14


class Checkpoint:
    def __init__(self, path: Path, stop: threading.Event | None = None) -> None:
        self._path = path
        self._stop = stop or threading.Event()
        self._file = self._open()  # for small tensors
        names = self._file.keys()
        self._slices = {name: self._file.get_slice(name) for name in names}
        self._unread = set(names)

    def claim(self, name: str, shape: tuple[int, ...]) -> Callable[[], Tensor]:
        """Check the tensor now. The function gives it as stored, backed by the file."""
        if self._stop.is_set():
            raise UnavailableError("loading was stopped")
        if name not in self._slices:
            raise ModelError(f"{self._path} has no tensor {name}")
        if tuple(found := self._slices[name].get_shape()) != shape:
            raise ModelError(
                f"tensor {name} in {self._path} has shape {found}, "
                f"but config.json implies {list(shape)}"
            )
        if (kind := self._slices[name].get_dtype()) not in ("BF16", "F16", "F32"):
            raise ModelError(f"tensor {name} in {self._path} is {kind}, not floating point")
        self._unread.discard(name)
        # A mapping of its own ends with the tensor; one for the whole load would grow to 2 GB.
        small = math.prod(shape) <= _SMALL_VALUES
        return lambda: (self._file if small else self._open()).get_tensor(name)

    def refuse_leftovers(self, unused_prefixes: tuple[str, ...]) -> None:
        """A tensor nobody asked for means that config.json describes a smaller network."""
        if extra := sorted(name for name in self._unread if not name.startswith(unused_prefixes)):
            raise ModelError(
                f"{self._path} has {len(extra)} tensor(s) that config.json has no place for, "
                f"such as {extra[0]}"
            )

    def _open(self) -> Any:
        try:
            return safe_open(self._path, framework="pt")
        except (OSError, SafetensorError) as error:
            raise ModelError(f"cannot read {self._path}: {error}") from error
