"""Finds one listener the audio for a script: a stored take, one being made, or a new one."""

from collections.abc import AsyncGenerator

from wyoming_vibevoice.audio.playback import Playback
from wyoming_vibevoice.audio.recording import Recording
from wyoming_vibevoice.engines import Output
from wyoming_vibevoice.files.voices import Voice
from wyoming_vibevoice.speech.casting import Cast
from wyoming_vibevoice.speech.order import Order
from wyoming_vibevoice.speech.phrases import replay
from wyoming_vibevoice.speech.report import Source
from wyoming_vibevoice.speech.script import Script
from wyoming_vibevoice.speech.sharing import Broadcast
from wyoming_vibevoice.speech.studio import Studio
from wyoming_vibevoice.tasks import first_of


class Sourcing:
    def __init__(
        self, studio: Studio, script: Script, cast: Cast, order: Order, playback: Playback
    ) -> None:
        self.source: Source = "made"
        self._studio, self._script, self._cast = studio, script, cast
        self._order, self._playback = order, playback
        self._broadcast: Broadcast | None = None

    @property
    def voice(self) -> Voice | None:
        if self._broadcast:
            return self._broadcast.rendering.voice
        return next(iter(self._cast.voices), None)

    def change(self, order: Order) -> None:
        self._order = order
        if self._broadcast:
            self._broadcast.change(order)

    async def outputs(self, pinned: Recording | None) -> AsyncGenerator[Output]:
        """The engine starts at once, but gives way if the text turns out to be a known phrase."""
        studio, script, cast = self._studio, self._script, self._cast
        try:
            if pinned:
                await script.changed.until(lambda: script.complete)
            elif not script.complete:
                await first_of(script.changed.until(lambda: script.complete), self._start().begin())
            phrase = None if self._broadcast and self._broadcast.begun else script.phrase
            if stored := pinned or (
                phrase and await studio.phrases.find(phrase, cast, self._order)
            ):
                await self._switch_to(None, "stored")
                for output in replay(stored, script.chars):
                    yield output
                return
            if phrase:
                twin = studio.broadcasts.find(phrase, cast, self._order)
                if twin and twin is not self._broadcast:
                    await self._switch_to(twin, "shared")
            async for output in (self._broadcast or self._start()).listen(self._playback):
                yield output
        finally:
            await self._switch_to(None, self.source)

    def _start(self) -> Broadcast:
        self._broadcast = self._studio.broadcast(self._script, self._cast, self._order)
        self._broadcast.join(self._playback)
        return self._broadcast

    async def _switch_to(self, broadcast: Broadcast | None, source: Source) -> None:
        old, self._broadcast, self.source = self._broadcast, broadcast, source
        if broadcast:
            broadcast.join(self._playback)
        if old:
            await old.leave(self._playback)
