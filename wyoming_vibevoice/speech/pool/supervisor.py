"""Starts, probes, restarts and unloads the pool's engines. Each has a task for that."""

import asyncio
import logging
import time
from functools import partial
from typing import TYPE_CHECKING

from wyoming_vibevoice import machine
from wyoming_vibevoice.engines.forecast import TooSlowError
from wyoming_vibevoice.errors import DownloadError, SpeechError, VoiceError, drop_frames
from wyoming_vibevoice.files.voices import Voice
from wyoming_vibevoice.speech.pool.probe import ProbeError, cause_of, probe
from wyoming_vibevoice.speech.pool.rtf import FAST_ENOUGH_AGAIN, RtfEstimator
from wyoming_vibevoice.speech.pool.self_check import run_self_check
from wyoming_vibevoice.speech.pool.state import FAILING_REPLIES, EngineState, Health, Phase
from wyoming_vibevoice.speech.voices import VoiceResolver
from wyoming_vibevoice.tasks import cancel, spawn

if TYPE_CHECKING:
    from wyoming_vibevoice.speech.pool.engines import EnginePool

_LOGGER = logging.getLogger(__name__)


class Supervisor:
    def __init__(self, pool: "EnginePool", resolver: VoiceResolver, *, live: bool) -> None:
        """Without `live` listeners, no engine is probed until it has failed."""
        self.unloaded_at = 0.0
        self._pool, self._resolver, self._live = pool, resolver, live
        self._limits, self._changed = pool.limits, pool.changed

    def wake(self, state: EngineState) -> None:
        wanted = self._pool.started and state in self._pool.states
        if wanted and state.phase in ("standby", "asleep"):
            state.phase = "loading" if state.phase == "standby" else "waking"
            state.task = asyncio.create_task(self._run(state))

    def put_to_sleep(self, state: EngineState) -> None:
        self._restart(state, None)
        self._set(state, "asleep")

    def mark_unavailable(self, state: EngineState, why: Exception, *, retry: bool = True) -> None:
        """Unloads it. With `retry` it is loaded and probed again; without, only by `reload`."""
        limits, retries = self._limits, state.health.retries
        backoff = limits.reload_retry if state.has_worked else limits.start_retry
        if state.remote:
            backoff = limits.probe_retry if isinstance(why, ProbeError) else limits.remote_retry
        self._restart(state, backoff.wait_s(retries[backoff]) if retry else None)
        retries[backoff] += 1
        drop_frames(why)
        state.failure, state.health = why, Health(retries=retries)
        passing = state.remote or isinstance(why, DownloadError)
        self._set(state, "retrying" if passing else "failed", cause_of(why))

    def reload(self, state: EngineState, detail: str = "") -> None:
        self._restart(state, 0)
        self._set(state, "loading", detail)

    async def unload(self, state: EngineState) -> None:
        await state.engine.unload()
        self.unloaded_at = state.unloaded_at = time.monotonic()

    async def prepare(self, state: EngineState, voice: Voice) -> None:
        """Loads the voice, and notes whether it can be used."""
        resolver = self._resolver
        if resolver.failed_in_speaking(voice) and (
            cause := resolver.failure_of(voice, self._limits.bad_voice_s)
        ):
            raise VoiceError(f"{state.engine.title} cannot speak as {voice.name}: {cause}")
        if not state.remote:
            with resolver.noting_failure(voice):
                await state.engine.prepare(voice)

    def adjust_precision(self, state: EngineState) -> bool:
        """Of an engine that nobody is using. Whether it is now being reloaded in another."""
        engine, speed = state.engine, state.settings.sound.speed
        if not (engine.precision and self._live and state.paced):
            return False
        if state.short_of_memory and engine.reduced:
            return False
        if engine.precision.reconsider(state.factor_alone, speed, too_slow=state.too_slow):
            self.reload(state, "in int4" if engine.reduced else "in int8")
        return engine.precision.changing

    async def measure(self, state: EngineState, first: Voice | None = None) -> None:
        """Probes it. If one voice fails, a second tells a bad voice from a bad engine."""
        usual, *others = await self._load_a_voice(state)
        voices = list(dict.fromkeys([first or usual, usual, *(v for v in others if v.downloaded)]))
        trial = partial(
            probe, settings=state.settings, timeout_s=self._limits.probe_s, brief=state.steady
        )
        try:
            factor = await trial(state.engine, voices[0])
        except ProbeError as error:
            if len(voices) == 1 or (error.timed_out and voices[0] == usual):
                raise
            factor = await trial(state.engine, voices[1])
            state.health.failed_replies = 0
            if error.timed_out and state.remote:
                self._resolver.note_failure(voices[0], error)
            else:  # the whole engine may have been failing until just now
                await self._probe_voice(state, voices[0])
        else:
            self._resolver.failures.pop(voices[0], None)
            if state.remote and not state.too_slow and factor > FAST_ENOUGH_AGAIN:
                factor = await trial(state.engine, voices[0])  # it may have had to load its model
        _LOGGER.debug("%s: real-time factor %.2f", state.engine.title, factor)
        if not state.admission.active:
            state.rtf.replace_alone(factor)

    async def _probe_voice(self, state: EngineState, voice: Voice) -> None:
        """Of an engine whose other voices work. It is loaded anew, which may mend it."""
        state.engine.forget(voice)
        try:
            await probe(state.engine, voice, state.settings, self._limits.probe_s)
        except ProbeError as error:
            state.engine.forget(voice)
            self._resolver.note_failure(voice, error)
        else:
            self._resolver.failures.pop(voice, None)

    async def _probe_failed_default(self, state: EngineState) -> None:
        """While it counts as failed, a load balancer may send no request that would try it."""
        resolver = self._resolver
        for voice in resolver.choose(resolver.last_listed).voices:
            failed = voice.engine == state.engine.name and resolver.failed_in_speaking(voice)
            if failed and not resolver.failure_of(voice, self._limits.bad_voice_s):
                await self._probe_voice(state, voice)
                self._pool.review()
                return

    def _restart(self, state: EngineState, after_s: float | None) -> None:
        """It unloads first, so memory never holds two copies."""
        earlier = [task for task in (state.task, state.unloading) if task]
        if state.task:
            state.task.cancel()

        async def stop() -> None:
            if earlier:
                await asyncio.wait(earlier)
            if not state.remote:
                await self.unload(state)

        state.unloading = asyncio.create_task(stop())
        state.task = None if after_s is None else asyncio.create_task(self._run(state, after_s))

    async def _run(self, state: EngineState, after_s: float = 0) -> None:
        if state.unloading:
            await asyncio.wait([state.unloading])
        await asyncio.sleep(after_s)
        engine, precision = state.engine, state.engine.precision
        try:
            await self._bring_up(state)
            if not (state.too_slow and self.adjust_precision(state)):
                self._set(state, "ready")
                await self._watch(state)
        except Exception as error:
            _LOGGER.debug("%s is unavailable", engine.title, exc_info=True)
            if precision and precision.changing:
                precision.undo(error)
                self.reload(state, "in int4" if engine.reduced else "in int8")
            else:
                self.mark_unavailable(state, error)

    async def _bring_up(self, state: EngineState) -> None:
        def report(done: str, share: float | None) -> None:
            if state.phase == "downloading":
                state.detail = done
            elif done or not state.down:  # a further try is no news until bytes arrive
                self._set(state, "downloading", done)
            state.progress = share

        engine, waking = state.engine, state.phase == "waking"
        broke = state.down and state.has_worked
        engines = [other.engine for other in self._pool.states if other.engine.installed()]
        fallback_bytes = sum(other.fallback_bytes for other in engines)
        last = engines[-1:] == [engine]
        await engine.check_fit(fallback_bytes, last=last)
        if not last:
            await self._pass_forecast(state)
        await engine.download(report)
        if state.phase == "downloading":
            self._set(state, "loading")
        await self._pass_self_check(state, fallback_bytes)
        await engine.load()
        state.listed = True
        self._changed.announce()
        if engine.precision and engine.precision.changing:
            state.rtf = RtfEstimator()
        if broke or (self._live and not waking and (state.remote or state.paced)):
            await self.measure(state)
        elif not waking:
            await self._load_a_voice(state)
        if engine.precision and engine.precision.changing:  # the old verdict held only until now
            engine.precision.changing = state.too_slow = False
        state.used_at, state.has_worked, state.health.suspect = time.monotonic(), True, None
        state.judge_speed()

    async def _pass_forecast(self, state: EngineState) -> None:
        forecast = state.engine.forecast
        if forecast and self._live and state.heeds_forecast and await forecast.is_needed():
            if not state.down:  # a further try is no news
                # This phase starts a fallback.
                self._set(state, "checking", "testing this machine's speed before the download")
            try:
                await forecast.check(state.settings.engine_order)
            except TooSlowError:
                if state.heeds_forecast:  # the settings may have changed meanwhile
                    raise

    async def _pass_self_check(self, state: EngineState, fallback_bytes: float) -> None:
        engine, check = state.engine, state.engine.self_check
        if check and (check.decides or check.repeat):
            await engine.open()
            if not check.record.complete:
                # "checking" starts a fallback, which there must be room for. Else replies wait.
                room = await asyncio.to_thread(machine.room_bytes) - fallback_bytes
                cramped = await asyncio.to_thread(engine.memory_if_short, room)
                self._set(state, "checking" if self._live and not cramped else "loading")
                await run_self_check(engine, state.settings, partial(self._load_a_voice, state))
            check.raise_if_refused()

    async def _self_check_when_quiet(self, state: EngineState) -> None:
        """For an engine that speaks whatever its check finds, and so has not waited for it."""
        check, quiet_s = state.engine.self_check, self._limits.self_check_quiet_s
        if not (check and self._live) or check.record.complete:
            return
        while (left_s := quiet_s - (0 if state.users else time.monotonic() - state.used_at)) > 0:  # noqa: ASYNC110
            await asyncio.sleep(left_s)
        state.users += 1
        try:
            await run_self_check(state.engine, state.settings, partial(self._load_a_voice, state))
        except Exception as error:
            _LOGGER.warning("%s could not check itself: %s", state.engine.title, cause_of(error))
            return
        finally:
            state.users -= 1
            self._changed.announce()
        if not check.record.speech:
            await self._changed.until(lambda: not state.users)
            self.reload(state, "with some layers in a higher precision")

    async def _watch(self, state: EngineState) -> None:
        """Raises once the engine has failed."""
        check_s = self._limits.health_check_s
        stocking = state.engine.stock_up(
            self._limits.stock_pause_s, self._limits.background_retry_s
        )
        beside = spawn(stocking), spawn(self._self_check_when_quiet(state))
        try:
            while True:
                if await self._changed.until(lambda: state.health.suspect, check_s):
                    await self._verify(state, state.health)
                elif not state.users:  # some servers answer nothing while they work
                    if state.remote:
                        await state.engine.load()
                        state.health.retries.clear()
                    await self._probe_failed_default(state)
        finally:
            await cancel(*beside)

    async def _verify(self, state: EngineState, health: Health) -> None:
        """A reply has failed, which may be the fault of its text or voice alone."""
        if check := state.engine.self_check:  # which keeps a probe waiting
            await self._changed.until(lambda: not check.running)
        if time.monotonic() >= health.rests_until:
            try:
                await self.measure(state, health.suspect)
            except ProbeError:
                # It may only be full. Then a reply that ends well gives it a new `health`.
                await self._changed.until(
                    lambda: state.health is not health or not state.users, self._limits.probe_s
                )
                if state.health is health:
                    raise
            if state.failing:
                rest_s = self._limits.rest.wait_s(health.failed_replies - FAILING_REPLIES)
                health.rests_until = time.monotonic() + rest_s
        health.suspect = None
        state.judge_speed()
        self._pool.review()

    async def _load_a_voice(self, state: EngineState) -> list[Voice]:
        """The one that most requests will want of it, or the closest that loads; then the rest."""
        if not state.remote:  # a remote may have the default voice, in any language
            await self._pool.wait_for_voices()
        voices = await self._resolver.usual_of(state.engine)
        self._pool.review()  # it is known only now who has the default voice
        failures: list[SpeechError] = []
        for place, voice in enumerate(voices):
            try:
                await self.prepare(state, voice)
            except (VoiceError, DownloadError) as error:
                failures.append(error)
            else:
                if failures:
                    self._resolver.warn_once(f"Speaking with {voice.name}: {failures[0]}")
                return voices[place:]
        raise next(iter(failures), VoiceError(f"there are no {state.engine.title} voice files"))

    def _set(self, state: EngineState, phase: Phase, detail: str = "") -> None:
        state.phase, state.detail = phase, detail
        self._pool.review()
