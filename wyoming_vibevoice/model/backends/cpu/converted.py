"""Keeps the rounded weights on disk, so that only the first start converts them.

Each layer has a file of its own, so int8 and int4 share the layers that they have in common, and
a start that is cut short loses nothing. A file is the layer's bytes, then their checksum.
"""

import hashlib
import logging
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from wyoming_vibevoice.errors import explain
from wyoming_vibevoice.file_identity import identity
from wyoming_vibevoice.files.download import SPARE_DISK_BYTES
from wyoming_vibevoice.model.backends.cpu.targets import Target
from wyoming_vibevoice.model.backends.pages import Bytes
from wyoming_vibevoice.settings.ownership import make_folder, new_file

_LOGGER = logging.getLogger(__name__)

LAYOUT = 4  # raise it with any change to how weights are rounded or arranged


def kernels_folder(data_dir: Path) -> Path:
    return data_dir / "models" / "converted" / "kernels"


class ConvertedWeights:
    """A cache: whatever is missing, stale or damaged is converted again."""

    def __init__(
        self, data_dir: Path, checkpoint: Path, target: Target, layout: int = LAYOUT
    ) -> None:
        source = f"{layout} {target.name} {identity(checkpoint)}"
        self.kernels_folder = kernels_folder(data_dir)
        self._root = self.kernels_folder.parent
        self.folder = self._root / hashlib.sha256(source.encode()).hexdigest()[:16]
        self._writable = True

    def fill(self, name: str, blob: Bytes, convert: Callable[[], None]) -> None:
        """Read the blob, or else have it converted and keep it."""
        path = self.folder / name
        with suppress(OSError), path.open("rb") as file:
            if file.readinto(blob.data) == len(blob) and file.read(9) == _checksum(blob):
                return
        convert()
        try:
            if self._writable:
                self._write(path, blob)
        except OSError as error:
            self._writable = False
            _LOGGER.warning("Starts stay slow: cannot write %s: %s", self.folder, explain(error))

    def _write(self, path: Path, blob: Bytes) -> None:
        if not self.folder.is_dir():
            make_folder(self.folder)
            self._remove_stale()
        if shutil.disk_usage(self.folder).free < SPARE_DISK_BYTES + len(blob):
            raise OSError(f"less than {SPARE_DISK_BYTES / 1e6:,.0f} MB of the disk would be free")
        with new_file(path) as file:
            file.writelines([blob.data, _checksum(blob)])

    def _remove_stale(self) -> None:
        for other in set(self._root.iterdir()) - {self.folder, self.kernels_folder}:
            with suppress(OSError):
                shutil.rmtree(other) if other.is_dir() else other.unlink()


def _checksum(blob: Bytes) -> bytes:
    """A plain sum finds a zeroed block or a flipped bit, at the speed of memory."""
    return bytes(blob.view(np.uint64).sum(initial=len(blob)).data)
