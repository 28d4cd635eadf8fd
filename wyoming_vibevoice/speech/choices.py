"""Which of a reply's voices speaks next, and how long a better one is worth waiting for."""

import asyncio
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

from wyoming_vibevoice.engines.request import Listener, SpeechRequest
from wyoming_vibevoice.errors import BusyError, DownloadError, UnavailableError
from wyoming_vibevoice.files.voices import Voice, base_language
from wyoming_vibevoice.speech.limits import ReplyLimits
from wyoming_vibevoice.speech.pool.engines import EnginePool
from wyoming_vibevoice.speech.pool.state import EngineState
from wyoming_vibevoice.speech.voices import VoiceCandidates
from wyoming_vibevoice.tasks import cancel, spawn

MAX_RELAYS = 2  # so that servers that name each other do not pass a request round for ever


@dataclass(eq=False)
class Choice:
    state: EngineState
    voice: Voice
    patient: bool = False  # it has had its try, and nobody else could do better
    download: asyncio.Task[None] | None = None

    @property
    def at_hand(self) -> bool:
        """It needs neither its engine's start nor a download."""
        arrived = self.voice.downloaded or bool(self.download and self.download.done())
        return arrived and self.state.usable


class Choices:
    def __init__(
        self,
        pool: EnginePool,
        candidates: VoiceCandidates,
        request: SpeechRequest,
        limits: ReplyLimits,
    ) -> None:
        self.failures: list[Exception] = []
        preview = request.engine and request.voice  # in which another voice is no help
        self.left = [
            Choice(state, voice)
            for voice in (candidates.wanted if preview else candidates.voices)
            if (state := pool.state(voice))
            if not (state.remote and request.relays >= MAX_RELAYS)
        ]
        self._states = {pool.state(voice) for voice in candidates.voices}
        self._pool, self._candidates = pool, candidates
        self._request, self._limits = request, limits

    async def next(self) -> Choice:
        """Takes it off the list. Raises if none is left that can speak in time."""
        pool, limits, began_at = self._pool, self._limits, time.monotonic()
        self.left.sort(key=lambda choice: choice.state.rank(self._request.urgent))
        while True:
            waited_s = time.monotonic() - began_at
            best, worth_s = self._best(waited_s)
            if best and best.at_hand and not all(state.down for state in pool.states):
                self.left.remove(best)
                return best
            if (best and best.at_hand) or not self._start([best] if best else self.left):
                raise await self._cause()
            if not best and (self._request.engine or waited_s >= limits.engine_wait_s):
                raise self._not_yet()
            await self._wait_for_change((worth_s if best else limits.engine_wait_s) - waited_s)

    async def prepare(self, choice: Choice, heard_by: Listener | None = None) -> None:
        await self._pool.make_way(choice.state, choice.voice, self._request.priority, heard_by)
        limits = self._limits
        wait_s = limits.voice_wait_s if any(self._substitutes(choice)) else limits.engine_wait_s
        try:
            async with asyncio.timeout(wait_s):
                await (choice.download or self._pool.supervisor.prepare(choice.state, choice.voice))
        except TimeoutError:
            raise DownloadError(f"the voice {choice.voice.name} is still loading") from None

    def try_again(self, choice: Choice, *, first: bool) -> None:
        self.left.insert(0 if first else len(self.left), replace(choice, patient=True))

    def drop(self, state: EngineState) -> None:
        self.left = [choice for choice in self.left if choice.state is not state]

    def last_resort(self, failed: Choice) -> Choice | None:
        """With no other engine, a local one's next voice, as the fault may be in a voice's file."""
        if failed.patient or failed.state.remote or self.besides(failed.state):
            return None
        return next((c for c in self._substitutes(failed) if c.state is failed.state), None)

    def besides(self, state: EngineState) -> list[Choice]:
        """Those of the other engines that are not down."""
        return [c for c in self.left if c.state is not state and not c.state.down]

    def warm_up_besides(self, busy: EngineState) -> asyncio.Task[None] | None:
        """Loading a voice only after the wait for a turn would take longer than a speaker waits."""
        if choice := next((c for c in self.besides(busy) if c.state.usable), None):
            choice.state.used_at = time.monotonic()
            return spawn(self.prepare(replace(choice, download=None)))
        return None

    async def aclose(self) -> None:
        """The downloads themselves go on."""
        await cancel(*(choice.download for choice in self.left))

    async def _wait_for_change(self, timeout_s: float) -> None:
        def facts() -> list[object]:
            return [(c.at_hand, c.state.phase, c.state.usable) for c in self.left]

        before = facts()
        await self._pool.changed.until(lambda: facts() != before, timeout_s)

    def _best(self, waited_s: float) -> tuple[Choice | None, float]:
        """The first that is at hand or still worth waiting for, and for how long in all."""
        first = next((choice for choice in self.left if not choice.state.down), None)
        if first:
            self._pool.supervisor.wake(first.state)
        for choice in self.left:
            if choice.at_hand:
                return choice, 0.0
            if choice.state.usable:
                worth_s = self._download_wait_s(choice)
            else:
                worth_s = self._start_wait_s(choice) if choice is first else 0.0
            if waited_s < worth_s:
                return choice, worth_s
        return None, 0.0

    def _start_wait_s(self, choice: Choice) -> float:
        state, preview = choice.state, self._request.engine
        if state.phase not in ("loading", "waking") or (self.failures and not preview):
            return 0.0
        if preview:
            return self._limits.engine_wait_s
        if state.phase == "waking":
            return self._request.settings.fallback_after_s
        first_start = not state.has_worked and (state.progress or not choice.voice.downloaded)
        if choice.voice != self._candidates.voices[0] or (
            first_start and any(self._substitutes(choice))
        ):
            return 0.0
        # A fallback would save seconds, but Home Assistant would cache the wrong voice.
        return self._limits.engine_wait_s

    def _download_wait_s(self, choice: Choice) -> float:
        request, wait_s = self._request, self._limits.voice_wait_s
        if not request.urgent:
            return wait_s
        has_substitute = any(self._substitutes(choice))
        if request.engine or (has_substitute and choice.voice in self._candidates.wanted):
            return min(wait_s, self._limits.download_wait_s)
        # Any voice at hand then has another language. With none, the first to arrive speaks.
        foreign = any(other.at_hand for other in self.left) and not has_substitute
        return wait_s if foreign and not self._behind_another(choice) else 0.0

    def _substitutes(self, choice: Choice) -> Iterator[Choice]:
        """The other voices of its language that could speak now."""
        language = base_language(choice.voice.languages[0])
        return (
            other
            for other in self.left
            if other.at_hand and language in map(base_language, other.voice.languages)
        )

    def _behind_another(self, choice: Choice) -> bool:
        """An engine downloads one voice for a reply, and a second only if that one fails."""
        return any(c.download for c in self.left if c.state is choice.state and c is not choice)

    def _start(self, choices: list[Choice]) -> bool:
        """Starts their downloads or their engines. False if none of them can come."""
        usable = [choice for choice in choices if choice.state.usable]
        for choice in usable:
            if not (choice.download or self._behind_another(choice)):
                choice.download = spawn(self._pool.supervisor.prepare(choice.state, choice.voice))
                choice.download.add_done_callback(lambda _: self._pool.changed.announce())
        for choice in () if usable else choices:
            self._pool.supervisor.wake(choice.state)
        return bool(usable) or not all(choice.state.down for choice in choices)

    def _not_yet(self) -> UnavailableError:
        voices = [f"the voice {c.voice.name} is being downloaded" for c in self.left if c.download]
        voices += [str(error) for error in self.failures if isinstance(error, DownloadError)]
        return UnavailableError(f"not ready yet: {'; '.join([*voices, str(self._pool)])}")

    async def _cause(self) -> Exception:
        pool = self._pool

        def all_down() -> bool:
            return all(state.down for state in pool.states)

        if not self._candidates.voices:  # the engines know why, once they have tried to start
            await pool.changed.until(all_down, self._limits.voice_wait_s)
        if self._candidates.voices and not (self.failures or self._states & {*pool.states}):
            return UnavailableError("the engines of this reply were removed from the settings")
        if all_down() or not self.failures:
            return UnavailableError(str(pool))
        busy = [error for error in self.failures if isinstance(error, BusyError)]
        return busy[-1] if busy else self.failures[0]
