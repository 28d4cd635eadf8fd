"""Gets a script spoken, by the best voice that will: each takes over where the last gave out."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, replace

from wyoming_vibevoice.audio import SAMPLE_RATE
from wyoming_vibevoice.engines import Boundary, Engine, Output
from wyoming_vibevoice.engines.request import Listener, SpeechRequest
from wyoming_vibevoice.errors import (
    BusyError,
    DownloadError,
    LimitError,
    SpeechError,
    UnavailableError,
    VoiceError,
    explain,
)
from wyoming_vibevoice.files.voices import Voice
from wyoming_vibevoice.priority import Priority
from wyoming_vibevoice.speech.attempt import Attempt
from wyoming_vibevoice.speech.estimates import at_most_s
from wyoming_vibevoice.speech.limits import ReplyLimits
from wyoming_vibevoice.speech.pool.admission import AdmissionQueue, NoTurnInTimeError, Turn
from wyoming_vibevoice.speech.pool.engines import EnginePool
from wyoming_vibevoice.speech.pool.outcome import Fault, Outcome
from wyoming_vibevoice.speech.pool.state import EngineState
from wyoming_vibevoice.speech.segments import Segment
from wyoming_vibevoice.speech.validation import BadTakeError
from wyoming_vibevoice.speech.voices import VoiceCandidates, VoiceResolver
from wyoming_vibevoice.speech.watchdog import LateError
from wyoming_vibevoice.tasks import spawn

_LOGGER = logging.getLogger(__name__)

MAX_RELAYS = 2  # so that servers that name each other do not pass a request round for ever


class GiveWay(Exception):
    """Thrown into `outputs`: it frees its slot, gives a boundary, and queues again when read."""


@dataclass(frozen=True)
class _Choice:
    state: EngineState
    voice: Voice
    patient: bool = False  # it was too late once, and nobody else could do better


class FallbackSynthesis:
    def __init__(
        self,
        pool: EnginePool,
        resolver: VoiceResolver,
        candidates: VoiceCandidates,
        segment: Segment,
        request: SpeechRequest,
        limits: ReplyLimits,
    ) -> None:
        self.candidates, self.segment = candidates, segment
        self.request, self.limits = request, limits
        self.listener = Listener(speed=request.sound.speed)
        self._attempt: Attempt | None = None
        self.voice: Voice | None = None  # that speaks now
        self.engine: Engine | None = None
        self.seed: int | None = None
        self.faithful = True  # so far it is one whole take, by a wanted voice, at full quality
        self.reduced = False  # an engine spoke in a lower precision than its usual one
        self._pool, self._resolver = pool, resolver
        self._choices = [
            _Choice(state, voice)
            for voice in candidates.voices
            if (state := pool.state(voice))
            if not (state.remote and request.relays >= MAX_RELAYS)
        ]
        self._turn: tuple[AdmissionQueue, Turn] | None = None
        self._warming: asyncio.Task[None] | None = None  # the loop holds tasks only weakly
        self._failures: list[Exception] = []
        self._place = 0  # up to which the script has been heard
        self._heard_s = 0.0  # since then

    def change(self, request: SpeechRequest) -> None:
        self.listener.speed = request.sound.speed
        if request.sampling != self.request.sampling:
            self.request = replace(self.request, sampling=request.sampling)
            self.listener.sampling = request.sampling
            self.faithful = False

    @property
    def keeps_others_waiting(self) -> bool:
        return bool(self._turn and self._turn[0].short_of_slots)

    def park(self, parked: bool) -> None:
        if self._turn:
            turns, turn = self._turn
            turns.park(turn, parked)

    async def outputs(self) -> AsyncGenerator[Output]:
        while True:
            choice = await self._next_choice()
            choice.state.users += 1
            gave_way, outcome = False, Outcome(choice.state, choice.voice)
            try:
                async with aclosing(self._spoken_by(choice)) as outputs:
                    async for output in outputs:
                        yield output
                outcome = replace(outcome, finished=True)
                return
            except GiveWay:
                self._choices.insert(0, replace(choice, patient=True))
                gave_way = True
            except Exception as error:
                if self.segment.failure:
                    raise self.segment.failure from None
                outcome = replace(outcome, failure=error, fault=self._give_up_on(choice, error))
            finally:
                if self._attempt:
                    timed = self._attempt.watchdog
                    outcome = replace(
                        outcome,
                        first_audio_s=timed.first_audio_s,
                        spent_s=timed.spent_s,
                        audio_s=timed.audio_s,
                        held_up=timed.held_up,
                    )
                self._turn = self._attempt = None
                self._pool.report(outcome)
            if self._heard_s or gave_way:
                self.faithful &= not self._heard_s
                self._skip_what_was_surely_heard(choice)
                yield Boundary(self._place, self.faithful)
            if not await self.segment.goes_on_at(self._place):
                return

    async def _spoken_by(self, choice: _Choice) -> AsyncGenerator[Output]:
        state, voice = choice.state, choice.voice
        try:
            async with asyncio.timeout(self.limits.voice_wait_s):
                await state.engine.prepare(voice)
        except TimeoutError:
            raise DownloadError(f"the voice {voice.name} is still on its way") from None
        last = not any(r.state is not state and not r.state.down for r in self._choices)
        hurried = self._may_be_replaced_if_late(choice)
        turn_s, audio_s = self._patience_s(hurried)
        if hurried and not state.admission.has_room_for(self.request.priority):
            self._warm_up_a_fallback(state)
        async with state.admission.take(self.request.priority, turn_s) as turn:
            self._turn, self.engine = (state.admission, turn), state.engine
            self.reduced |= state.engine.reduced
            self._announce(voice)
            self._attempt = attempt = Attempt(
                state,
                voice,
                self.segment,
                self.request,
                self.listener,
                patience_s=audio_s,
                last=last,
            )
            async with aclosing(attempt.speak(self._place)) as outputs:
                async for output in outputs:
                    if isinstance(output, Boundary):
                        self.seed = attempt.seed
                        self.faithful &= output.faithful and voice in self.candidates.wanted
                        self._place, self._heard_s = output.chars, 0.0
                        yield Boundary(self._place, self.faithful)
                    else:
                        self._heard_s += len(output) / SAMPLE_RATE
                        yield output

    def _may_be_replaced_if_late(self, choice: _Choice) -> bool:
        """Nothing is quicker than Piper, and a slow engine is no help to a late one."""
        if not self.request.urgent or choice.patient or choice.state.engine.instant:
            return False
        others = (r.state for r in self._choices if r.state is not choice.state)
        return any(not (other.down or other.too_slow) for other in others)

    def _patience_s(self, hurried: bool) -> tuple[float, float]:
        """For a turn, and for audio."""
        if self.request.priority == Priority.BACKGROUND:
            return self.limits.background_wait_s, self.limits.background_wait_s
        if hurried:
            return self.request.settings.fallback_after_s, self.request.settings.fallback_after_s
        return self.limits.turn_wait_s, self.limits.audio_wait_s

    def _warm_up_a_fallback(self, busy: EngineState) -> None:
        """Loading its voice only after the wait would take longer than a speaker waits."""
        others = (
            choice for choice in self._choices if choice.state is not busy and choice.state.usable
        )
        if choice := next(others, None):
            choice.state.used_at = time.monotonic()
            self._warming = spawn(choice.state.engine.prepare(choice.voice))

    def _announce(self, voice: Voice) -> None:
        self.voice = voice
        if self._failures:
            self._resolver.warn_once(f"Speaking with {voice.name}: {explain(self._failures[0])}")
        elif self.candidates.remark:
            self._resolver.warn_once(f"{self.candidates.remark}; speaking with {voice.name}")

    async def _next_choice(self) -> _Choice:
        """The best that can speak now; only the first choice is worth a wait."""
        pool, live = self._pool, self.request.urgent
        self._choices.sort(
            key=lambda choice: choice.state.resting or (live and choice.state.too_slow)
        )
        if first := next((choice for choice in self._choices if not choice.state.down), None):
            pool.wake(first.state)
            if not (self._failures or first.state.usable):
                await self._wait_for_start(first)
        states = [choice.state for choice in self._choices]
        if not any(state.usable for state in states):
            for state in states:
                pool.wake(state)
        settled = await pool.changed.until(
            lambda: any(m.usable for m in states) or all(m.down for m in states),
            self.limits.engine_wait_s,
        )
        if not settled:
            raise UnavailableError(f"not ready yet: {pool}")
        choice = next((choice for choice in self._choices if choice.state.usable), None)
        if not choice or all(state.down for state in pool.states):
            raise await self._cause()
        self._choices.remove(choice)
        return choice

    async def _wait_for_start(self, choice: _Choice) -> None:
        state, wait_s = choice.state, 0.0
        if state.phase == "waking":
            wait_s = self.request.settings.fallback_after_s
        elif choice.voice == self.candidates.voices[0]:
            wait_s = (
                self.limits.engine_wait_s
            )  # or Home Assistant would cache the wrong voice to save seconds
        await self._pool.changed.until(lambda: state.phase not in ("loading", "waking"), wait_s)

    async def _cause(self) -> Exception:
        pool = self._pool
        if not self.candidates.voices:  # the engines know why, once they have tried to start
            await pool.changed.until(
                lambda: all(m.down for m in pool.states), self.limits.voice_wait_s
            )
        if all(state.down for state in pool.states) or not self._failures:
            return UnavailableError(str(pool))
        busy = [error for error in self._failures if isinstance(error, BusyError)]
        return busy[-1] if busy else self._failures[0]

    def _give_up_on(self, choice: _Choice, error: Exception) -> Fault:
        state = choice.state
        self._failures.append(error)
        self.faithful &= not (self._place or self._heard_s)
        if isinstance(error, VoiceError | DownloadError):
            return "voice"
        if not isinstance(error, SpeechError):
            _LOGGER.warning("%s failed", state.engine.title, exc_info=error)
        self._choices = [other for other in self._choices if other.state is not state]
        crowded = isinstance(error, LateError) and state.admission.running
        if (
            isinstance(error, LateError | NoTurnInTimeError | BadTakeError)
            and self._choices
            and not choice.patient
        ):
            self._choices.append(_Choice(state, choice.voice, patient=True))
        if crowded or isinstance(error, LimitError):
            return "load"
        return "voice" if isinstance(error, BadTakeError) else "engine"

    def _skip_what_was_surely_heard(self, choice: _Choice) -> None:
        """Where sentences run together their ends are not known, so some may be heard twice."""
        for end, sentence in self.segment.sentences(self._place):
            self._heard_s -= at_most_s(sentence)
            if self._heard_s < 0 or not choice.state.engine.flowing or end == self.segment.chars:
                break
            self._place = end
        self._heard_s = 0.0
