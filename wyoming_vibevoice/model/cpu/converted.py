"""Keeps the 8-bit weights on disk, so that only the first start converts them.

It needs no torch, so the file is read on another core while torch is being imported.
"""

import json
import logging
import os
import shutil
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from wyoming_vibevoice.errors import explain
from wyoming_vibevoice.file_identity import identity
from wyoming_vibevoice.files.download import SPARE_DISK_BYTES
from wyoming_vibevoice.model.pages import Bytes, HugePages

_LOGGER = logging.getLogger(__name__)

LAYOUT = 1  # raise it with any change to how weights are rounded or arranged
_ABANDONED_S = 600


class ConvertedWeights:
    """A cache: whatever is missing, stale or damaged is converted again."""

    def __init__(self, data_dir: Path, checkpoint: Path) -> None:
        self._path = data_dir / "models" / "converted" / "int8.safetensors"
        self._source = f"{LAYOUT} {identity(checkpoint)}"
        self._pages = HugePages()
        self._stored: dict[str, Bytes] | None = None
        self._used: dict[str, Bytes] = {}
        self._reading = threading.Lock()
        self._changed = False

    def read(self) -> dict[str, Bytes]:
        """What the file has that can be used. Any thread may ask, and it is read once."""
        with self._reading:
            if self._stored is None:
                self._stored = {}
                with suppress(OSError, SafetensorError):
                    self._read_into(self._stored)
            return self._stored

    def get(self, name: str, size: int, convert: Callable[[Bytes], None]) -> Bytes:
        blob = self.read().get(name)
        if blob is None or len(blob) != size:
            blob, self._changed = self._pages.take(size), True
            convert(blob)
        self._used[name] = blob
        return blob

    def close(self) -> None:
        try:
            if self._changed:
                self._save()
        except (OSError, SafetensorError) as error:
            _LOGGER.warning("Starts stay slow: cannot write %s: %s", self._path, explain(error))

    def _read_into(self, stored: dict[str, Bytes]) -> None:
        with safe_open(self._path, framework="np") as checked:
            sums = checked.metadata() or {}
        if sums.pop("source", None) != self._source:
            return
        # The library would put each tensor into memory of its own, to be copied once more.
        with self._path.open("rb") as file:
            header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
            data_start = file.tell()
            for name in sorted(sums.keys() & header.keys()):
                start, end = header[name]["data_offsets"]
                file.seek(data_start + start)
                file.readinto((blob := self._pages.take(end - start)).data)
                if len(blob) % 8 == 0 and _checksum(blob) == sums[name]:
                    stored[name] = blob

    def _save(self) -> None:
        folder = self._path.parent
        folder.mkdir(parents=True, exist_ok=True)
        self._path.unlink(missing_ok=True)
        for other in folder.iterdir():  # what a start that was killed left half written
            with suppress(OSError):
                if time.time() - other.stat().st_mtime > _ABANDONED_S:
                    other.unlink()
        needed = SPARE_DISK_BYTES + sum(map(len, self._used.values()))
        if shutil.disk_usage(folder).free < needed:
            raise OSError(f"it needs {needed / 1e6:,.0f} MB of free disk")
        sums = {name: _checksum(blob) for name, blob in self._used.items()}
        partial = folder / f"{os.getpid()}.partial"
        try:
            save_file(self._used, partial, sums | {"source": self._source})
            partial.chmod(0o644)
            partial.replace(self._path)
        finally:
            partial.unlink(missing_ok=True)


def _checksum(blob: Bytes) -> str:
    """A plain sum finds a zeroed block or a flipped bit, at the speed of memory."""
    return str(blob.view(np.uint64).sum())
