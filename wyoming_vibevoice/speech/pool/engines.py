"""Brings the engines up, keeps trying when that fails, and knows which of them can speak now."""

import asyncio
import logging
import time
from collections.abc import Callable

from wyoming_vibevoice.engines import Engine
from wyoming_vibevoice.engines.piper import PiperEngine
from wyoming_vibevoice.engines.remote import remote_engine
from wyoming_vibevoice.engines.request import Listener, SpeechRequest
from wyoming_vibevoice.engines.vibevoice import VibeVoiceEngine
from wyoming_vibevoice.errors import (
    DownloadError,
    RemoteError,
    SpeechError,
    UnavailableError,
    VoiceError,
    explain,
)
from wyoming_vibevoice.files.catalogue import Catalogue
from wyoming_vibevoice.files.stock_phrases import apology
from wyoming_vibevoice.files.voices import Voice
from wyoming_vibevoice.priority import Priority
from wyoming_vibevoice.settings import Settings
from wyoming_vibevoice.settings.source import FILE_NAME
from wyoming_vibevoice.speech.pool.fit import Fit
from wyoming_vibevoice.speech.pool.limits import PoolLimits
from wyoming_vibevoice.speech.pool.log import EngineLog, summary
from wyoming_vibevoice.speech.pool.outcome import Outcome
from wyoming_vibevoice.speech.pool.rtf import RtfEstimator
from wyoming_vibevoice.speech.pool.state import EngineState, Phase
from wyoming_vibevoice.speech.segments import Segment
from wyoming_vibevoice.speech.voices import VoiceResolver
from wyoming_vibevoice.tasks import Change, cancel

_LOGGER = logging.getLogger(__name__)

FIRST_RETRY_S = 10.0  # after a failed start; doubles each time
LAST_RETRY_S = 900.0
FIRST_REMOTE_RETRY_S = 1.0
HEALTH_CHECK_S = 15.0  # of a remote engine, and the longest between tries of one

_LOCAL: dict[str, Callable[[Settings, Catalogue], Engine]] = {
    VibeVoiceEngine.name: VibeVoiceEngine,
    PiperEngine.name: PiperEngine,
}


