"""VibeVoice's model files and voices: the pinned ones, or those of a --model folder."""

import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from wyoming_vibevoice.files.catalogue import Catalogue, EngineFiles, mirrored
from wyoming_vibevoice.files.remote import RemoteFile
from wyoming_vibevoice.files.voices import Voice, base_language
from wyoming_vibevoice.model.loading.archive import Archive


class VibeVoiceFiles(EngineFiles):
    engine, suffix = "vibevoice", ".pt"

    def __init__(self, catalogue: Catalogue) -> None:
        super().__init__(catalogue)
        if catalogue.model:
            self.folder, self.entry = catalogue.model, self.entry | {"files": {}, "voices": {}}
            self._user_folders.insert(0, self.folder / "voices")

    def shared(self) -> list[RemoteFile]:
        return [
            RemoteFile(mirrored(file["url"]), self.folder / name, file["checksum"], file["size"])
            for name, file in self.entry["files"].items()
        ]

    def _downloads(self) -> Iterator[tuple[RemoteFile]]:
        site = self._catalogue.voices_mirror or self.entry["voices_url"]
        for name, blob in self.entry["voices"].items():
            yield (RemoteFile(f"{site}/{name}.pt", self.folder / "voices" / f"{name}.pt", blob),)

    def _described(self, voice: Voice) -> Voice:
        experimental = base_language(voice.languages[0]) != "en"
        notes = voice.languages[0] + ", experimental" * experimental
        title = f"{voice.speaker.replace('_', ', ')} ({notes})"
        return replace(voice, title=title, experimental=experimental)

    def _check(self, path: Path) -> None:
        with zipfile.ZipFile(path) as file:
            Archive(file)
