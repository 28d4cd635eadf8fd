"""Keeps an eye on an engine while it speaks: how fast it is, and whether it is late or broken."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing

import numpy as np

from wyoming_vibevoice.audio import SAMPLE_RATE
from wyoming_vibevoice.engines import Boundary, Output
from wyoming_vibevoice.engines.request import Listener
from wyoming_vibevoice.errors import SpeechError, UnavailableError
from wyoming_vibevoice.priority import Priority
from wyoming_vibevoice.speech.pool.state import EngineState
from wyoming_vibevoice.speech.segments import Segment


class LateError(UnavailableError):
    pass


class Watchdog:
    """Time that the engine spends waiting for text is not held against it."""

    def __init__(
        self,
        state: EngineState,
        segment: Segment,
        priority: Priority,
        listener: Listener,
        patience_s: float,
    ) -> None:
        self._state, self._segment, self._listener = state, segment, listener
        self._priority, self._patience_s = priority, patience_s
        self.first_audio_s: float | None = None
        self.spent_s = self.audio_s = 0.0
        self.held_up = False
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
                    title = self._state.engine.title
                    raise SpeechError(f"{title} produced samples that are not numbers")
                elif len(output):
                    self.audio_s += len(output) / SAMPLE_RATE
                    self.spent_s += (waited_s := time.monotonic() - asked_at)
                    self.first_audio_s = self.first_audio_s or waited_s
                    self.held_up |= not had_text
                    if begun and had_text:
                        self._record(asked_at, len(output) / SAMPLE_RATE)
                    self._answered, begun = self._segment.sentence_ends[-1], True
                    yield output

    async def _next(self, outputs: AsyncGenerator[Output]) -> Output | None:
        try:
            async with asyncio.timeout(None) as deadline:
                self._deadline, self._segment.on_sentence = deadline, self._arm
                self._arm()
                return await anext(outputs, None)
        except TimeoutError:
            if not deadline.expired():
                raise
            title = self._state.engine.title
            raise LateError(f"{title} gave no audio for {self._patience_s:g} s") from None
        finally:
            self._deadline = self._segment.on_sentence = None

    @property
    def _has_all_it_needs(self) -> bool:
        finished = self._segment.sentence_ends[-1]
        if self._state.engine.flowing:  # it may be anywhere in the text that it was given
            return self._segment.complete
        return finished > self._spoken

    def _arm(self) -> None:
        finished = self._segment.sentence_ends[-1]
        owes_audio = finished > self._spoken and (
            not self._state.engine.flowing
            or finished == self._segment.chars
            or finished > self._answered
        )
        if owes_audio and self._deadline and self._deadline.when() is None:
            wait_s = max(self._patience_s, self._listener.lead_s(time.monotonic()))
            self._deadline.reschedule(asyncio.get_running_loop().time() + wait_s)

    def _record(self, asked_at: float, audio_s: float) -> None:
        running, now = self._state.admission.running, time.monotonic()
        if self._priority == min(running):  # the others only get what is left over
            equals = running.count(self._priority)
            self._state.rtf.record(equals, now - asked_at, audio_s, now)
