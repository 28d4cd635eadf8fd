"""Uses quiet moments to render phrases ahead, check their takes, and time a slow engine again."""

import asyncio
import logging
import math
import time
from collections.abc import Hashable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from wyoming_vibevoice.errors import DownloadError, SpeechError, StoreError, explain
from wyoming_vibevoice.files.download import fetch
from wyoming_vibevoice.files.stock_phrases import apology, stock_phrases
from wyoming_vibevoice.files.voices import Voice
from wyoming_vibevoice.speech.phrases.takes import Takes
from wyoming_vibevoice.speech.pool.state import EngineState
from wyoming_vibevoice.tasks import first_of

if TYPE_CHECKING:
    from wyoming_vibevoice.speech.service import SpeechService

_LOGGER = logging.getLogger(__name__)

PRERENDERED_CHARS = 60  # a longer reply is unlikely to be wanted again
MAX_RECENT_PHRASES = 64
MAX_VOICES_IN_USE = 3  # whose stock phrases are rendered, besides the default's


class Prerenderer:
    def __init__(self, service: "SpeechService") -> None:
        self._working = False
        self._service, self._limits = service, service.pool.limits
        self._recent: dict[tuple[str, Voice], None] = {}  # oldest first, like the next
        self._voices_in_use: dict[Voice, None] = {}
        self._plan: list[tuple[str, Voice]] = []
        self._apologies: list[tuple[str, Voice]] = []
        self._may_restore_at = 0.0
        self._failed_fetches = 0
        self._planned_for: Hashable = None
        self._plan_expires_at = math.inf
        self._retime_at: dict[EngineState, tuple[float, int]] = {}  # and the tries so far

    def needs(self, state: EngineState) -> bool:
        due_at, _ = self._retime_at.get(state, (math.inf, 0))
        return self._working or time.monotonic() >= due_at

    async def run(self) -> None:
        service = self._service
        while True:
            await service.replies_changed.until(lambda: not service.replies)
            if not await service.replies_changed.until(
                lambda: service.replies, self._limits.quiet_s
            ):
                try:
                    await first_of(
                        self._work(), service.replies_changed.until(lambda: service.replies)
                    )
                except Exception as error:
                    service.resolver.warn_once(f"Background work failed: {explain(error)}")
                self._working = False

    def note(self, phrase: str, voice: Voice) -> None:
        _remember(self._voices_in_use, voice, MAX_VOICES_IN_USE)
        if len(phrase) <= PRERENDERED_CHARS:
            _remember(self._recent, (phrase, voice), MAX_RECENT_PHRASES)

    async def _work(self) -> None:
        await self._time_slow_engines_again()
        await self._time_int4_again()
        await self._make_plan()
        while self._recent or self._plan:
            self._working = True
            if job := next(iter(self._recent), None):
                await self._prerender(*job, spoken=True)
                self._recent.pop(job, None)
            else:
                await self._prerender(*self._plan[0], spoken=False)
                del self._plan[0]
        await self._restore_apologies()

    async def _restore_apologies(self) -> None:
        """The cache may have been cleared, or have dropped them for being unused."""
        if time.monotonic() < self._may_restore_at:
            return
        lost = [job for job in self._apologies if await self._is_lost(*job)]
        for job in lost:
            self._working = True
            await self._prerender(*job, spoken=False)
        if lost:  # a cache that cannot keep them must not keep the engine busy
            self._may_restore_at = time.monotonic() + self._limits.background_retry_s

    async def _is_lost(self, text: str, voice: Voice) -> bool:
        state = self._service.pool.state(voice)
        if not (state and state.usable) or state.resting:
            return False
        takes = await Takes.of(self._service, text, voice)
        return not (await takes.listed() or await takes.pinned())

    async def _prerender(self, text: str, voice: Voice, *, spoken: bool) -> None:
        service = self._service
        state = service.pool.state(voice)
        if not (state and state.usable and service.settings.cache):
            return
        if service.resolver.failure_of(voice, self._limits.bad_voice_s):
            self._plan_again_within(self._limits.background_retry_s)
            return
        try:
            takes = await (Takes.of_spoken if spoken else Takes.of)(service, text, voice)
            ahead = service.settings.render_ahead and not state.resting
            for stretch in [] if await takes.pinned() else takes.stretches:
                takes = await Takes.of_spoken(service, stretch, voice)
                if not await takes.pinned() and (ahead or await takes.listed()):
                    await takes.perfect()
        except SpeechError as error:
            self._plan_again_within(self._limits.background_retry_s)
            service.resolver.warn_once(f"A phrase could not be made ahead or checked: {error}")

    def _plan_again_within(self, wait_s: float) -> None:
        self._plan_expires_at = min(self._plan_expires_at, time.monotonic() + wait_s)

    async def _make_plan(self) -> None:
        """Anew whenever something has changed that it, or a take, depends on."""
        service, settings = self._service, self._service.settings
        # Read first: an engine that comes up meanwhile is left to the next plan.
        usable = {s.engine.name: s.engine.reduced for s in service.pool.states if s.usable}
        voices = await service.resolver.voices()
        names = [None, *(voice.name for voice in self._voices_in_use)]
        wanted = [await service.resolver.resolve(name) for name in names]
        in_use = list(dict.fromkeys(each.voices[0] for each in wanted if each.voices))
        languages_in_use = list(service.resolver.in_use.values())
        own: list[tuple[str, str]] = []
        with suppress(StoreError):  # replies report it
            own = [(p.text, p.voice) for p in await asyncio.to_thread(service.phrases.book.phrases)]
        facts = (
            *(settings, frozenset(in_use), frozenset(languages_in_use), tuple(voices), tuple(own)),
            tuple(usable.items()),
            await asyncio.to_thread(service.library.version),
        )
        if facts == self._planned_for and time.monotonic() < self._plan_expires_at:
            return
        self._plan_expires_at = math.inf
        with suppress(StoreError):  # on a read-only disk, say; such pins are only left unmarked
            languages = {voice.name: voice.languages[0] for voice in voices}
            await asyncio.to_thread(service.phrases.pins.note_wordings, languages)
        for name in dict.fromkeys([None, *languages_in_use, *(name for _, name in own)]):
            await self._fetch_voices((await service.resolver.resolve(name)).voices)
        self._plan, self._apologies = [], []
        if settings.render_ahead and settings.cache:
            able = [voice for voice in in_use if voice.engine in usable]
            self._apologies, stock = await asyncio.to_thread(_stock, able)
            users = [(text, v) for text, name in own if (v := service.resolver.find(voices, name))]
            self._plan = self._apologies + users + stock
        self._planned_for = facts

    async def _fetch_voices(self, candidates: list[Voice]) -> None:
        """The wanted one and a light fallback, which would come too late if it had to download."""
        service = self._service
        states = {voice: state for voice in candidates if (state := service.pool.state(voice))}
        wanted = [voice for voice in candidates[:1] if voice in states and states[voice].up]
        light = [voice for voice, state in states.items() if state.engine.abilities.light]
        alike = service.resolver.alike(light, candidates[0]) if light else []
        alike = [voice for voice in alike if voice.languages[-1] == light[0].languages[-1]]
        for voice in dict.fromkeys(wanted + light[:1] + alike[:1]):
            try:
                if voice.downloads:
                    with service.resolver.noting_failure(voice):
                        await fetch(voice.downloads)
            except DownloadError as error:
                wait_s = self._limits.background_retry_s
                if not service.pool.speaking:  # and a load balancer sends no request that would try
                    wait_s = min(wait_s, self._limits.start_retry.wait_s(self._failed_fetches))
                self._failed_fetches = 0 if service.pool.speaking else self._failed_fetches + 1
                self._plan_again_within(wait_s)
                _LOGGER.debug("The voice %s is not at hand: %s", voice.name, error)

    async def _time_slow_engines_again(self) -> None:
        """No live reply goes to them, and the load that slowed them may have passed."""
        pool, now = self._service.pool, time.monotonic()
        slow = [state for state in pool.states if state.too_slow and not state.down]
        first = (now + self._limits.retime.first_s, 0)
        self._retime_at = {state: self._retime_at.get(state, first) for state in slow}
        for state, (due_at, tries) in list(self._retime_at.items()):
            if now < due_at:
                continue
            if state.phase == "asleep" and self._service.replied_at > state.used_at:
                pool.supervisor.wake(state)  # else it would never be needed, and so never be timed
            elif state.phase == "ready":
                self._working = True
                self._retime_at[state] = (now + self._limits.retime.wait_s(tries + 1), tries + 1)
                await pool.supervisor.measure(state)
                pool.judge_speed(state)

    async def _time_int4_again(self) -> None:
        for state in self._service.pool.states:
            precision, speed = state.engine.precision, state.settings.sound.speed
            ready = state.phase == "ready"
            if ready and precision and precision.wants_trial(state.factor_alone * speed):
                self._working = True
                await self._service.pool.supervisor.measure(state)
                precision.note_trial(state.factor_alone * speed)


def _stock(voices: list[Voice]) -> tuple[list[tuple[str, Voice]], list[tuple[str, Voice]]]:
    apologies = [(text, voice) for voice in voices if (text := apology(voice.languages[0]))]
    return apologies, [(text, v) for v in voices for text in stock_phrases(v.languages[0])]


def _remember(latest: dict[Any, None], item: Hashable, limit: int) -> None:
    latest.pop(item, None)
    latest[item] = None
    if len(latest) > limit:
        del latest[next(iter(latest))]
