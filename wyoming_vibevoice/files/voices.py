"""What is known of a voice without loading it, and the voice files that are on the disk."""

import functools
import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from wyoming_vibevoice.files.remote import RemoteFile

Version = tuple[int, ...]


@dataclass(frozen=True)
class Voice:
    name: str
    engine: str
    speaker: str  # the name without its language
    languages: tuple[str, ...]  # tags, the most exact first
    path: Path | None  # a remote engine's voices have none
    downloads: tuple[RemoteFile, ...] = field(default=(), hash=False)
    version: Version | None = None  # of a user's files, so that a replaced one is reread
    title: str = ""  # in place of the usual label
    experimental: bool = False
    model: str = ""  # of a remote's voice: it changes with what makes the sound there
    takes: frozenset[str] = frozenset()  # which of `SpeechRequest.passed_to` reach its server
    cues: frozenset[str] = frozenset()  # that it acts out, such as "laugh" for [laugh]
    any_language: bool = False  # its server tells none, and may well speak them all
    also_speaks: frozenset[str] = frozenset()  # bare codes, under which it is not offered
    spare: bool = False  # its server has it only as a fallback, so a copy here is better
    downloaded: bool = field(default=True, compare=False)  # when it was listed
    damage: str = field(default="", compare=False)  # that shows without loading it

    @property
    def all_languages(self) -> tuple[str, ...]:
        return (*self.languages, *sorted(self.also_speaks))

    def can_speak(self, language: str) -> bool:
        """Once it has been chosen, which its `languages` alone decide."""
        codes = map(base_language, self.all_languages)
        return self.any_language or base_language(language) in codes

    @property
    def label(self) -> str:
        notes = f"{self.engine}, {self.languages[0]}" + ", experimental" * self.experimental
        return self.title or f"{self.speaker} ({notes})"


def find_voice(voices: Iterable[Voice], name: str | None) -> Voice | None:
    """The voice with that name, in any letter case if none has it exactly."""
    alike = [voice for voice in voices if name and voice.name.casefold() == name.casefold()]
    return min(alike, key=lambda voice: voice.name != name, default=None)


@functools.lru_cache(256)
def base_language(tag: str) -> str:
    return re.split("[-_]", tag)[0].lower()


def voice_files(folder: Path, suffix: str) -> Iterator[tuple[str, Version]]:
    """Each file with that ending in any letter case, and its version. Every reply asks for this."""
    try:
        with os.scandir(folder) as listing:
            entries = {entry.name: entry for entry in listing}
    except OSError:
        return
    for name in sorted(entries):
        # Dot files are editors' and macOS's leftovers; an undecodable name cannot be sent.
        if not name.lower().endswith(suffix) or name[0] == "." or not name.isprintable():
            continue
        if version := _version(entries[name]):
            settings = entries.get(f"{name}.json")
            yield entries[name].path, version + (_version(settings) if settings else ())


def _version(entry: os.DirEntry[str]) -> Version:
    with suppress(OSError):
        status = entry.stat()
        return status.st_mtime_ns, status.st_size, status.st_mode, status.st_uid
    return ()


def names_in(folder: Path) -> frozenset[str]:
    """Every reply asks for this too, so a folder that has long been unchanged is not read."""
    try:
        changed_at = folder.stat().st_mtime
        recent = abs(time.time() - changed_at) < 2  # the coarsest that file systems tell
        return _names_in(folder, time.monotonic() if recent else changed_at)
    except OSError:
        return frozenset()


@functools.lru_cache(8)
def _names_in(folder: Path, version: float) -> frozenset[str]:
    return frozenset(path.name for path in folder.iterdir())
