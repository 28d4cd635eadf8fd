"""The loaded voices of one engine."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

from wyoming_vibevoice.errors import UnavailableError
from wyoming_vibevoice.files.download import fetch
from wyoming_vibevoice.files.voices import Voice
from wyoming_vibevoice.tasks import cancel, spawn

Loaded = TypeVar("Loaded")


class VoiceCache(Generic[Loaded]):
    """Fetches and opens each voice once, however many wait for it, and keeps the latest few."""

    def __init__(self, open_voice: Callable[[Path], Loaded], capacity: int) -> None:
        self._open_voice = open_voice
        self._capacity = capacity
        self._loaded: dict[Voice, Loaded] = {}  # least recently used first
        self._loading: dict[Voice, asyncio.Task[Loaded]] = {}

    async def get(self, voice: Voice) -> Loaded:
        if voice in self._loaded:
            self._loaded[voice] = self._loaded.pop(voice)
            return self._loaded[voice]
        if voice not in self._loading:
            self._loading[voice] = spawn(self._load(voice))
        await asyncio.wait([loading := self._loading[voice]])  # which goes on if the caller leaves
        if loading.cancelled():
            raise UnavailableError(f"its engine was unloaded before {voice.name} was ready")
        return loading.result()

    def __contains__(self, voice: Voice) -> bool:
        return voice in self._loaded

    def forget(self, voice: Voice) -> None:
        self._loaded.pop(voice, None)

    def clear(self) -> None:
        self._loaded.clear()

    async def close(self) -> None:
        self.clear()
        await cancel(*self._loading.values())
        self._loading.clear()  # of those that had not begun

    async def _load(self, voice: Voice) -> Loaded:
        try:
            assert voice.path
            await fetch(voice.downloads)
            loaded = self._loaded[voice] = await asyncio.to_thread(self._open_voice, voice.path)
        finally:
            del self._loading[voice]
        if len(self._loaded) > self._capacity:
            del self._loaded[next(iter(self._loaded))]
        return loaded
