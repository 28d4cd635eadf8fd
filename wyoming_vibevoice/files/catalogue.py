"""The catalogue in `voices/`, laid over the data folder and the user's own voice files."""

import functools
import os
import re
import tomllib
from pathlib import Path
from typing import Any, Self

from wyoming_vibevoice.files.remote import RemoteFile
from wyoming_vibevoice.files.voices import Voice, base_language, voice_files
from wyoming_vibevoice.settings import Settings

_PACKAGE = Path(__file__).parent.parent
_REMEMBERED_FILES = 512
_LANGUAGE_PREFIX = re.compile(r"([a-z]{2,3})(?:[-_]([A-Z]{2}))?[-_]")


def read_bundled(name: str) -> dict[str, Any]:
    """A TOML file from `voices/`."""
    # A wheel has the folder inside the package; a checkout has it alongside.
    root = _PACKAGE if (_PACKAGE / "voices").is_dir() else _PACKAGE.parent
    return tomllib.loads((root / "voices" / name).read_text(encoding="utf-8"))


def read_catalogue() -> dict[str, Any]:
    return read_bundled("catalogue.toml")


class Catalogue:
    def __init__(
        self,
        data_dir: Path,
        model: Path | None,
        entries: dict[str, Any] | None = None,
        *,
        voices_dir: Path | None = None,
    ) -> None:
        self._entries = entries or read_catalogue()
        self._pinned = model is None
        self.model_folder = model or data_dir / "models" / "vibevoice"
        self._piper_folder = data_dir / "models" / "piper"
        self.user_folder = voices_dir or data_dir / "voices"
        self._file_voice = functools.lru_cache(_REMEMBERED_FILES)(
            lambda engine, path, version: self._voice(engine, Path(path), version=version)
        )

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(settings.data_dir, settings.model, voices_dir=settings.voices_dir)

    def default_voice(self, engine: str) -> str:
        return str(self._entries[engine]["default_voice"])

    def model_files(self) -> list[RemoteFile]:
        return [
            RemoteFile(_url(file["url"]), self.model_folder / name, file["checksum"], file["size"])
            for name, file in self._entries["vibevoice"]["files"].items()
            if self._pinned
        ]

    def languages_of(self, voice_name: str) -> tuple[str, ...]:
        """The tags implied by a name like `sp-Spk0_woman` or `de_DE-thorsten-high`, if any."""
        prefix = _LANGUAGE_PREFIX.match(voice_name)
        if not prefix:
            return ()
        if prefix[2]:
            return f"{prefix[1]}-{prefix[2]}", prefix[1]
        languages = self._entries["languages"]
        known = languages.get(prefix[1]) or next(
            (tags for tags in languages.values() if prefix[1] in tags), ()
        )
        return tuple(known)

    def vibevoice_voices(self) -> list[Voice]:
        """Lists folders, so keep it off the event loop. A user's file replaces its namesake."""
        if self._pinned:
            return self._with_files(self._pinned_vibevoice, "vibevoice", ".pt", [self.user_folder])
        folders = [self.model_folder / "voices", self.user_folder]
        return self._with_files([], "vibevoice", ".pt", folders)

    def piper_voices(self) -> list[Voice]:
        """Like `vibevoice_voices`."""
        return self._with_files(self._pinned_piper, "piper", ".onnx", [self.user_folder])

    def _with_files(
        self, pinned: list[Voice], engine: str, suffix: str, folders: list[Path]
    ) -> list[Voice]:
        voices = {voice.name: voice for voice in pinned}
        for folder in folders:
            for path, version in voice_files(folder, suffix):
                voice = self._file_voice(engine, path, version)
                voices[voice.name] = voice
        return list(voices.values())

    @functools.cached_property
    def _pinned_vibevoice(self) -> list[Voice]:
        entry, folder = self._entries["vibevoice"], self.model_folder / "voices"
        files = (
            RemoteFile(f"{entry['voices_url']}/{name}.pt", folder / f"{name}.pt", blob)
            for name, blob in entry["voices"].items()
        )
        return [self._voice("vibevoice", file.path, downloads=(file,)) for file in files]

    @functools.cached_property
    def _pinned_piper(self) -> list[Voice]:
        entry, voices = self._entries["piper"], []
        for name, files in entry["voices"].items():
            locale, speaker, quality = name.split("-")
            url = _url(
                f"{entry['url']}/{base_language(locale)}/{locale}/{speaker}/{quality}/{name}"
            )
            downloads = tuple(
                RemoteFile(url + suffix, self._piper_folder / (name + suffix), *files[part])
                for part, suffix in (("config", ".onnx.json"), ("model", ".onnx"))
            )
            voices.append(self._voice("piper", downloads[-1].path, downloads=downloads))
        return voices

    def _voice(self, engine: str, path: Path, **source: Any) -> Voice:
        name = path.stem
        languages = self.languages_of(name)
        speaker = _LANGUAGE_PREFIX.sub("", name, count=1) if languages else name
        english = tuple(self._entries["languages"]["en"])
        return Voice(name, engine, speaker, languages or english, path, **source)


def _url(url: str) -> str:
    """Follow the Hugging Face clients' setting for a mirror."""
    hub = "https://huggingface.co"
    return url.replace(hub, (os.environ.get("HF_ENDPOINT") or hub).rstrip("/"), 1)
