"""What the front doors call to have text spoken, and what all replies share."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing, contextmanager
from dataclasses import replace
from typing import Self

import numpy as np

from wyoming_vibevoice.audio import Samples
from wyoming_vibevoice.audio.recording import Recording
from wyoming_vibevoice.audio.sounds import Sounds
from wyoming_vibevoice.engines import Engine
from wyoming_vibevoice.engines.request import SpeechRequest, sampling_of
from wyoming_vibevoice.files.catalogue import Catalogue
from wyoming_vibevoice.files.stock_phrases import apology
from wyoming_vibevoice.settings import Settings
from wyoming_vibevoice.speech.fallback import FallbackSynthesis
from wyoming_vibevoice.speech.feed import TextFeed
from wyoming_vibevoice.speech.language_lookups import LanguageLookups
from wyoming_vibevoice.speech.languages import TextLanguages
from wyoming_vibevoice.speech.limits import ReplyLimits
from wyoming_vibevoice.speech.phrases.lookup import Phrases
from wyoming_vibevoice.speech.phrases.pins import VoicePins
from wyoming_vibevoice.speech.phrases.prerender import Prerenderer
from wyoming_vibevoice.speech.pool.engines import EnginePool
from wyoming_vibevoice.speech.pool.limits import PoolLimits
from wyoming_vibevoice.speech.pool.memory import reclaim_memory
from wyoming_vibevoice.speech.presets import check_chains, with_preset
from wyoming_vibevoice.speech.reply import Reply
from wyoming_vibevoice.speech.report import Report
from wyoming_vibevoice.speech.segments import Segment
from wyoming_vibevoice.speech.shared import SharedSynthesis
from wyoming_vibevoice.speech.voices import VoiceCandidates, VoiceResolver
from wyoming_vibevoice.tasks import Change, SharedCalls, cancel, spawn
from wyoming_vibevoice.text.library import Library
from wyoming_vibevoice.text.preparer import Preparer, spoken_form
from wyoming_vibevoice.text.ssml import Rules


class SpeechService:
    """Entering it starts the engines in the background."""

    def __init__(
        self,
        settings: Settings,
        catalogue: Catalogue | None = None,
        *,
        serving: bool = True,
        limits: ReplyLimits | None = None,
        pool_limits: PoolLimits | None = None,
    ) -> None:
        """Unless it is `serving`, it measures nothing and does no work of its own."""
        catalogue = catalogue or Catalogue.of(settings)
        self.limits = limits or ReplyLimits()
        self.library = Library(settings.data_dir)
        self.sounds = Sounds.of(settings)
        self.library.lookups = replace(
            self.library.lookups, languages_of=catalogue.languages_of, find_sound=self.sounds.find
        )
        self.resolver = VoiceResolver(catalogue)
        self.pool = EnginePool(catalogue, self.resolver, pool_limits or PoolLimits(), live=serving)
        self.phrases = Phrases(settings, self.resolver, self.library)
        self.languages = TextLanguages(self)
        self.syntheses: dict[SharedSynthesis, None] = {}  # oldest first; each until it is stored
        self.replies = 0  # in progress
        self.replied_at = 0.0
        self.replies_changed = Change()
        self.on_report: list[Callable[[Report], None]] = []  # each gets every reply that ends
        self._catalogue = catalogue
        self._rules = SharedCalls(self.library.rules)
        self._begin = SharedCalls(self._look_up)
        self.settings = settings
        self._serving = serving
        self._country: str | None = None
        self._tasks: list[asyncio.Task[None]] = []
        self._prerenderer = Prerenderer(self)
        self._apply(settings)

    @property
    def engines(self) -> list[Engine]:
        return self.resolver.engines

    @property
    def country(self) -> str | None:
        """Home Assistant's, which is the region unless the settings name one."""
        return self._country

    @country.setter
    def country(self, code: str | None) -> None:
        self._country, self.library.region = code, self.settings.region or code

    async def __aenter__(self) -> Self:
        await asyncio.to_thread(check_chains, self.settings)
        self.pool.start()
        self._tasks.append(spawn(self._read_ahead()))
        if self._serving:
            prerenderer = self._prerenderer
            self._tasks += map(
                asyncio.create_task, (prerenderer.run(), reclaim_memory(self, prerenderer))
            )
        return self

    async def __aexit__(self, *_: object) -> None:
        await cancel(*self._tasks)
        await self.close()

    async def configure(self, settings: Settings) -> None:
        """Running replies keep the settings that they began with."""
        await asyncio.to_thread(check_chains, settings)
        self._apply(settings)
        await asyncio.to_thread(self.phrases.cache.trim)
        await self._read_ahead()

    def reply(self, feed: TextFeed, request: SpeechRequest) -> Reply:
        return Reply(self, feed, with_preset(request))

    async def speak(self, feed: TextFeed, request: SpeechRequest) -> AsyncGenerator[Samples]:
        """A reply's audio alone."""
        async with aclosing(self.reply(feed, request).events()) as events:
            async for event in events:
                if isinstance(event, np.ndarray):
                    yield event

    async def _read_ahead(self) -> None:
        """Spares the next reply the wait for its language's files, and logs their mistakes."""
        candidates = await self.resolver.resolve()
        await asyncio.to_thread(self.library.rules, candidates.language)

    def _apply(self, settings: Settings) -> None:
        if self.settings.cache and not settings.cache:
            self.phrases.cache.clear_soon()
        self.settings = settings
        self.library.region = settings.region or self._country
        self.phrases.cache.max_bytes = settings.cache_mb * 1_000_000
        self.pool.configure(settings)

    async def close(self) -> None:
        await cancel(*(shared.task for shared in self.syntheses if not shared.channel.ended))
        if self.syntheses:
            await asyncio.wait([shared.task for shared in self.syntheses])
        await self.languages.close()
        await self.pool.close()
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

    async def begin(
        self, request: SpeechRequest
    ) -> tuple[VoiceCandidates, Preparer, list[VoicePins]]:
        asked = request.voice, request.language, request.engine
        may_be_pinned = not request.fresh and request.seed is None
        states = None
        while states is not self.pool.states:  # a reload may replace the engines meanwhile
            states = self.pool.states
            await self.pool.wait_for_voices()
            candidates, rules, pins = await self._begin(may_be_pinned, *asked)
        if not request.engine:  # which is a preview
            self.resolver.note_use(candidates)
        preparer = Preparer(*rules, self.lookups(request, candidates), request.text_format)
        return candidates, preparer, pins if request.may_be_pinned(candidates.wanted) else []

    def lookups(self, request: SpeechRequest, candidates: VoiceCandidates) -> LanguageLookups:
        return LanguageLookups(
            self._catalogue, self.resolver, self.library, self.sounds, request, candidates
        )

    async def preparer(self, language: str | None) -> Preparer:
        """Its text may name files, so use it off the event loop."""
        return Preparer(*await self._rules(language), self.library.lookups)

    async def spoken_form(self, text: str, language: str | None) -> str:
        return await asyncio.to_thread(spoken_form, text, await self.preparer(language))

    def synthesis(
        self, segment: Segment, candidates: VoiceCandidates, request: SpeechRequest
    ) -> FallbackSynthesis:
        return FallbackSynthesis(
            self.pool, self.resolver, self.limits, segment, candidates, request
        )

    async def apology(
        self, candidates: VoiceCandidates, request: SpeechRequest
    ) -> Recording | None:
        """In the language of the reply, by any of its voices."""
        if not (text := await asyncio.to_thread(apology, candidates.language or "")):
            return None
        phrase = await self.spoken_form(text, candidates.language)
        usual = SpeechRequest.of(request.settings)
        for voice in candidates.voices:
            alone = VoiceCandidates(candidates.language, None, [voice])
            if found := await self.phrases.find(phrase, alone, usual):
                return found
        return None

    def _look_up(
        self, may_be_pinned: bool, *asked: str | None
    ) -> tuple[VoiceCandidates, Rules, list[VoicePins]]:
        """In one trip to a thread, since each costs a stored phrase most of a millisecond."""
        candidates = self.resolver.choose(self.resolver.list_voices(), *asked)
        pins = self.phrases.pins.of_candidates(candidates) if may_be_pinned else []
        return candidates, self.library.rules(candidates.language, asked=bool(asked[1])), pins

    async def keep(self, synthesis: FallbackSynthesis) -> None:
        """Stores a finished synthesis, if it is a faithful take of a phrase."""
        request, phrase = synthesis.request, synthesis.segment.phrase
        if request.fresh or not (request.settings.cache and phrase):
            return
        if not self.settings.cache:  # it was turned off during the reply
            return
        if synthesis.worth_keeping:
            await asyncio.to_thread(self.phrases.keep, phrase, synthesis)
            if not self.settings.cache:  # or even during that write
                self.phrases.cache.clear_soon()
        usual = request.may_be_pinned(synthesis.candidates.wanted)
        if usual and request.sampling == sampling_of(request.settings):
            self._prerenderer.note(phrase, synthesis.candidates.voices[0])
