"""Keeps an eye on an engine while it speaks: how fast it is, and whether it is late or broken."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing

import numpy as np

from wyoming_vibevoice.audio import SAMPLE_RATE
from wyoming_vibevoice.engines import Boundary, ListenerState, Output
from wyoming_vibevoice.errors import SpeechError, UnavailableError
from wyoming_vibevoice.speech.member import Member
from wyoming_vibevoice.speech.script import Script


class LateError(UnavailableError):
    pass


class Watch:
    """Time that the engine spends waiting for text is not held against it."""

    def __init__(
        self, member: Member, script: Script, listener: ListenerState, patience_s: float
    ) -> None:
        self._member, self._script, self._listener = member, script, listener
        self._patience_s = patience_s
        self._deadline: asyncio.Timeout | None = None
        self._spoken = 0  # the place of the last boundary
        self._answered = 0  # the last sentence end that there was when audio last came

    async def over(self, outputs: AsyncGenerator[Output], start: int) -> AsyncGenerator[Output]:
        """Of the text from `start` on. The boundaries become places in the whole script."""
        self._spoken = self._answered = start
        begun = False
        async with aclosing(outputs):
            while True:
                had_text, asked_at = self._has_all_it_needs, time.monotonic()
                if (output := await self._next(outputs)) is None:
                    return
                if isinstance(output, Boundary):
                    self._spoken, begun = start + output.chars, False
                    yield Boundary(self._spoken, output.faithful)
                elif not np.isfinite(output).all():  # which would pass as silence, and be stored
                    title = self._member.engine.title
                    raise SpeechError(f"{title} produced samples that are not numbers")
                elif len(output):
                    if begun and had_text:
                        self._record(asked_at, len(output) / SAMPLE_RATE)
                    self._answered, begun = self._script.sentence_ends[-1], True
                    yield output

    async def _next(self, outputs: AsyncGenerator[Output]) -> Output | None:
        try:
            async with asyncio.timeout(None) as deadline:
                self._deadline, self._script.on_sentence = deadline, self._arm
                self._arm()
                return await anext(outputs, None)
        except TimeoutError:
            if not deadline.expired():
                raise
            title = self._member.engine.title
            raise LateError(f"{title} gave no audio for {self._patience_s:g} s") from None
        finally:
            self._deadline = self._script.on_sentence = None

    @property
    def _has_all_it_needs(self) -> bool:
        finished = self._script.sentence_ends[-1]
        if self._member.engine.flowing:  # it may be anywhere in the text that it was given
            return self._script.complete
        return finished > self._spoken

    def _arm(self) -> None:
        finished = self._script.sentence_ends[-1]
        owes_audio = finished > self._spoken and (
            not self._member.engine.flowing
            or finished == self._script.chars
            or finished > self._answered
        )
        if owes_audio and self._deadline and self._deadline.when() is None:
            wait_s = max(self._patience_s, self._listener.lead_s(time.monotonic()))
            self._deadline.reschedule(asyncio.get_running_loop().time() + wait_s)

    def _record(self, asked_at: float, audio_s: float) -> None:
        running, now = self._member.turns.running, time.monotonic()
        if self._listener.priority == min(running):  # the others only get what is left over
            equals = running.count(self._listener.priority)
            self._member.speedometer.record(equals, now - asked_at, audio_s, now)
