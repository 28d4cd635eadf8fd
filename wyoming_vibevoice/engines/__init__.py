"""Engines turn a stream of prepared text into a stream of audio."""

from collections.abc import AsyncGenerator, AsyncIterator
from dataclasses import dataclass
from typing import Protocol

from wyoming_vibevoice.audio import Samples
from wyoming_vibevoice.engines.request import Listener, SpeechRequest
from wyoming_vibevoice.files.download import OnProgress
from wyoming_vibevoice.files.voices import Voice
from wyoming_vibevoice.text import Piece


@dataclass(frozen=True)
class Boundary:
    """All audio for the first `chars` characters of the text has been given. It ends a sentence."""

    chars: int
    faithful: bool = True  # False if another voice, or a lesser quality, was used in its place


Output = Samples | Boundary


class Engine(Protocol):
    name: str
    title: str
    default_voice: str
    seeded: bool  # it heeds a request's seed and sampling
    flowing: bool  # sentences run into each other, so boundaries are few
    instant: bool  # it can speak without `load`

    @property
    def slots(self) -> int | None:
        """The most replies it has room for, if it knows."""

    @property
    def reduced(self) -> bool:
        """It runs in a lower precision than its fingerprint stands for, and may go back."""

    def fingerprint(self) -> str:
        """Changes with whatever changes its sound, apart from voice and take. May read the disk."""

    def voices(self) -> list[Voice]:
        """Works before `load`. Reads the disk, so keep it off the event loop."""

    async def download(self, report: OnProgress) -> None:
        """Get the files that all voices share."""

    async def load(self) -> None:
        """Load those files. Both steps may be repeated until the engine has a voice ready."""

    async def stock_up(self) -> None:
        """Get the files that may be wanted later. A failure is only logged."""

    async def prepare(self, voice: Voice) -> None:
        """Download and load a voice. That goes on if the caller stops waiting."""

    def speak(
        self, text: AsyncIterator[Piece], voice: Voice, request: SpeechRequest, listener: Listener
    ) -> AsyncGenerator[Output]:
        """Ends with a boundary for the whole text, or raises. Closing it cancels the work."""

    async def unload(self) -> None:
        """Give memory back, while nothing is being spoken. `load` undoes it."""

    async def close(self) -> None: ...
