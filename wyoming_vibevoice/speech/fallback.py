"""Gets a segment spoken by the best voice that will: each takes over where the last gave out."""

import asyncio
import logging
import time
from contextlib import aclosing
from dataclasses import replace

from wyoming_vibevoice.engines import Boundary
from wyoming_vibevoice.engines.request import Listener, SpeechRequest
from wyoming_vibevoice.errors import (
    DownloadError,
    LimitError,
    SpeechError,
    VoiceError,
    drop_frames,
    explain,
)
from wyoming_vibevoice.priority import Priority
from wyoming_vibevoice.speech.attempt import Attempt
from wyoming_vibevoice.speech.channel import AHEAD_S, Channel
from wyoming_vibevoice.speech.choices import Choice, Choices
from wyoming_vibevoice.speech.events import Voiced
from wyoming_vibevoice.speech.limits import ReplyLimits
from wyoming_vibevoice.speech.pool.admission import NoTurnInTimeError, Turn
from wyoming_vibevoice.speech.pool.engines import EnginePool
from wyoming_vibevoice.speech.pool.outcome import Fault, Outcome
from wyoming_vibevoice.speech.screening import BadTakeError
from wyoming_vibevoice.speech.segments import Segment
from wyoming_vibevoice.speech.voices import VoiceCandidates, VoiceResolver
from wyoming_vibevoice.speech.watchdog import LateError
from wyoming_vibevoice.tasks import cancel

_LOGGER = logging.getLogger(__name__)

PARK_S = 0.25  # of waiting for a listener; one in real time reads more often
# An engine that speaks sentence by sentence is paused between them, so that each is timed whole
# and none is cut. This bounds what an endless sentence can pile up.
MAX_SENTENCE_AHEAD_S = 30.0
# A remote may send nothing of a sentence until it has made all, so it is asked this far ahead.
REMOTE_AHEAD_S = 10.0


