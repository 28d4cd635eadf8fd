"""Keeps the 8-bit weights on disk, so that only the first start converts them."""

import logging
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from wyoming_vibevoice.errors import explain
from wyoming_vibevoice.files.download import SPARE_DISK_BYTES
from wyoming_vibevoice.files.remote import identity

_LOGGER = logging.getLogger(__name__)

LAYOUT = 1  # raise it with any change to how weights are rounded or arranged


class ConvertedWeights:
    """A cache: whatever is missing, stale or damaged is converted again."""

    def __init__(self, path: Path, checkpoint: Path) -> None:
        self._path = path
        self._source = f"{LAYOUT} {identity(checkpoint)}"
        self._file: Any = None
        self._sums: dict[str, str] = {}
        self._blobs: dict[str, Tensor] = {}
        self._changed = False
        with suppress(OSError, SafetensorError):
            file: Any = safe_open(path, framework="pt")
            if (metadata := file.metadata() or {}).get("source") == self._source:
                self._file, self._sums = file, metadata

    def fill(self, name: str, blob: Tensor, convert: Callable[[], None]) -> None:
        """Put the stored bytes into `blob`, or have `convert` write them."""
        if not self._restore(name, blob):
            convert()
            self._sums[name], self._changed = _checksum(blob), True
        self._blobs[name] = blob

    def close(self) -> None:
        self._file = None
        if self._changed:
            try:
                self._save()
            except (OSError, SafetensorError) as error:
                _LOGGER.warning(
                    "Starts stay slow, as %s cannot be written: %s", self._path, explain(error)
                )

    def _restore(self, name: str, blob: Tensor) -> bool:
        if self._file is None:
            return False
        try:
            blob.copy_(self._file.get_tensor(name))
        except (SafetensorError, RuntimeError):
            return False
        return _checksum(blob) == self._sums.get(name)

    def _save(self) -> None:
        folder = self._path.parent
        folder.mkdir(parents=True, exist_ok=True)
        for stale in folder.iterdir():  # also what a start that was killed left half written
            stale.unlink(missing_ok=True)
        needed = SPARE_DISK_BYTES + sum(map(len, self._blobs.values()))
        if shutil.disk_usage(folder).free < needed:
            raise OSError(f"it needs {needed / 1e6:,.0f} MB of free disk")
        partial = folder / f"{os.getpid()}.partial"
        try:
            save_file(self._blobs, partial, self._sums | {"source": self._source})
            partial.replace(self._path)
        finally:
            partial.unlink(missing_ok=True)


def _checksum(blob: Tensor) -> str:
    """A plain sum finds a zeroed block or a flipped bit, at the speed of memory."""
    return str(blob.numpy().view(np.uint64).sum())
