"""Gets a script spoken, by the best voice that will: each takes over where the last gave out."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, replace

from wyoming_vibevoice.audio import SAMPLE_RATE
from wyoming_vibevoice.engines import Boundary, Engine, ListenerState, Output, Take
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
from wyoming_vibevoice.speech.casting import Cast, Casting
from wyoming_vibevoice.speech.estimates import at_most_s
from wyoming_vibevoice.speech.member import Member
from wyoming_vibevoice.speech.order import Order
from wyoming_vibevoice.speech.roster import Roster
from wyoming_vibevoice.speech.screening import BadTakeError
from wyoming_vibevoice.speech.script import Script
from wyoming_vibevoice.speech.turns import NoTurnInTimeError, Turn, Turns
from wyoming_vibevoice.speech.watch import LateError
from wyoming_vibevoice.tasks import spawn

_LOGGER = logging.getLogger(__name__)

ENGINE_WAIT_S = 60.0
VOICE_WAIT_S = 10.0  # for a voice's download, before another voice speaks in its place
TURN_WAIT_S = 30.0
AUDIO_WAIT_S = 60.0  # when there is no other engine to turn to
BACKGROUND_WAIT_S = 600.0
MAX_RELAYS = 2  # so that servers that name each other do not pass a request round for ever


class GiveWay(Exception):
    """Thrown into `outputs`: it frees its slot, gives a boundary, and queues again when read."""


@dataclass(frozen=True)
class _Role:
    member: Member
    voice: Voice
    patient: bool = False  # it was too late once, and nobody else could do better


class Rendering:
    def __init__(
        self, roster: Roster, casting: Casting, cast: Cast, script: Script, order: Order
    ) -> None:
        self.cast, self.script = cast, script
        self.order = replace(order, take=Take(order.take.seed, replace(order.sampling)))  # its own
        manner = order.manner
        self.listener = ListenerState(
            manner.priority, None, order.sound.speed, manner.fresh, manner.relays
        )
        self.voice: Voice | None = None  # that speaks now
        self.engine: Engine | None = None
        self.seed: int | None = None
        self.faithful = True  # so far it is one whole take, by a wanted voice, at full quality
        self.reduced = False  # an engine spoke in a lower precision than its usual one
        self._roster, self._casting = roster, casting
        self._roles = [
            _Role(member, voice)
            for voice in cast.voices
            if (member := roster.member(voice))
            if not (member.remote and manner.relays >= MAX_RELAYS)
        ]
        self._turn: tuple[Turns, Turn] | None = None
        self._warming: asyncio.Task[None] | None = None  # the loop holds tasks only weakly
        self._failures: list[Exception] = []
        self._place = 0  # up to which the script has been heard
        self._heard_s = 0.0  # since then

    def change(self, order: Order) -> None:
        self.listener.speed = order.sound.speed
        if order.sampling != self.order.sampling:
            self.order.sampling.become(order.sampling)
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
            role = await self._next_role()
            role.member.users += 1
            gave_way = False
            try:
                async with aclosing(self._spoken_by(role)) as outputs:
                    async for output in outputs:
                        yield output
                role.member.note_success()
                return
            except GiveWay:
                self._roles.insert(0, replace(role, patient=True))
                gave_way = True
            except Exception as error:
                if self.script.failure:
                    raise self.script.failure from None
                self._give_up_on(role, error)
            finally:
                self._turn = None
                self._roster.release(role.member)
            if self._heard_s or gave_way:
                self.faithful &= not self._heard_s
                self._skip_what_was_surely_heard(role)
                yield Boundary(self._place, self.faithful)
            if not await self.script.goes_on_at(self._place):
                return

    async def _spoken_by(self, role: _Role) -> AsyncGenerator[Output]:
        member, voice, order = role.member, role.voice, self.order
        try:
            async with asyncio.timeout(VOICE_WAIT_S):
                await member.engine.prepare(voice)
        except TimeoutError:
            raise DownloadError(f"the voice {voice.name} is still on its way") from None
        last = not any(r.member is not member and not r.member.down for r in self._roles)
        hurried = self._may_be_replaced_if_late(role)
        turn_s, audio_s = self._patience_s(hurried)
        if hurried and not member.turns.has_room_for(self.listener.priority):
            self._warm_up_a_stand_in(member)
        async with member.turns.take(self.listener.priority, turn_s) as turn:
            self._turn, self.engine = (member.turns, turn), member.engine
            self.reduced |= member.engine.reduced
            self._announce(voice)
            attempt = Attempt(
                member, voice, self.script, order, self.listener, patience_s=audio_s, last=last
            )
            async with aclosing(attempt.speak(self._place)) as outputs:
                async for output in outputs:
                    if isinstance(output, Boundary):
                        self.seed = attempt.seed
                        self.faithful &= output.faithful and voice in self.cast.wanted
                        self._place, self._heard_s = output.chars, 0.0
                        yield Boundary(self._place, self.faithful)
                    else:
                        self._heard_s += len(output) / SAMPLE_RATE
                        yield output

    def _may_be_replaced_if_late(self, role: _Role) -> bool:
        """Nothing is quicker than Piper, and a slow engine is no help to a late one."""
        if not self.order.live or role.patient or role.member.engine.instant:
            return False
        others = (r.member for r in self._roles if r.member is not role.member)
        return any(not (other.down or other.too_slow) for other in others)

    def _patience_s(self, hurried: bool) -> tuple[float, float]:
        """For a turn, and for audio."""
        if self.listener.priority == Priority.BACKGROUND:
            return BACKGROUND_WAIT_S, BACKGROUND_WAIT_S
        if hurried:
            return self.order.settings.fallback_after_s, self.order.settings.fallback_after_s
        return TURN_WAIT_S, AUDIO_WAIT_S

    def _warm_up_a_stand_in(self, busy: Member) -> None:
        """Loading its voice only after the wait would take longer than a speaker waits."""
        others = (role for role in self._roles if role.member is not busy and role.member.usable)
        if role := next(others, None):
            role.member.used_at = time.monotonic()
            self._warming = spawn(role.member.engine.prepare(role.voice))

    def _announce(self, voice: Voice) -> None:
        self.voice = voice
        if self._failures:
            self._casting.warn_once(f"Speaking with {voice.name}: {explain(self._failures[0])}")
        elif self.cast.remark:
            self._casting.warn_once(f"{self.cast.remark}; speaking with {voice.name}")

    async def _next_role(self) -> _Role:
        """The best that can speak now; only the first choice is worth a wait."""
        roster, live = self._roster, self.order.live
        self._roles.sort(key=lambda role: role.member.resting or (live and role.member.too_slow))
        if first := next((role for role in self._roles if not role.member.down), None):
            roster.wake(first.member)
            if not (self._failures or first.member.usable):
                await self._wait_for_start(first)
        members = [role.member for role in self._roles]
        if not any(member.usable for member in members):
            for member in members:
                roster.wake(member)
        settled = await roster.changed.until(
            lambda: any(m.usable for m in members) or all(m.down for m in members), ENGINE_WAIT_S
        )
        if not settled:
            raise UnavailableError(f"not ready yet: {roster}")
        role = next((role for role in self._roles if role.member.usable), None)
        if not role or all(member.down for member in roster.members):
            raise await self._cause()
        self._roles.remove(role)
        return role

    async def _wait_for_start(self, role: _Role) -> None:
        member, wait_s = role.member, 0.0
        if member.state == "waking":
            wait_s = self.order.settings.fallback_after_s
        elif role.voice == self.cast.voices[0]:
            wait_s = ENGINE_WAIT_S  # or Home Assistant would cache the wrong voice to save seconds
        await self._roster.changed.until(lambda: member.state not in ("loading", "waking"), wait_s)

    async def _cause(self) -> Exception:
        roster = self._roster
        if not self.cast.voices:  # the engines know why, once they have tried to start
            await roster.changed.until(lambda: all(m.down for m in roster.members), VOICE_WAIT_S)
        if all(member.down for member in roster.members) or not self._failures:
            return UnavailableError(str(roster))
        busy = [error for error in self._failures if isinstance(error, BusyError)]
        return busy[-1] if busy else self._failures[0]

    def _give_up_on(self, role: _Role, error: Exception) -> None:
        member = role.member
        self._failures.append(error)
        self.faithful &= not (self._place or self._heard_s)
        if isinstance(error, VoiceError | DownloadError):
            return
        if not isinstance(error, SpeechError):
            _LOGGER.warning("%s failed", member.engine.title, exc_info=error)
        self._roles = [other for other in self._roles if other.member is not member]
        crowded = isinstance(error, LateError) and member.turns.running
        if not (crowded or isinstance(error, LimitError | BadTakeError)):
            member.note_failure()
        if (
            isinstance(error, LateError | NoTurnInTimeError | BadTakeError)
            and self._roles
            and not role.patient
        ):
            self._roles.append(_Role(member, role.voice, patient=True))

    def _skip_what_was_surely_heard(self, role: _Role) -> None:
        """Where sentences run together their ends are not known, so some may be heard twice."""
        for end, sentence in self.script.sentences(self._place):
            self._heard_s -= at_most_s(sentence)
            if self._heard_s < 0 or not role.member.engine.flowing or end == self.script.chars:
                break
            self._place = end
        self._heard_s = 0.0
