"""What all replies share: the engines, the voices, the text rules and the stored takes."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from wyoming_vibevoice.audio.recording import Recording
from wyoming_vibevoice.engines import Output
from wyoming_vibevoice.files.catalogue import Catalogue
from wyoming_vibevoice.files.stock_phrases import apology
from wyoming_vibevoice.files.voices import Voice
from wyoming_vibevoice.settings import Settings
from wyoming_vibevoice.speech.casting import Cast, Casting, Wish
from wyoming_vibevoice.speech.order import Order, sampling_of
from wyoming_vibevoice.speech.phrases import Phrases
from wyoming_vibevoice.speech.rendering import Rendering
from wyoming_vibevoice.speech.report import Report
from wyoming_vibevoice.speech.roster import Roster
from wyoming_vibevoice.speech.script import Script
from wyoming_vibevoice.speech.sharing import Broadcast, Broadcasts
from wyoming_vibevoice.tasks import Change, SharedCalls
from wyoming_vibevoice.text.library import Library, Rules
from wyoming_vibevoice.text.preparer import Preparer, spoken_form

VOICES_WAIT_S = 2.5  # for remote engines' lists, just after a start


class Studio:
    def __init__(self, settings: Settings, catalogue: Catalogue, *, live: bool) -> None:
        self.library = Library(settings.data_dir)
        self.casting = Casting(catalogue)
        self.roster = Roster(catalogue, self.casting, live=live)
        self.phrases = Phrases(settings, self.casting, self.library)
        self.broadcasts = Broadcasts(self._keep)
        self.replies = 0  # in progress
        self.replied_at = 0.0
        self.replies_changed = Change()
        self.on_phrase: Callable[[str, Voice], None] = lambda phrase, voice: None
        self.on_report: list[Callable[[Report], None]] = []  # each gets every reply that ends
        self._rules = SharedCalls(self.library.rules)
        self._begin = SharedCalls(self._cast_and_rules)
        self.settings = settings
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        if self.settings.cache and not settings.cache:
            self.phrases.cache.clear_soon()
        self.settings = settings
        self.phrases.cache.max_bytes = settings.cache_mb * 1_000_000
        self.roster.configure(settings)

    async def close(self) -> None:
        await self.broadcasts.close()
        await self.roster.close()
        await asyncio.to_thread(self.phrases.close)

    @contextmanager
    def busy(self) -> Iterator[None]:
        self.replies += 1
        self.replies_changed.announce()
        try:
            yield
        finally:
            self.replies -= 1
            self.replied_at = time.monotonic()
            self.replies_changed.announce()

    async def wait_for_voices(self) -> None:
        await self.roster.wait_for_voices(VOICES_WAIT_S)

    async def begin(self, wish: Wish) -> tuple[Cast, Preparer]:
        await self.wait_for_voices()
        cast, rules = await self._begin(wish)
        return cast, Preparer(*rules)

    async def preparer(self, language: str | None) -> Preparer:
        return Preparer(*await self._rules(language))

    async def spoken_form(self, text: str, language: str | None) -> str:
        return spoken_form(text, await self.preparer(language))

    def broadcast(self, script: Script, cast: Cast, order: Order) -> Broadcast:
        return self.broadcasts.start(Rendering(self.roster, self.casting, cast, script, order))

    async def apology(self, cast: Cast, order: Order) -> Recording | None:
        """In the language of the reply, by any of its voices."""
        if not (text := await asyncio.to_thread(apology, cast.language or "")):
            return None
        phrase, usual = await self.spoken_form(text, cast.language), Order(order.settings)
        for voice in cast.voices:
            if found := await self.phrases.find(phrase, Cast(cast.language, None, [voice]), usual):
                return found
        return None

    def _cast_and_rules(self, wish: Wish) -> tuple[Cast, Rules]:
        """In one trip to a thread, since each costs a stored phrase most of a millisecond."""
        cast = self.casting.choose(wish, self.casting.list_voices())
        return cast, self.library.rules(cast.language)

    async def _keep(self, rendering: Rendering, outputs: list[Output]) -> None:
        order, phrase, voice = rendering.order, rendering.script.phrase, rendering.voice
        if order.manner.fresh or not (order.settings.cache and phrase and voice):
            return
        if not self.settings.cache:  # it was turned off during the reply
            return
        if rendering.faithful:
            await asyncio.to_thread(self.phrases.keep, rendering, outputs)
            if not self.settings.cache:  # or even during that write
                self.phrases.cache.clear_soon()
        if order.take.seed is None and order.sampling == sampling_of(order.settings):
            self.on_phrase(phrase, rendering.cast.voices[0])
