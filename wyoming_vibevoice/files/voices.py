"""What is known of a voice without opening it, and the voice files that users add."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from wyoming_vibevoice.files.remote import RemoteFile


@dataclass(frozen=True)
class Voice:
    name: str
    engine: str
    label: str
    languages: tuple[str, ...]  # tags, the most exact first
    path: Path
    downloads: tuple[RemoteFile, ...] = ()
    version: tuple[int, int] | None = None  # of a user's file, so that a replaced one is reread


def base_language(tag: str) -> str:
    return re.split("[-_]", tag)[0].lower()


def voice_files(folder: Path, suffix: str) -> Iterator[tuple[Path, tuple[int, int]]]:
    """Each file with that ending in any letter case, and its version."""
    try:
        paths = sorted(folder.iterdir())
    except OSError:
        return
    for path in paths:
        # Dot files are editors' and macOS's leftovers; an undecodable name cannot be sent.
        if path.suffix.lower() != suffix or path.name[0] == "." or not path.name.isprintable():
            continue
        try:
            status = path.stat()
        except OSError:
            continue
        yield path, (status.st_mtime_ns, status.st_size)
