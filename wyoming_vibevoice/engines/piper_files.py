"""Piper's voices. Each is an ONNX model, with its settings in a file beside it.

A few of the catalogue's are always listed. The others are found by name, and listed once used.
"""

import importlib.util
import json
import threading
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import BinaryIO
from urllib.parse import quote, unquote

from wyoming_vibevoice.errors import LimitError, SaveError
from wyoming_vibevoice.files.catalogue import Catalogue, CatalogueEntry, EngineFiles, mirrored
from wyoming_vibevoice.files.remote import RemoteFile
from wyoming_vibevoice.files.voices import Voice, base_language, names_in
from wyoming_vibevoice.settings.ownership import ensure_file, make_folder

MAX_ADDED_VOICES = 50  # Wyoming has no authentication, and the whole catalogue is 13 GB

_MAX_SETTINGS_BYTES = 1 << 20
_MAX_FIELDS = 1000  # of a model, outside its graph
_GRAPH = 7 << 3 | 2  # protobuf's key for that field
# Of the phonemisers that Piper does not bring along: a module of theirs, and Piper's extra for it.
_LIBRARIES = {"japanese": ("pyopenjtalk", "ja"), "pinyin": ("g2pw", "zh"), "thai": ("tltk", "th")}
_BUILT_IN = ("espeak", "text", "hebrew")


@cache
def why_unreadable(phonemiser: str) -> str:
    """Why a voice with that `phoneme_type` cannot speak here, if it cannot."""
    if phonemiser in _BUILT_IN:
        return ""
    if phonemiser not in _LIBRARIES:
        return f"it needs the phonemiser {phonemiser[:40]!r}, which Piper does not have"
    module, extra = _LIBRARIES[phonemiser]
    if importlib.util.find_spec(module):
        return ""
    add_on = "turn on its option japanese" if extra == "ja" else "choose another voice"
    advice = f"install piper-tts[{extra}], or in the add-on {add_on}"
    return f"it needs the {phonemiser} phonemiser; {advice}"


def model_of(voice: Voice) -> tuple[Voice, str]:
    """The voice that its speakers share, and which of them this is, if it is one."""
    assert voice.path
    name = voice.path.stem
    return replace(voice, name=name, speaker="", title=""), voice.name[len(name) + 1 :]


