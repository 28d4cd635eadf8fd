"""Strict reading of `model.safetensors`: every tensor is asked for by name and shape."""

import json
import math
import os
import threading
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from wyoming_vibevoice.errors import ModelError, UnavailableError
from wyoming_vibevoice.model.network.stored import BFLOAT16, Stored

_TYPES: dict[str, np.dtype[Any]] = {
    "BF16": BFLOAT16,
    "F16": np.dtype("<f2"),
    "F32": np.dtype("<f4"),
}


class Checkpoint:
    """The library checks the file. It cannot read bfloat16 into numpy, so that is done here."""

    def __init__(self, path: Path, stop: threading.Event | None = None) -> None:
        self._path = path
        self._stop = stop or threading.Event()
        try:
            with safe_open(path, framework="np") as checked:
                self._unread = set(checked.keys())
            self._descriptor = os.open(path, os.O_RDONLY)
        except (OSError, SafetensorError) as error:
            raise ModelError(f"cannot read {path}: {error}") from error
        weakref.finalize(self, os.close, self._descriptor)
        header_bytes = int.from_bytes(os.pread(self._descriptor, 8, 0), "little")
        self._header = json.loads(os.pread(self._descriptor, header_bytes, 8))
        self._data_start = 8 + header_bytes

    def claim(self, name: str, shape: tuple[int, ...]) -> Callable[[], Stored]:
        start, kind = self._locate(name, shape)
        return lambda: self._read(start, np.empty(math.prod(shape), kind)).reshape(shape)

    def claim_rows(self, name: str, shape: tuple[int, ...]) -> Callable[[NDArray[Any]], Stored]:
        start, kind = self._locate(name, shape)

        def read(numbers: NDArray[Any]) -> Stored:
            rows = np.empty((numbers.size, math.prod(shape[1:])), kind)
            for number, row in zip(numbers.flat, rows, strict=True):
                if not 0 <= number < shape[0]:
                    raise IndexError(f"{name} has no row {number}")
                self._read(start + int(number) * row.nbytes, row)
            return rows.reshape(*numbers.shape, *shape[1:])

        return read

    def refuse_leftovers(self, unused_prefixes: tuple[str, ...]) -> None:
        """A tensor nobody asked for means that config.json describes a smaller network."""
        if extra := sorted(name for name in self._unread if not name.startswith(unused_prefixes)):
            raise ModelError(
                f"{self._path} has {len(extra)} tensor(s) that config.json has no place for, "
                f"such as {extra[0]}"
            )

    def _locate(self, name: str, shape: tuple[int, ...]) -> tuple[int, np.dtype[Any]]:
        if self._stop.is_set():
            raise UnavailableError("loading was stopped")
        if not (entry := self._header.get(name)):
            raise ModelError(f"{self._path} has no tensor {name}")
        if tuple(entry["shape"]) != shape:
            raise ModelError(
                f"tensor {name} in {self._path} has shape {entry['shape']}, "
                f"but config.json implies {list(shape)}"
            )
        if (kind := entry["dtype"]) not in _TYPES:
            raise ModelError(f"tensor {name} in {self._path} is {kind}, not floating point")
        self._unread.discard(name)
        return self._data_start + entry["data_offsets"][0], _TYPES[kind]

    def _read(self, start: int, into: Stored) -> Stored:
        # Not mapped: every page that was ever touched would count as the server's memory.
        if os.preadv(self._descriptor, [into.data], start) != into.nbytes:
            raise ModelError(f"{self._path} was cut short while it was in use")
        return into
