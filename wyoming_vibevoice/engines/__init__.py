"""Engines turn a stream of prepared text into a stream of audio."""

from collections.abc import AsyncGenerator, AsyncIterator
from dataclasses import dataclass
from typing import Protocol

from wyoming_vibevoice.audio import Samples
from wyoming_vibevoice.files.download import Report
from wyoming_vibevoice.files.voices import Voice
from wyoming_vibevoice.model.solvers import Sampling
from wyoming_vibevoice.text import Piece


@dataclass(frozen=True)
class Take:
    """What makes one rendering of a text differ from another. Only VibeVoice heeds it."""

    seed: int | None = None
    sampling: Sampling | None = None  # else as the settings say


class Engine(Protocol):
    name: str
    title: str
    default_voice: str

    def voices(self) -> list[Voice]:
        """Works before `load`. Reads the disk, so keep it off the event loop."""

    async def download(self, report: Report) -> None:
        """Get the files that all voices share."""

    async def load(self) -> None:
        """Load those files. Both steps may be repeated until the engine has a voice ready."""

    async def stock_up(self) -> None:
        """Get the files that may be wanted later. A failure is only logged."""

    async def prepare(self, voice: Voice) -> None:
        """Download and load a voice. That goes on if the caller stops waiting."""

    def speak(
        self, text: AsyncIterator[Piece], voice: Voice, take: Take
    ) -> AsyncGenerator[Samples]:
        """Closing the stream cancels the work."""

    def unload_voices(self) -> None:
        """Give their memory back. They load again when asked for."""

    async def close(self) -> None: ...
