"""The catalogue in `voices/`, laid over the data folder and the user's own voice files."""

import functools
import os
import re
import tomllib
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from wyoming_vibevoice.files.remote import RemoteFile
from wyoming_vibevoice.files.voices import Version, Voice, names_in, voice_files
from wyoming_vibevoice.settings import Settings

_PACKAGE = Path(__file__).parent.parent
_REMEMBERED_FILES = 512
_LANGUAGE_PREFIX = re.compile(r"([a-z]{2,3})(?:[-_]([A-Z]{2}))?[-_]")
_SAME_LANGUAGE = {"no": ("nb",)}  # Home Assistant's Norwegian is Bokmål


def read_bundled(name: str) -> dict[str, Any]:
    """A TOML file from `voices/`."""
    # A wheel has the folder inside the package; a checkout has it alongside.
    root = _PACKAGE if (_PACKAGE / "voices").is_dir() else _PACKAGE.parent
    return tomllib.loads((root / "voices" / name).read_text(encoding="utf-8"))


def read_catalogue() -> dict[str, Any]:
    entries = read_bundled("catalogue.toml")
    return entries | {name: dict(_read_once(f"{name}.toml")) for name in entries["include"]}


_read_once = functools.cache(read_bundled)


@dataclass(frozen=True)
class CatalogueEntry:
    """A voice that can be added to those on offer."""

    voice: Voice
    speakers: list[str]  # each is a voice too, as NAME:SPEAKER
    size: int
    licence: str | None  # of its recordings
    trained_from: str | None  # a voice that is not free for commercial use
    card: str  # the address of its makers' own account of it
    permanent: bool  # it cannot be taken off the list


class Catalogue:
    def __init__(
        self,
        data_dir: Path,
        model: Path | None,
        entries: dict[str, Any] | None = None,
        *,
        voices_dir: Path | None = None,
        voices_mirror: str | None = None,
    ) -> None:
        self.entries = entries or read_catalogue()  # an engine's are under its name
        self.model = model
        self.downloads_folder = data_dir / "models"
        self.user_folder = voices_dir or data_dir / "voices"
        self.added_folder = data_dir / "added-voices"
        self.voices_mirror = voices_mirror

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(
            settings.data_dir,
            settings.model,
            voices_dir=settings.voices_dir,
            voices_mirror=settings.voices_mirror,
        )

    def languages_of(self, voice_name: str) -> tuple[str, ...]:
        """The tags implied by a name like `sp-Spk0_woman` or `de_DE-thorsten-high`, if any."""
        prefix = _LANGUAGE_PREFIX.match(voice_name)
        if not prefix:
            return ()
        if prefix[2]:
            codes = prefix[1], *_SAME_LANGUAGE.get(prefix[1], ())
            return tuple(tag for code in codes for tag in (f"{code}-{prefix[2]}", code))
        languages = self.entries["languages"]
        known = languages.get(prefix[1]) or next(
            (tags for tags in languages.values() if prefix[1] in tags), ()
        )
        return tuple(known)

    def gender_of(self, voice_name: str) -> str | None:
        """By the name alone, so that it is known of a remote's voices too."""
        patterns = self.entries["genders"].items()
        return next((gender for gender, names in patterns if re.search(names, voice_name)), None)

    def voice(self, engine: str, path: Path) -> Voice:
        name = path.stem
        languages = self.languages_of(name)
        speaker = _LANGUAGE_PREFIX.sub("", name, count=1) if languages else name
        english = tuple(self.entries["languages"]["en"])
        return Voice(name, engine, speaker, languages or english, path)


class EngineFiles(ABC):
    """A local engine's voices: the pinned ones, and those that the user has added."""

    engine: str
    suffix: str  # of its voice files

    def __init__(self, catalogue: Catalogue) -> None:
        self.entry = catalogue.entries[self.engine]
        self.folder = catalogue.downloads_folder / self.engine
        self._catalogue = catalogue
        self._user_folders = [catalogue.user_folder]
        self._user_voice = functools.lru_cache(_REMEMBERED_FILES)(self._examine)

    @abstractmethod
    def _downloads(self) -> Iterable[tuple[RemoteFile, ...]]:
        """Of each pinned voice, its own file last. All are in one folder."""

    @abstractmethod
    def _described(self, voice: Voice) -> Voice:
        """With its title."""

    @abstractmethod
    def _check(self, path: Path) -> None:
        """Raises if a quick look shows that it is no voice."""

    def _obstacle(self, name: str) -> str:
        """Why a pinned voice cannot speak here, if it cannot."""
        return ""

    def voices(self) -> list[Voice]:
        """Lists folders, so keep it off the event loop. A user's file replaces its namesake."""
        pinned = self._pinned
        on_disk = names_in(pinned[0][0].downloads[0].path.parent) if pinned else ()
        voices = {
            present.name: present if present.name + self.suffix in on_disk else absent
            for present, absent in pinned
        }
        for folder in self._user_folders:
            for path, version in voice_files(folder, self.suffix):
                voice = self._user_voice(path, version)
                voices[voice.name] = voice
        return list(voices.values())

    @functools.cached_property
    def _pinned(self) -> list[tuple[Voice, Voice]]:
        """Each as it is once downloaded, and before."""
        voices = [
            replace(self._voice(f[-1].path), downloads=f, damage=self._obstacle(f[-1].path.stem))
            for f in self._downloads()
        ]
        return [(voice, replace(voice, downloaded=False)) for voice in voices]

    def _voice(self, path: Path) -> Voice:
        return self._described(self._catalogue.voice(self.engine, path))

    def _examine(self, name: str, version: Version) -> Voice:
        voice = replace(self._voice(path := Path(name)), version=version)
        try:
            if not path.is_file():  # a pipe would never end
                raise ValueError("it is not a file")
            self._check(path)
        except Exception as error:  # a damaged file can raise nearly anything
            return replace(voice, damage=f"cannot use the voice file {path}: {error}")
        return voice


def mirrored(url: str) -> str:
    """Follow the Hugging Face clients' setting for a mirror."""
    hub = "https://huggingface.co"
    return url.replace(hub, (os.environ.get("HF_ENDPOINT") or hub).rstrip("/"), 1)
