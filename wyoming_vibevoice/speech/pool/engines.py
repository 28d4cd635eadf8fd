"""Which engines there are, which of them are needed, and what replies have shown of them."""

import asyncio
import secrets
import time

from wyoming_vibevoice.engines import Engine
from wyoming_vibevoice.engines.registry import LOCAL
from wyoming_vibevoice.engines.remote import remote_engine
from wyoming_vibevoice.engines.request import Listener
from wyoming_vibevoice.engines.self_check import SelfCheckError
from wyoming_vibevoice.errors import LimitError, UnavailableError
from wyoming_vibevoice.files.catalogue import Catalogue
from wyoming_vibevoice.files.voices import Voice
from wyoming_vibevoice.priority import Priority
from wyoming_vibevoice.settings import Settings
from wyoming_vibevoice.settings.source import FILE_NAME
from wyoming_vibevoice.speech.pool.cpu import CpuShare
from wyoming_vibevoice.speech.pool.limits import PoolLimits
from wyoming_vibevoice.speech.pool.log import EngineLog, summary
from wyoming_vibevoice.speech.pool.outcome import Outcome
from wyoming_vibevoice.speech.pool.routing import Routing, route
from wyoming_vibevoice.speech.pool.state import EngineState, Health
from wyoming_vibevoice.speech.pool.supervisor import Supervisor
from wyoming_vibevoice.speech.voices import VoiceResolver
from wyoming_vibevoice.tasks import Change, cancel


