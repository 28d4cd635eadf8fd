"""Piper as an engine: a sentence at a time, on a thread of its own."""

import asyncio
import importlib.util
from collections.abc import AsyncGenerator, AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from wyoming_vibevoice.audio import SAMPLE_RATE, Samples, silence
from wyoming_vibevoice.engines import Take
from wyoming_vibevoice.engines.shelf import VoiceShelf
from wyoming_vibevoice.errors import UnavailableError
from wyoming_vibevoice.files.catalogue import Catalogue
from wyoming_vibevoice.files.download import Report
from wyoming_vibevoice.files.voices import Voice
from wyoming_vibevoice.settings import Settings
from wyoming_vibevoice.tasks import cancel, spawn
from wyoming_vibevoice.text import Piece

if TYPE_CHECKING:
    from wyoming_vibevoice.engines.piper_voice import LoadedPiperVoice

LOADED_VOICES = 3  # about 100 MB each
SENTENCE_GAP_S = 0.25
# "Good morning." is over before the next sentence is written, so it waits a moment for that one.
SHORT_OPENING_S = 1.5
OPENING_HOLD_S = 0.6


class PiperEngine:
    name = "piper"
    title = "Piper"

    def __init__(self, settings: Settings, catalogue: Catalogue) -> None:
        self.default_voice = catalogue.default_voice(self.name)
        self._threads = settings.threads
        self._catalogue = catalogue
        self._shelf = VoiceShelf(self._open, LOADED_VOICES)
        self._worker = ThreadPoolExecutor(1, "piper")

    @staticmethod
    def installed() -> bool:
        return all(importlib.util.find_spec(package) for package in ("piper", "soxr"))

    def voices(self) -> list[Voice]:
        return self._catalogue.piper_voices() if self.installed() else []

    async def download(self, report: Report) -> None:
        """Each voice is a whole model; they share nothing."""

    async def load(self) -> None:
        if not self.installed():
            raise UnavailableError("Piper is not installed; install the [piper] extra")

    async def stock_up(self) -> None:
        """Nothing: a voice is 60 MB, and most homes use one."""

    async def prepare(self, voice: Voice) -> None:
        await self._shelf.get(voice)

    async def speak(
        self, text: AsyncIterator[Piece], voice: Voice, take: Take
    ) -> AsyncGenerator[Samples]:
        synthesis = (await self._shelf.get(voice)).synthesis()
        loop = asyncio.get_running_loop()
        upcoming, first = spawn(_next_sentence(text)), True
        try:
            while sentence := await upcoming:
                upcoming = spawn(_next_sentence(text))
                samples = await loop.run_in_executor(self._worker, synthesis.say, sentence)
                if first and len(samples) < SHORT_OPENING_S * SAMPLE_RATE:
                    await asyncio.wait([upcoming], timeout=OPENING_HOLD_S)
                first = False
                yield samples
                yield silence(SENTENCE_GAP_S)
        finally:
            synthesis.abort()
            await cancel(upcoming)

    def unload_voices(self) -> None:
        self._shelf.clear()

    async def close(self) -> None:
        await self._shelf.close()
        await asyncio.to_thread(self._worker.shutdown, cancel_futures=True)

    def _open(self, voice: Voice) -> "LoadedPiperVoice":
        from wyoming_vibevoice.engines.piper_voice import LoadedPiperVoice

        return LoadedPiperVoice(voice.path, self._threads)


async def _next_sentence(text: AsyncIterator[Piece]) -> str:
    """Empty once the text has ended."""
    sentence = ""
    async for piece in text:
        sentence += piece.text
        if piece.ends_sentence and sentence:
            break
    return sentence
