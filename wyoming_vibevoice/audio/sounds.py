"""The sounds that a text or a preset can name: the files of one folder, and the built-in ones."""

import functools
import hashlib
import logging
import math
import unicodedata
from contextlib import suppress
from pathlib import Path

import numpy as np

from wyoming_vibevoice.audio import SAMPLE_RATE, Samples
from wyoming_vibevoice.audio.chimes import TUNES, synthesise
from wyoming_vibevoice.audio.decoder import decode
from wyoming_vibevoice.audio.leveler import REFERENCE_LUFS
from wyoming_vibevoice.audio.loudness import loudness
from wyoming_vibevoice.errors import SoundError
from wyoming_vibevoice.file_identity import identity
from wyoming_vibevoice.settings import Settings

_LOGGER = logging.getLogger(__name__)

MAX_SOUND_S = 60
MAX_FILE_BYTES = 100_000_000
_MAX_LIFT_DB = 24
_FADE_S = 0.003  # so that a file which starts or stops in mid-wave does not click


class Sounds:
    """Every method reads files, so keep them off the event loop.

    A name is only ever compared with the folder's listing. No path is made from it.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @classmethod
    def of(cls, settings: Settings) -> "Sounds":
        return cls(settings.sounds_dir or settings.data_dir / "sounds")

    def names(self) -> list[str]:
        names = {_key(name): name for name in TUNES}
        with suppress(SoundError):
            names |= {_key(path.stem): path.stem for path in self._files()}
        return [names[key] for key in sorted(names)]

    def version(self) -> str:
        """Differs once a file has been added, changed or removed."""
        facts = []
        with suppress(SoundError):
            for path in self._files():
                with suppress(OSError):
                    facts.append((path.name, (status := path.stat()).st_size, status.st_mtime_ns))
        return hashlib.sha256(ascii(facts).encode()).hexdigest()

    def find(self, name: str) -> Samples | None:
        with suppress(SoundError):
            return self.get(name)
        return None

    def get(self, name: str) -> Samples:
        """As loud as levelled speech. A file replaces a built-in sound of its name."""
        key, failure, files = _key(name), None, list[Path]()
        try:
            files = self._files()
        except SoundError as error:
            failure = error
        named = [path for path in files if _key(path.name) == key]
        # The same stem may also be a picture's, or a note's.
        for path in named or [path for path in files if _key(path.stem) == key]:
            try:
                return self._read(path)
            except SoundError as error:
                failure = SoundError(f"the sound file {path} cannot be used: {error}")
        if key.removesuffix(".wav") in TUNES:
            if failure:
                _LOGGER.warning("Playing the built-in sound: %s", failure)
            return _built_in(key.removesuffix(".wav"))
        if "/" in name or "\\" in name:
            raise SoundError(f"a sound is a file's name in {self.folder}, and no URL or path")
        raise failure or SoundError(f"there is no sound {name[:80]!r} in {self.folder}")

    def _files(self) -> list[Path]:
        try:
            paths = sorted(self.folder.iterdir())
            # Dot files are editors' and macOS's leftovers. A pipe would never end.
            return [p for p in paths if p.name[0] != "." and p.name.isprintable() and p.is_file()]
        except FileNotFoundError:
            return []
        except OSError as error:
            raise SoundError(f"{self.folder} cannot be read: {error.strerror}") from None

    def _read(self, path: Path) -> Samples:
        try:
            if not (path := path.resolve()).is_relative_to(self.folder.resolve()):
                raise SoundError("it is a link to a file outside the folder")
            if path.stat().st_size > MAX_FILE_BYTES:
                raise SoundError(f"it is larger than {MAX_FILE_BYTES // 1_000_000} MB")
            return _decoded(path, identity(path))
        except OSError as error:
            raise SoundError(error.strerror or "it cannot be read") from None


def _key(name: str) -> str:
    """macOS decomposes accents, and phones curl apostrophes."""
    return unicodedata.normalize("NFC", " ".join(name.split())).casefold().replace("’", "'")


@functools.lru_cache(8)
def _decoded(path: Path, version: str) -> Samples:
    most = MAX_SOUND_S * SAMPLE_RATE
    with path.open("rb") as file:
        samples = decode(file, most)
    if len(samples) > most:
        _LOGGER.warning("Only the first %d s of %s are played", MAX_SOUND_S, path)
    samples = _levelled(samples[:most])
    fade = np.linspace(0, 1, min(round(_FADE_S * SAMPLE_RATE), len(samples)), dtype=np.float32)
    for start in (samples, samples[::-1]):
        start[: len(fade)] *= fade
    return samples


@functools.cache
def _built_in(name: str) -> Samples:
    return _levelled(synthesise(TUNES[name]))


def _levelled(samples: Samples) -> Samples:
    lufs = loudness(samples)
    gain_db = 0 if lufs is None else min(REFERENCE_LUFS - lufs, _MAX_LIFT_DB)
    return samples * np.float32(math.pow(10, gain_db / 20))