class EnginePool:
    """A local engine starts only once those before it cannot speak, or a reply needs it."""

    def __init__(
        self, catalogue: Catalogue, resolver: VoiceResolver, limits: PoolLimits, *, live: bool
    ) -> None:
        self.states: list[EngineState] = []  # in their order of preference
        self.limits = limits
        self.instance = secrets.token_hex(8)  # in our answers, so that we know them from a remote's
        self.changed = Change()
        self.supervisor = Supervisor(self, resolver, live=live)
        self.started = False
        self._catalogue, self._resolver = catalogue, resolver
        self._retired: dict[EngineState, asyncio.Task[None]] = {}
        self._stays = False  # the server goes on, even if every engine fails
        self._log, self._cpu = EngineLog(), CpuShare(limits)

    def configure(self, settings: Settings) -> None:
        """An engine that is no longer wanted finishes its replies first."""
        remotes = {remote.name: remote for remote in settings.remotes}
        known = {(state.engine.name, state.remote): state for state in self.states}
        self.states = []
        for name in settings.engine_order:
            remote = remotes.get(name)
            if not (state := known.pop((name, remote), None)):
                engine = (
                    remote_engine(remote, settings.data_dir, self.instance)
                    if remote
                    else LOCAL[name](settings, self._catalogue)
                )
                state = EngineState(engine, settings, remote)
            state.settings = settings
            state.judge_speed()
            state.admission.admit()
            self.states.append(state)
        for state in known.values():
            self._retired[state] = asyncio.create_task(self._retire(state))
        self._resolver.engines = [state.engine for state in self.states]
        self._resolver.default = settings.default_voice
        for state in self.states:
            if state.left_out_as_slow and not state.heeds_forecast:
                self.supervisor.reload(state)
        self.review()

    def start(self) -> None:
        self.started = True
        self.review()

    async def close(self) -> None:
        self.started = False
        states = [*self.states, *self._retired]
        await cancel(*self._retired.values(), *(t for s in states for t in (s.task, s.unloading)))
        for state in states:
            await state.engine.close()

    @property
    def ready(self) -> Engine | None:
        """The best of those that can speak, in whatever voice."""
        up = [state for state in self.states if state.up]
        return min(up, key=lambda state: state.too_slow).engine if up else None

    @property
    def routing(self) -> Routing:
        return route(self.states, self._resolver)

    @property
    def speaking(self) -> Engine | None:
        """The one that would speak a request that names no voice."""
        return state.engine if (state := self.routing.state) else None

    def state(self, voice: Voice) -> EngineState | None:
        return next((state for state in self.states if state.engine.name == voice.engine), None)

    def __str__(self) -> str:
        return summary(self.states)

    async def wait_for_engine(self) -> Engine:
        await self.changed.until(lambda: self.ready or all(state.down for state in self.states))
        if not (engine := self.ready):
            raise UnavailableError(str(self))
        return engine

    async def wait_for_voices(self) -> None:
        """Until each remote engine has answered once, or has failed to."""
        await self.changed.until(
            lambda: all(s.listed or s.phase != "loading" for s in self.states if s.remote),
            self.limits.voices_wait_s,
        )

    async def wait_until_hopeless(self) -> None:
        """Never, once settings have been saved: one may be the cause, and the page can mend it."""
        await self.changed.until(lambda: self._hopeless)
        if await asyncio.to_thread((self.states[0].settings.data_dir / FILE_NAME).exists):
            self._stays = True
            self.review()
            await asyncio.Future()

    @property
    def _hopeless(self) -> bool:
        """Nothing has ever been able to speak, and waiting is unlikely to change that."""
        overrulable = any(isinstance(state.failure, SelfCheckError) for state in self.states)
        return not (self._stays or overrulable) and all(s.phase == "failed" for s in self.states)

    async def make_way(
        self, state: EngineState, voice: Voice, priority: Priority, heard_by: Listener | None = None
    ) -> None:
        """Before a light engine's next work: another engine's running replies come first."""
        if state.engine.abilities.light:
            loads = not state.engine.is_prepared(voice)
            await self._cpu.make_way(self.states, priority, heard_by, loads)

    def report(self, outcome: Outcome) -> None:
        """Every try of an engine ends here, once. It had counted itself among the `users`."""
        state, health = outcome.state, outcome.state.health
        state.users -= 1
        state.used_at = time.monotonic()
        if outcome.finished:
            state.health = Health()
            self._resolver.failures.pop(outcome.voice, None)
        elif self._casts_doubt(outcome) and not (state.down or health.suspect):
            # Only the first counts, since one fault fails all of its replies at once.
            health.suspect, health.cause = outcome.voice, outcome.cause
            health.failed_replies += 1
            self.supervisor.wake(state)
        if timing := outcome.timing:
            state.rtf.record(*timing, time.monotonic())
            self.judge_speed(state)
        self.changed.announce()

    def _casts_doubt(self, outcome: Outcome) -> bool:
        """Lateness under load does only if it lasts, as it would with a busy engine that hangs."""
        health, now = outcome.state.health, time.monotonic()
        if outcome.fault != "load" or isinstance(outcome.failure, LimitError):
            return outcome.fault == "engine"
        health.late_since = health.late_since or now
        return now - health.late_since >= self.limits.health_check_s

    def judge_speed(self, state: EngineState) -> None:
        if state.judge_speed():
            self.review()

    async def _retire(self, state: EngineState) -> None:
        await self.changed.until(lambda: not state.users)
        state.phase, state.detail = "failed", "it is no longer among the engines"
        self.changed.announce()  # to the replies that wait for it
        await cancel(state.task, state.unloading)
        await self.supervisor.unload(state)
        await state.engine.close()
        del self._retired[state]

    def review(self) -> None:
        """After any change of a state: starts the engines that are needed now, and logs it."""
        default = self._resolver.find(self._resolver.last_listed, self._resolver.default)
        needed, after_remote = True, False
        for state in self.states:
            # Behind another machine, which may vanish in mid-word, a light engine stands ready.
            spare = after_remote and state.engine.abilities.light
            has_default = default and default.engine == state.engine.name
            if state.phase == "standby" and (needed or spare or state.remote or has_default):
                self.supervisor.wake(state)
            needed &= state.down or state.phase in ("downloading", "checking") or state.too_slow
            after_remote |= bool(state.remote)
            self._stays |= state.phase == "ready"
        if not self._hopeless:  # else whoever waits for an engine reports it
            self._log.tell(self.states, self.ready)
        self.changed.announce()