class PiperFiles(EngineFiles):
    engine, suffix = "piper", ".onnx"

    def __init__(self, catalogue: Catalogue) -> None:
        super().__init__(catalogue)
        self._usual = frozenset(self.entry["usual_voices"])
        self._old_names = {
            old.casefold(): name.casefold()
            for name, facts in self.entry["voices"].items()
            for old in facts.get("old_names", ())
        }
        self._known: dict[str, Voice] = {}  # as of the last listing, by name in lower case
        self._listed: frozenset[str] = frozenset()
        self._own_speakers: dict[Path, list[str]] = {}
        self._adding = threading.Lock()

    def voices(self) -> list[Voice]:
        every, added = super().voices(), self._added()
        self._known = {voice.name.casefold(): voice for voice in every}
        voices = [
            voice
            for voice in every
            if voice.version
            or (not voice.damage and (voice.downloaded or voice.name in self._usual))
        ]
        voices += [voice for name in added if (voice := self.find(name)) and not voice.damage]
        by_name = {voice.name: voice for voice in voices}
        self._listed = frozenset(by_name)
        return list(by_name.values())

    def find(self, name: str) -> Voice | None:
        """By its name or an old one, with `:SPEAKER` as a name or a number. Reads no file."""
        model, _, asked = name.casefold().partition(":")
        voice = self._known.get(model) or self._known.get(self._old_names.get(model, ""))
        if not (voice and asked):
            return voice
        speakers = self._speakers(voice)
        by_number = {str(number): speaker for number, speaker in enumerate(speakers)}
        speaker = next((s for s in speakers if s.casefold() == asked), by_number.get(asked))
        if not speaker:
            return None
        name, title = f"{voice.name}:{speaker}", f"{voice.speaker}, {speaker}"
        return self._described(replace(voice, name=name, speaker=title))

    def catalogue(self) -> list[CatalogueEntry]:
        self.voices()
        page = self.entry["url"].replace("/resolve/", "/blob/")
        return [
            CatalogueEntry(
                voice=(voice := self._known[name.casefold()]),
                speakers=self._speakers(voice),
                size=facts["model"][1],
                licence=facts.get("licence"),
                trained_from=facts.get("trained_from"),
                card=f"{page}/{_folder_of(name)}/MODEL_CARD",
                permanent=name in self._usual or bool(voice.version),
            )
            for name, facts in self.entry["voices"].items()
        ]

    def lists(self, voice: Voice) -> bool:
        return voice.name in self._listed

    def add(self, voice: Voice) -> None:
        """An empty file notes it, outside the downloads so that a backup keeps the list."""
        note = self._catalogue.added_folder / quote(voice.name)
        with self._adding:
            if len({*self._added(), voice.name}) > MAX_ADDED_VOICES:
                raise LimitError(
                    f"cannot add {voice.name}: {MAX_ADDED_VOICES} voices have been added, which is "
                    "the limit; remove some on the page"
                )
            try:
                make_folder(note.parent)
                ensure_file(note)
            except OSError as error:
                raise SaveError(f"cannot add {voice.name}: {error}") from error

    def remove(self, voice: Voice) -> None:
        """Its speakers and its download go with it, unless it is itself only a speaker."""
        names = [name for name in self._added() if voice.name in (name, name.partition(":")[0])]
        paths = [self._catalogue.added_folder / quote(name) for name in names]
        paths += [] if model_of(voice)[1] else [file.path for file in voice.downloads]
        try:
            for path in paths:
                path.unlink(missing_ok=True)
        except OSError as error:
            raise SaveError(f"cannot remove {voice.name}: {error}") from error

    def _added(self) -> Iterable[str]:
        return sorted(map(unquote, names_in(self._catalogue.added_folder)))

    def _speakers(self, voice: Voice) -> list[str]:
        if voice.version and voice.path:
            return self._own_speakers.get(voice.path, [])
        return str(self.entry["voices"][voice.name].get("speakers", "")).split()

    def _downloads(self) -> Iterator[tuple[RemoteFile, ...]]:
        for name, files in self.entry["voices"].items():
            url = mirrored(f"{self.entry['url']}/{_folder_of(name)}/{name}")
            yield tuple(
                RemoteFile(url + suffix, self.folder / (name + suffix), *files[part])
                for part, suffix in (("config", ".onnx.json"), ("model", ".onnx"))
            )

    def _described(self, voice: Voice) -> Voice:
        # Lower case sorts last, and Home Assistant offers the first label by default.
        speaker = voice.speaker.replace("-", " ").lower()
        return replace(voice, title=f"{speaker} (Piper, {voice.languages[0]})")

    def _obstacle(self, name: str) -> str:
        why = why_unreadable(self.entry["voices"][name].get("phonemiser", "espeak"))
        return why and f"cannot use the voice {name}: {why}"

    def _check(self, path: Path) -> None:
        settings = path.with_name(f"{path.name}.json")
        if not settings.is_file():
            raise ValueError(f"{settings.name} is missing")
        with settings.open("rb") as file:
            config = json.loads(file.read(_MAX_SETTINGS_BYTES))
        if "phoneme_id_map" not in config:
            raise ValueError(f"{settings.name} does not describe a Piper voice")
        if why := why_unreadable(config.get("phoneme_type", "espeak")):
            raise ValueError(why)
        numbers = config.get("speaker_id_map") or {}
        self._own_speakers[path] = sorted(numbers, key=numbers.__getitem__)
        with path.open("rb") as file:
            if not _has_whole_graph(file, path.stat().st_size):
                raise ValueError("it is not a whole ONNX model")


def _folder_of(name: str) -> str:
    return f"{base_language(name)}/{name.replace('-', '/')}"


def _has_whole_graph(file: BinaryIO, size: int) -> bool:
    """Steps over protobuf's fields, which shows a file that was cut short without loading it."""
    for _ in range(_MAX_FIELDS):
        key, value = _number(file), _number(file)
        if key == _GRAPH:
            return file.tell() + value < size
        file.seek(value if key & 7 == 2 else 0, 1)
    return False


def _number(file: BinaryIO) -> int:
    number = 0
    for shift in range(0, 56, 7):
        byte = int.from_bytes(file.read(1))
        number |= (byte & 127) << shift
        if byte < 128:
            break
    return number
