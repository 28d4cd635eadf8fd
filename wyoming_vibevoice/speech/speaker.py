"""The door to this package: it starts what replies share, and gives each front door its replies."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Self

import numpy as np

from wyoming_vibevoice.audio import Samples
from wyoming_vibevoice.audio.chain import Chain
from wyoming_vibevoice.engines import Engine, Take
from wyoming_vibevoice.files.catalogue import Catalogue
from wyoming_vibevoice.settings import Settings
from wyoming_vibevoice.speech.casting import Wish
from wyoming_vibevoice.speech.feed import TextFeed
from wyoming_vibevoice.speech.order import Manner, Order
from wyoming_vibevoice.speech.rehearsal import Rehearsal
from wyoming_vibevoice.speech.reply import Reply
from wyoming_vibevoice.speech.studio import Studio
from wyoming_vibevoice.speech.upkeep import keep_up
from wyoming_vibevoice.tasks import cancel, spawn


class Speaker:
    """Entering it starts the engines in the background."""

    def __init__(
        self, settings: Settings, catalogue: Catalogue | None = None, *, serving: bool = True
    ) -> None:
        """Unless it is `serving`, it measures nothing and does no work of its own."""
        self.studio = Studio(settings, catalogue or Catalogue.of(settings), live=serving)
        self.casting, self.roster = self.studio.casting, self.studio.roster
        self._serving = serving
        self._tasks: list[asyncio.Task[None]] = []

    @property
    def settings(self) -> Settings:
        return self.studio.settings

    @property
    def engines(self) -> list[Engine]:
        return self.casting.engines

    async def __aenter__(self) -> Self:
        await _check_sound(self.settings)
        self.roster.start()
        self._tasks.append(spawn(self._read_ahead()))
        if self._serving:
            rehearsal = Rehearsal(self.studio)
            self._tasks += map(
                asyncio.create_task, (rehearsal.run(), keep_up(self.studio, rehearsal))
            )
        return self

    async def __aexit__(self, *_: object) -> None:
        await cancel(*self._tasks)
        await self.studio.close()

    async def configure(self, settings: Settings) -> None:
        """Running replies keep the settings that they began with."""
        await _check_sound(settings)
        self.studio.configure(settings)
        await asyncio.to_thread(self.studio.phrases.cache.trim)
        await self._read_ahead()

    def reply(
        self, feed: TextFeed, wish: Wish, take: Take | None = None, manner: Manner | None = None
    ) -> Reply:
        return Reply(
            self.studio, feed, wish, Order(self.settings, take or Take(), manner or Manner())
        )

    async def speak(
        self, feed: TextFeed, wish: Wish, take: Take | None = None, manner: Manner | None = None
    ) -> AsyncGenerator[Samples]:
        """A reply's audio alone."""
        async with aclosing(self.reply(feed, wish, take, manner).events()) as events:
            async for event in events:
                if isinstance(event, np.ndarray):
                    yield event

    async def _read_ahead(self) -> None:
        """Spares the next reply the wait for its language's files, and logs their mistakes."""
        cast = await self.casting.cast(Wish())
        await asyncio.to_thread(self.studio.library.rules, cast.language)


async def _check_sound(settings: Settings) -> None:
    """Building a chain imports what it needs, and shows if that is missing."""
    await asyncio.to_thread(Chain, settings.sound)
