"""Piper's voices. Each is an ONNX model, with its settings in a file beside it."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from wyoming_vibevoice.files.catalogue import EngineFiles, mirrored
from wyoming_vibevoice.files.remote import RemoteFile
from wyoming_vibevoice.files.voices import Voice, base_language

_MAX_SETTINGS_BYTES = 1 << 20
_MAX_FIELDS = 1000  # of a model, outside its graph
_GRAPH = 7 << 3 | 2  # protobuf's key for that field


class PiperFiles(EngineFiles):
    engine, suffix = "piper", ".onnx"

    def _downloads(self) -> Iterator[tuple[RemoteFile, ...]]:
        for name, files in self.entry["voices"].items():
            locale, speaker, quality = name.split("-")
            url = f"{self.entry['url']}/{base_language(locale)}/{locale}/{speaker}/{quality}/{name}"
            yield tuple(
                RemoteFile(mirrored(url + suffix), self.folder / (name + suffix), *files[part])
                for part, suffix in (("config", ".onnx.json"), ("model", ".onnx"))
            )

    def _described(self, voice: Voice) -> Voice:
        # Lower case sorts last, and Home Assistant offers the first label by default.
        speaker = voice.speaker.replace("-", " ").lower()
        return replace(voice, title=f"{speaker} (Piper, {voice.languages[0]})")

    def _check(self, path: Path) -> None:
        settings = path.with_name(f"{path.name}.json")
        if not settings.is_file():
            raise ValueError(f"{settings.name} is missing")
        with settings.open("rb") as file:
            if "phoneme_id_map" not in json.loads(file.read(_MAX_SETTINGS_BYTES)):
                raise ValueError(f"{settings.name} does not describe a Piper voice")
        with path.open("rb") as file:
            if not _has_whole_graph(file, path.stat().st_size):
                raise ValueError("it is not a whole ONNX model")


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
