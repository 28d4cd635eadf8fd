"""Piper as an engine: a sentence at a time, on a thread of its own."""

import asyncio
import importlib.util
from collections.abc import AsyncGenerator, AsyncIterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from wyoming_vibevoice.audio import SAMPLE_RATE, Samples
from wyoming_vibevoice.engines import Abilities, Boundary, Engine, Output
from wyoming_vibevoice.engines.piper_files import PiperFiles, model_of
from wyoming_vibevoice.engines.request import Listener, SpeechRequest
from wyoming_vibevoice.engines.voice_cache import VoiceCache
from wyoming_vibevoice.engines.worker import Worker
from wyoming_vibevoice.errors import LimitError, SaveError, UnavailableError, VoiceError
from wyoming_vibevoice.files.catalogue import Catalogue, CatalogueEntry
from wyoming_vibevoice.files.download import fetch
from wyoming_vibevoice.files.voices import Voice
from wyoming_vibevoice.settings import Settings
from wyoming_vibevoice.tasks import cancel, spawn
from wyoming_vibevoice.text import Piece

if TYPE_CHECKING:
    from wyoming_vibevoice.engines.piper_voice import LoadedPiperVoice, Synthesis

LOADED_VOICES = 3  # about 100 MB each
# "Good morning." is over before the next sentence is written, so it waits a moment for that one.
SHORT_OPENING_S = 1.5


class PiperEngine(Engine):
    name, title = PiperFiles.engine, "Piper"
    abilities = Abilities(needs_load=False, quickest=True, light=True)
    credit = "Piper voices", "https://huggingface.co/rhasspy/piper-voices"
    fallback_bytes = 0.6e9

    def __init__(self, settings: Settings, catalogue: Catalogue) -> None:
        self.opening_hold_s = 0.6
        self._files = PiperFiles(catalogue)
        self.default_voice = self._files.entry["default_voice"]
        self.usual_voices = self._files.entry["usual_voices"]
        self._threads = settings.threads
        self._voice_cache = VoiceCache(self._open, LOADED_VOICES)
        self._worker = Worker("piper")

    @staticmethod
    def installed() -> bool:
        return importlib.util.find_spec("piper") is not None

    def fingerprint(self) -> str:
        return ""  # a voice is the whole model

    def voices(self) -> list[Voice]:
        return self._files.voices() if self.installed() else []

    def find_voice(self, name: str) -> Voice | None:
        return self._files.find(name)

    def catalogue(self) -> list[CatalogueEntry]:
        return self._files.catalogue() if self.installed() else []

    async def add_voice(self, voice: Voice) -> None:
        await self._list(voice)
        await fetch(voice.downloads)

    async def remove_voice(self, voice: Voice) -> None:
        await asyncio.to_thread(self._files.remove, voice)
        self.forget(voice)

    async def load(self) -> None:
        if not self.installed():
            raise UnavailableError("Piper is not installed; install the [piper] extra")

    async def prepare(self, voice: Voice) -> None:
        try:
            await self._list(voice)
        except (LimitError, SaveError) as error:
            if not voice.downloaded:  # else it speaks without being listed
                raise VoiceError(str(error)) from error
        await self._voice_cache.get(model_of(voice)[0])

    def is_prepared(self, voice: Voice) -> bool:
        return model_of(voice)[0] in self._voice_cache

    def forget(self, voice: Voice) -> None:
        self._voice_cache.forget(model_of(voice)[0])

    async def speak(
        self, text: AsyncIterator[Piece], voice: Voice, request: SpeechRequest, listener: Listener
    ) -> AsyncGenerator[Output]:
        model, speaker = model_of(voice)
        synthesis = (await self._voice_cache.get(model)).synthesis(speaker)
        upcoming, chars = spawn(_next_sentence(text)), 0
        try:
            while words := await upcoming:
                upcoming = spawn(_next_sentence(text))
                saying = partial(_say, synthesis, words)
                samples, starts = await self._worker.run(request.priority, saying)
                if not chars and len(samples) < SHORT_OPENING_S * SAMPLE_RATE:
                    await asyncio.wait([upcoming], timeout=self.opening_hold_s)
                chars += sum(map(len, words))
                yield samples
                yield Boundary(chars, starts=starts)
        finally:
            synthesis.abort()
            await cancel(upcoming)

    async def unload(self) -> None:
        self._voice_cache.clear()

    async def close(self) -> None:
        await self._voice_cache.close()
        await self._worker.close()

    async def _list(self, voice: Voice) -> None:
        if voice.damage:
            raise VoiceError(voice.damage)
        if not self._files.lists(voice):
            await asyncio.to_thread(self._files.add, voice)

    def _open(self, path: Path) -> "LoadedPiperVoice":
        from wyoming_vibevoice.engines.piper_voice import LoadedPiperVoice

        return LoadedPiperVoice(path, self._threads, self._files.folder)


def _say(synthesis: "Synthesis", words: list[str]) -> tuple[Samples, tuple[int, ...]]:
    return synthesis.say("".join(words)), synthesis.starts_of(words)


async def _next_sentence(text: AsyncIterator[Piece]) -> list[str]:
    """With its spaces, so that the lengths add up to the text's. Empty once the text has ended."""
    words = []
    async for piece in text:
        words.append(piece.text)
        if piece.ends_sentence and any(words):
            break
    return words if any(words) else []
