"""Engines turn a stream of prepared text into a stream of audio."""

# ruff: noqa: B027

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from wyoming_vibevoice.audio import Samples
from wyoming_vibevoice.engines.forecast import Forecast
from wyoming_vibevoice.engines.precision import AutoPrecision
from wyoming_vibevoice.engines.request import Listener, SpeechRequest
from wyoming_vibevoice.engines.self_check import SelfCheck
from wyoming_vibevoice.errors import SpeechError, VoiceError
from wyoming_vibevoice.files.catalogue import CatalogueEntry
from wyoming_vibevoice.files.download import OnProgress, fetch
from wyoming_vibevoice.files.remote import RemoteFile
from wyoming_vibevoice.files.voices import Voice
from wyoming_vibevoice.text import Piece
from wyoming_vibevoice.text.scripts import foreign_script, scripts_of


@dataclass(frozen=True)
class Boundary:
    """All audio for the first `chars` characters of the text has been given. It ends a sentence."""

    chars: int
    faithful: bool = True  # False if it was cut off, or made in another voice or a lesser quality
    # The sample at which each piece since the last boundary begins, counted from there, if known.
    starts: tuple[int, ...] = field(default=(), compare=False)
    cut: bool = field(default=False, compare=False)  # its engine gave out, somewhat further on


Output = Samples | Boundary


@dataclass(frozen=True)
class Abilities:
    seeded: bool = False  # it heeds a seed and the sampling
    flowing: bool = False  # sentences run into each other, so boundaries are few
    needs_load: bool = True  # else each voice is a whole model, which loads when it is wanted
    quickest: bool = False  # no other would do better, so it is never passed over for its speed
    light: bool = False  # so small that it is kept at hand as a fallback


class Runtime(NamedTuple):
    device: str
    precision: str
    precision_reason: str


class ShortageError(SpeechError):
    """The machine has too little memory or disk space for an engine."""


def check_script(voice: Voice, text: str) -> None:
    """For a text that got no speech. If its script is the cause, the engine is well."""
    if script := foreign_script(text, scripts_of(voice.all_languages)):
        raise VoiceError(f"{voice.name} cannot speak {script} script")


class Engine(ABC):
    """The defaults suit one that has no files and takes no memory, as a remote does."""

    name: str
    title: str
    default_voice: str
    usual_voices: Sequence[str] = ()  # for a language, these come before its other voices
    abilities = Abilities()
    credit: tuple[str, str] | None = None  # who made its voices, and their address
    fallback_bytes = 0.0  # that it holds while it speaks in another engine's place
    precision: AutoPrecision | None = None  # if it can trade precision for speed
    forecast: Forecast | None = None  # if it can tell its speed before it is downloaded
    self_check: SelfCheck | None = None  # if it has one, which takes `open` and `check_precision`

    @staticmethod
    def installed() -> bool:
        return True

    @property
    def slots(self) -> int | None:
        """The most replies it has room for, if it knows."""
        return None

    @property
    def reduced(self) -> bool:
        """It runs in a lower precision than its fingerprint stands for, and may go back."""
        return bool(self.precision and self.precision.why_int4)

    @property
    def runtime(self) -> Runtime | None:
        """While it is loaded, if it has a choice of device."""
        return None

    def gpu_bytes(self) -> int:
        return 0

    def files(self) -> list[RemoteFile]:
        """Those that all voices share."""
        return []

    def memory_if_short(self, room_bytes: float) -> dict[str, float]:
        """If it wants more than that: the bytes for each precision that it may take, best first."""
        return {}

    def preview_fit(self) -> str | None:
        """Like `check_fit`, by one look and without raising for memory. Why it would take int4."""
        return None

    async def check_fit(self, fallback_bytes: float, *, last: bool) -> None:
        """Raises `ShortageError` if it would not fit beside the fallbacks, unless it is `last`."""

    @abstractmethod
    def fingerprint(self) -> str:
        """Changes with whatever changes its sound, apart from voice and take. May read the disk."""

    @abstractmethod
    def voices(self) -> list[Voice]:
        """Works before `load`. Reads the disk, so keep it off the event loop."""

    def find_voice(self, name: str) -> Voice | None:
        """One that `voices` left out, or has under another name. It does not read the disk."""
        return None

    def catalogue(self) -> list[CatalogueEntry]:
        """The voices that can be added and removed. Reads the disk."""
        return []

    async def add_voice(self, voice: Voice) -> None:
        """Download one of its catalogue, and list it from now on."""

    async def remove_voice(self, voice: Voice) -> None:
        """Undoes `add_voice`. The voice still works by name."""

    async def download(self, report: OnProgress) -> None:
        if files := self.files():
            await fetch(files, report)

    async def open(self) -> None:
        """The start of `load`, up to where `self_check` has the record for what will load."""

    async def check_precision(self) -> None:
        """After `open`, with no reply running. Raised layers are used from the next load."""

    @abstractmethod
    async def load(self) -> None:
        """Like `download`, it may be repeated until the engine has a voice ready."""

    async def stock_up(self, pause_s: float, retry_s: float) -> None:
        """Get the files that may be wanted later, with a pause before each. Failures are logged."""

    async def prepare(self, voice: Voice) -> None:
        """Download and load a voice. That goes on if the caller stops waiting."""

    def is_prepared(self, voice: Voice) -> bool:
        return True

    def forget(self, voice: Voice) -> None:
        """Undoes `prepare`, so that the voice is read from its file again."""

    @abstractmethod
    def speak(
        self, text: AsyncIterator[Piece], voice: Voice, request: SpeechRequest, listener: Listener
    ) -> AsyncGenerator[Output]:
        """Ends with a boundary for the whole text, or raises. Closing it cancels the work."""

    async def unload(self) -> None:
        """Give memory back, while nothing is being spoken. `load` undoes it."""

    async def close(self) -> None:
        """Stop for good."""
