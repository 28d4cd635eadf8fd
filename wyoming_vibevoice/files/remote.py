"""A file to download, and whether a copy of it is right."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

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
