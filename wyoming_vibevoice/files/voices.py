"""What is known of a voice without opening it, and the voice files that users add."""

import functools
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from wyoming_vibevoice.files.remote import RemoteFile


@dataclass(frozen=True)
class Voice:
    name: str
    engine: str
    speaker: str  # the name without its language
    languages: tuple[str, ...]  # tags, the most exact first
    path: Path | None  # a remote engine's voices have none
    downloads: tuple[RemoteFile, ...] = ()
    version: tuple[int, int] | None = None  # of a user's file, so that a replaced one is reread

    @property
    def experimental(self) -> bool:
        return self.engine == "vibevoice" and base_language(self.languages[0]) != "en"

    @property
    def label(self) -> str:
        if self.path is None:
            return f"{self.speaker} ({self.engine}, {self.languages[0]})"
        if self.engine == "piper":
            # Lower case sorts last, and Home Assistant offers the first label by default.
            return f"{self.speaker.replace('-', ' ').lower()} (Piper, {self.languages[0]})"
        notes = self.languages[0] + (", experimental" if self.experimental else "")
        return f"{self.speaker.replace('_', ', ')} ({notes})"


def find_voice(voices: Iterable[Voice], name: str | None) -> Voice | None:
    """The voice with that name, in any letter case if none has it exactly."""
    alike = [voice for voice in voices if name and voice.name.casefold() == name.casefold()]
    return min(alike, key=lambda voice: voice.name != name, default=None)


@functools.lru_cache(256)
def base_language(tag: str) -> str:
    return re.split("[-_]", tag)[0].lower()


def voice_files(folder: Path, suffix: str) -> Iterator[tuple[str, tuple[int, int]]]:
    """Each file with that ending in any letter case, and its version. Every reply asks for this."""
    try:
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
    except OSError:
        return
    for entry in entries:
        # Dot files are editors' and macOS's leftovers; an undecodable name cannot be sent.
        name = entry.name
        if not name.lower().endswith(suffix) or name[0] == "." or not name.isprintable():
            continue
        try:
            status = entry.stat()
        except OSError:
            continue
        yield entry.path, (status.st_mtime_ns, status.st_size)