class FallbackSynthesis:
    """`run` puts all that it makes into `channel`, and waits for the listeners there."""

    def __init__(
        self,
        pool: EnginePool,
        resolver: VoiceResolver,
        limits: ReplyLimits,
        segment: Segment,
        candidates: VoiceCandidates,
        request: SpeechRequest,
    ) -> None:
        self.segment, self.candidates, self.request = segment, candidates, request
        self.channel = Channel()
        self.attempts: list[Attempt] = []  # that have been heard
        self._pool, self._resolver, self._limits = pool, resolver, limits
        self._choices = Choices(pool, candidates, request, limits)
        self._listener = Listener(speed=request.sound.speed)
        self._place = 0  # up to which the segment has been heard
        self._resampled = False

    @property
    def faithful(self) -> bool:
        """So far it is one whole take, by a wanted voice, at full quality."""
        wanted = self.candidates.wanted
        return not self._resampled and all(
            attempt.voice in wanted and not (attempt.degraded or attempt.cut)
            for attempt in self.attempts
        )

    @property
    def worth_keeping(self) -> bool:
        """A doubtful take is played, since its voice may only be quick, but never played again."""
        return self.faithful and not any(attempt.doubtful for attempt in self.attempts)

    @property
    def reduced(self) -> bool:
        """An engine spoke in a lower precision than its usual one."""
        return any(attempt.reduced for attempt in self.attempts)

    def change(self, request: SpeechRequest) -> None:
        self._listener.speed = request.sound.speed
        if request.sampling != self.request.sampling:
            self.request = replace(self.request, sampling=request.sampling)
            self._listener.sampling, self._resampled = request.sampling, True

    async def run(self) -> None:
        async with aclosing(self._choices):
            while await self.segment.goes_on_at(self._place):
                await self._listeners_catch_up()
                await self._try(await self._choices.next())

    async def _try(self, choice: Choice) -> None:
        """Until the text ends, the engine fails, or it has to give way."""
        state, request, choices = choice.state, self.request, self._choices
        attempt = turn = failure = fault = spare = None
        finished = False
        state.users += 1
        try:
            await choices.prepare(choice, self._listener if self.attempts else None)
            hurried = self._may_be_replaced_if_late(choice)
            if hurried and not state.admission.has_room_for(request.priority):
                spare = choices.warm_up_besides(state)
            turn_s, audio_s = self._patience_s(hurried)
            async with state.admission.take(
                request.priority, turn_s, self._listener, spare
            ) as turn:
                await cancel(spare)
                self._announce(choice)
                attempt = Attempt(
                    *(state, choice.voice, self.segment, self._place, self.request, self._listener),
                    patience_s=audio_s,
                    hurried=hurried,
                    last=not choices.besides(state),
                )
                finished = await self._listen_to(attempt, turn)
            if not finished:
                choices.try_again(choice, first=True)
        except Exception as error:
            if self.segment.failure:
                raise self.segment.failure from None
            failure, fault = error, self._give_up_on(choice, error)
            drop_frames(error)
        finally:
            outcome = Outcome(state, choice.voice, finished=finished, failure=failure, fault=fault)
            if attempt and turn:
                outcome = replace(attempt.watchdog.timed(outcome), at_once=turn.at_once)
            self._pool.report(outcome)
            await cancel(spare)
        if attempt and attempt in self.attempts and not finished:
            attempt.cut = bool(failure or attempt.heard_s)
            if attempt.heard_s:
                self._reach(Boundary(attempt.surely_heard(), cut=True))

    async def _listen_to(self, attempt: Attempt, turn: Turn) -> bool:
        """False if it gave way."""
        channel, listener, segment = self.channel, self._listener, self.segment
        flowing, heard = attempt.state.engine.abilities.flowing, False
        between_s = REMOTE_AHEAD_S if attempt.state.remote else AHEAD_S
        listener.playback.dry_at = channel.dry_at(listener.speed)
        async with attempt.watchdog.running(), aclosing(attempt.speak()) as outputs:
            async for output in outputs:
                if first := not heard:
                    heard = True
                    self.attempts.append(attempt)
                    channel.put(Voiced(attempt.voice, "made"))
                    segment.changed.announce()
                between = isinstance(output, Boundary)
                if isinstance(output, Boundary):
                    self._reach(replace(output, chars=attempt.place))
                else:
                    channel.put(output)
                if channel.subscriptions and not segment.may_be_phrase:
                    channel.history = None
                ahead_s = AHEAD_S if flowing else between_s if between else MAX_SENTENCE_AHEAD_S
                if channel.unread_s > ahead_s and not (between and segment.ends_at(self._place)):
                    if not await self._wait_in_turn(
                        attempt, turn, AHEAD_S if flowing else between_s
                    ):
                        return False
                elif first:
                    # In the next turn it is sent, as is the first audio of a burst's other replies.
                    await asyncio.sleep(0)
                    await asyncio.sleep(0)
                listener.playback.dry_at = channel.dry_at(listener.speed)
                if between and not segment.ends_at(self._place):
                    await self._pool.make_way(
                        attempt.state, attempt.voice, self.request.priority, listener
                    )
        return True

    def _reach(self, boundary: Boundary) -> None:
        self._place = boundary.chars
        self.channel.put(replace(boundary, faithful=self.faithful))

    async def _listeners_catch_up(
        self, timeout_s: float | None = None, ahead_s: float = AHEAD_S
    ) -> bool:
        return await self.channel.read.until(lambda: self.channel.unread_s <= ahead_s, timeout_s)

    async def _wait_in_turn(self, attempt: Attempt, turn: Turn, ahead_s: float) -> bool:
        """False if every listener ran dry a while ago, and other replies need the slot."""
        admission = attempt.state.admission
        while not await self._listeners_catch_up(PARK_S, ahead_s):
            admission.park(turn, True)
            dry_at = max(each.playback.dry_at for each in self.channel.subscriptions)
            if time.monotonic() - dry_at >= self._limits.deaf_s and admission.short_of_slots:
                return False
        admission.park(turn, False)
        return True

    def _may_be_replaced_if_late(self, choice: Choice) -> bool:
        """Only by an engine that is not too slow itself."""
        if not self.request.urgent or choice.patient or choice.state.engine.abilities.quickest:
            return False
        return any(not other.state.too_slow for other in self._choices.besides(choice.state))

    def _patience_s(self, hurried: bool) -> tuple[float, float]:
        """For a turn, and for audio."""
        limits, after_s = self._limits, self.request.settings.fallback_after_s
        if self.request.priority == Priority.BACKGROUND:
            return limits.background_wait_s, limits.background_wait_s
        return (after_s, after_s) if hurried else (limits.turn_wait_s, limits.audio_wait_s)

    def _announce(self, choice: Choice) -> None:
        name, failures = choice.voice.name, self._choices.failures
        if failures:
            self._resolver.warn_once(f"Speaking with {name}: {explain(failures[0])}")
        elif self.candidates.remark:
            self._resolver.warn_once(f"{self.candidates.remark}; speaking with {name}")

    def _give_up_on(self, choice: Choice, error: Exception) -> Fault:
        state, choices = choice.state, self._choices
        choices.failures.append(error)
        if isinstance(error, VoiceError | DownloadError):
            return "voice"
        if not isinstance(error, SpeechError):
            _LOGGER.warning("%s failed", state.engine.title, exc_info=error)
        other_voice = choices.last_resort(choice)
        choices.drop(state)
        if isinstance(error, LateError | NoTurnInTimeError | BadTakeError):
            if choices.left and not choice.patient:
                choices.try_again(choice, first=False)
        elif other_voice and not isinstance(error, LimitError):
            choices.try_again(other_voice, first=False)
        if isinstance(error, LimitError) or (
            isinstance(error, LateError) and state.admission.active
        ):
            return "load"
        return "engine"
