"""A file to download, and whether a copy of it is right."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from wyoming_vibevoice.file_identity import identity
from wyoming_vibevoice.settings.ownership import make_folder, new_file

MAX_UNSIZED_BYTES = 16 << 20


@dataclass(frozen=True)
class RemoteFile:
    url: str
    path: Path
    checksum: str  # "sha256:…", "md5:…", or "git:…" for a git blob id
    size: int | None = None

    @property
    def max_size(self) -> int:
        return MAX_UNSIZED_BYTES if self.size is None else self.size

    def is_in_place(self) -> bool:
        """Like `matches`, but a file that has not changed since it last matched is not read."""
        with suppress(OSError):
            if self._record.read_bytes() == self._state():
                return True
        if matches := self.matches(self.path):
            self.record_as_checked()
        return matches

    def record_as_checked(self) -> None:
        with suppress(OSError), self.path.open("rb") as file:
            os.fsync(file.fileno())  # or a power cut could leave the record and lose the file
            make_folder(self._record.parent)
            with new_file(self._record) as record:
                record.write(self._state())

    def matches(self, copy: Path) -> bool:
        """Reads the whole copy, so keep it off the event loop."""
        if not copy.is_file():
            return False
        size = copy.stat().st_size
        if self.size not in (None, size):
            return False
        kind, _, wanted = self.checksum.partition(":")
        digest = hashlib.sha1(b"blob %d\0" % size) if kind == "git" else hashlib.new(kind)
        with copy.open("rb") as file:
            return hashlib.file_digest(file, lambda: digest).hexdigest() == wanted

    @property
    def _record(self) -> Path:
        return self.path.parent / ".checked" / self.path.name

    def _state(self) -> bytes:
        return f"{self.checksum} {identity(self.path)}".encode()