class EnginePool:
    """A local engine starts only once those before it cannot speak, or a reply needs it."""

    def __init__(
        self, catalogue: Catalogue, resolver: VoiceResolver, limits: PoolLimits, *, live: bool
    ) -> None:
        """Without `live` listeners, speed does not matter and is not measured."""
        self.states: list[EngineState] = []  # in their order of preference
        self.limits = limits
        self.changed = Change()
        self.unloaded_at = 0.0
        self._catalogue, self._resolver, self._live = catalogue, resolver, live
        self._fit = Fit(catalogue)
        self._retired: dict[EngineState, asyncio.Task[None]] = {}
        self._started = False
        self._stays = False  # the server goes on, even if every engine fails
        self._log = EngineLog()

    def configure(self, settings: Settings) -> None:
        """An engine that is no longer wanted finishes its replies first."""
        remotes = {remote.name: remote for remote in settings.remotes}
        known = {(state.engine.name, state.remote): state for state in self.states}
        self.states = []
        for name in settings.engine_order:
            remote = remotes.get(name)
            if not (state := known.pop((name, remote), None)):
                engine = (
                    remote_engine(remote, settings.data_dir)
                    if remote
                    else _LOCAL[name](settings, self._catalogue)
                )
                state = EngineState(engine, settings, remote)
            state.settings = settings
            state.judge_speed()
            state.admission.admit()
            self.states.append(state)
        for state in known.values():
            self._retired[state] = asyncio.create_task(self._retire(state))
        self._resolver.engines = [state.engine for state in self.states]
        self._resolver.default = settings.voice
        self._review()

    def start(self) -> None:
        self._started = True
        self._review()

    async def close(self) -> None:
        self._started = False
        states = [*self.states, *self._retired]
        await cancel(*self._retired.values(), *(state.task for state in states))
        for state in states:
            await state.engine.close()

    @property
    def speaking(self) -> Engine | None:
        """The engine that would speak a reply that any of them could."""
        able = [m for m in self.states if m.phase in ("ready", "asleep", "waking")]
        return min(able, key=lambda state: state.too_slow).engine if able else None

    def state(self, voice: Voice) -> EngineState | None:
        return next((m for m in self.states if m.engine.name == voice.engine), None)

    async def wait_for_engine(self) -> Engine:
        await self.changed.until(lambda: self.speaking or all(m.down for m in self.states))
        if not (engine := self.speaking):
            raise UnavailableError(str(self))
        return engine

    async def wait_for_voices(self) -> None:
        """Until each remote engine has answered once, or has failed to."""
        await self.changed.until(
            lambda: (
                not any(m.remote and m.phase == "loading" and not m.listed for m in self.states)
            ),
            self.limits.voices_wait_s,
        )

    async def wait_until_hopeless(self) -> None:
        """Never, once settings have been saved: one may be the cause, and the page can mend it."""
        await self.changed.until(lambda: self._hopeless)
        if await asyncio.to_thread((self.states[0].settings.data_dir / FILE_NAME).exists):
            self._stays = True
            self._review()
            await asyncio.Future()

    @property
    def _hopeless(self) -> bool:
        """Nothing has ever been able to speak, and waiting is unlikely to change that."""
        return not self._stays and all(m.phase == "failed" for m in self.states)

    def wake(self, state: EngineState) -> None:
        if self._started and state in self.states and state.phase in ("standby", "asleep"):
            state.phase = "loading" if state.phase == "standby" else "waking"
            state.task = asyncio.create_task(self._tend(state, state.task))

    def put_to_sleep(self, state: EngineState) -> None:
        state.task = asyncio.create_task(self._fall_asleep(state, state.task))
        self._set(state, "asleep")

    async def unload(self, state: EngineState) -> None:
        await state.engine.unload()
        self.unloaded_at = state.unloaded_at = time.monotonic()

    def report(self, outcome: Outcome) -> None:
        """Every try of an engine ends here, once. It had counted itself among the `users`."""
        state = outcome.state
        if outcome.finished:
            state.note_success()
        elif outcome.fault == "engine":
            state.note_failure()
        state.users -= 1
        state.used_at = time.monotonic()
        self.judge_speed(state)
        self.changed.announce()

    def judge_speed(self, state: EngineState) -> None:
        if state.judge_speed():
            self._review()

    def adjust_precision(self, state: EngineState) -> bool:
        """Of an engine that nobody is using. Whether it is now being reloaded in another."""
        settings, precision = state.settings, state.precision
        if not (precision and self._live and settings.pacing):
            return False
        if state.short_of_memory and state.engine.reduced:
            return False
        if precision.reconsider(state.factor_alone, settings.sound.speed, too_slow=state.too_slow):
            self._reload(state)
        return precision.changing

    async def measure(self, state: EngineState) -> None:
        voice = await self._load_a_voice(state)
        if self._live and state.settings.pacing and not state.engine.instant:
            text = await asyncio.to_thread(lambda: apology(voice.languages[0]) or apology("en"))
            request = SpeechRequest.of(
                state.settings, seed=0, priority=Priority.BACKGROUND, fresh=True
            )
            pieces = Segment.of(text or "").read(0)
            outputs = state.engine.speak(pieces, voice, request, Listener())
            await state.rtf.time_alone(outputs)
            _LOGGER.debug("%s: real-time factor %.2f", state.engine.title, state.factor_alone)

    def __str__(self) -> str:
        return summary(self.states)

    async def _tend(self, state: EngineState, before: asyncio.Task[None] | None) -> None:
        if before:
            await before
        first_s, last_s = (
            (FIRST_REMOTE_RETRY_S, HEALTH_CHECK_S)
            if state.remote
            else (FIRST_RETRY_S, LAST_RETRY_S)
        )
        delay_s = first_s
        while True:
            await self._try(state)
            if state.down:
                await asyncio.sleep(delay_s)
                delay_s = min(2 * delay_s, last_s)
            elif state.remote:
                await asyncio.sleep(HEALTH_CHECK_S)
                # Replies are a better check, and some servers answer nothing while they work.
                await self.changed.until(lambda: not state.users)
                delay_s = first_s
            else:
                return await state.engine.stock_up()

    async def _try(self, state: EngineState) -> None:
        def report(done: str, share: float | None) -> None:
            if done or not state.down:  # a further try is no news until bytes arrive
                state.progress = share
                self._set(state, "downloading", done)

        precision = state.precision
        try:
            if precision and (why_int4 := await self._fit.check(state.settings)):
                precision.keep_to_int4(why_int4)
            await state.engine.download(report)
            if state.phase == "downloading":
                self._set(state, "loading")
            await state.engine.load()
            state.listed = True
            self.changed.announce()
            if precision and precision.changing:
                state.rtf = RtfEstimator()
            if state.phase not in ("ready", "waking"):
                await self.measure(state)
        except Exception as error:
            _LOGGER.debug("%s did not start", state.engine.title, exc_info=True)
            if precision and precision.changing:
                precision.undo(error)
                return self._reload(state)
            passing = state.remote or isinstance(error, DownloadError)
            # No reply's text was sent, so a remote's own words may be shown.
            cause = error.cause if isinstance(error, RemoteError) else explain(error)
            self._set(state, "retrying" if passing else "failed", cause)
        else:
            if precision and precision.changing:  # the old verdict held only until now
                precision.changing = state.too_slow = False
            if state.phase != "ready":
                state.used_at = time.monotonic()
                state.judge_speed()
                if not (state.too_slow and self.adjust_precision(state)):
                    self._set(state, "ready")

    def _reload(self, state: EngineState) -> None:
        """It unloads first, so memory never holds two copies."""
        unloading = asyncio.create_task(self._fall_asleep(state, state.task))
        state.task = asyncio.create_task(self._tend(state, unloading))
        self._set(state, "loading", "in int4" if state.engine.reduced else "in int8")

    async def _load_a_voice(self, state: EngineState) -> Voice:
        """The one that most requests will want of it, or the closest that loads."""
        voices = await self._resolver.all_voices()
        own = [voice for voice in voices if voice.engine == state.engine.name]
        usual = self._resolver.choose(voices)
        failures: list[SpeechError] = []
        for voice in self._resolver.choose(own, usual.name, usual.language).voices:
            try:
                await state.engine.prepare(voice)
            except (VoiceError, DownloadError) as error:
                failures.append(error)
            else:
                if failures:
                    self._resolver.warn_once(f"Speaking with {voice.name}: {failures[0]}")
                return voice
        raise (
            failures[0]
            if failures
            else VoiceError(f"there are no {state.engine.title} voice files")
        )

    async def _fall_asleep(self, state: EngineState, before: asyncio.Task[None] | None) -> None:
        await cancel(before)
        await self.unload(state)

    async def _retire(self, state: EngineState) -> None:
        await self.changed.until(lambda: not state.users)
        self._set(state, "failed", "it is no longer among the engines")  # for those who wait
        await cancel(state.task)
        await self.unload(state)
        await state.engine.close()
        del self._retired[state]

    def _set(self, state: EngineState, phase: Phase, detail: str = "") -> None:
        state.phase, state.detail = phase, detail
        self._stays |= phase == "ready"
        self._review()

    def _review(self) -> None:
        needed, after_remote = True, False
        for state in self.states:
            # Behind another machine, which may vanish in mid-word, the quick engine stands ready.
            spare = after_remote and state.engine.instant
            if state.phase == "standby" and (needed or spare or state.remote):
                self.wake(state)
            needed &= state.down or state.phase == "downloading" or state.too_slow
            after_remote |= bool(state.remote)
        if not self._hopeless:  # which whoever waits for an engine reports
            self._log.tell(self.states, self.speaking)
        self.changed.announce()
