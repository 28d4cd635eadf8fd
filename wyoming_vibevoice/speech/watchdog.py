"""Times an engine while it speaks, and ends its try if it is late."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from wyoming_vibevoice.audio import SAMPLE_RATE
from wyoming_vibevoice.engines import Boundary, Output
from wyoming_vibevoice.engines.request import Listener
from wyoming_vibevoice.errors import UnavailableError
from wyoming_vibevoice.speech.estimates import expected_s, learnt
from wyoming_vibevoice.speech.pool.outcome import Outcome
from wyoming_vibevoice.speech.pool.rtf import STRAINED, TOO_SLOW
from wyoming_vibevoice.speech.pool.state import EngineState, VoiceNotes
from wyoming_vibevoice.speech.segments import TextSpan

_FORGIVEN = 2.0  # seconds of a listener's silence, for each second of audio that follows
_CHECKS = 5  # of the deadline within `patience_s`, since new text does not wake the timer
# Passing audio on may take this share of its length, and this long besides.
_HANDLING_SHARE, _HANDLING_S = 0.05, 0.02
_EVIDENCE_S = 3.0  # of audio, before a factor counts


class LateError(UnavailableError):
    pass


class Watchdog:
    """Time that the engine spends waiting for text or for its listener is never counted.

    A *part* is the audio from one boundary to the next.
    """

    def __init__(
        self,
        state: EngineState,
        notes: VoiceNotes,
        listener: Listener,
        patience_s: float,
        *,
        hurried: bool,
    ) -> None:
        """If it is `hurried`, short silences add up, since another engine could speak."""
        self._state, self._notes, self._listener = state, notes, listener
        self._patience_s, self._hurried = patience_s, hurried
        self._flowing = state.engine.abilities.flowing
        self._asked_at: float | None = None  # while it is being waited for
        self._dry_at = 0.0  # of the listener, as of then
        self._first_audio_s: float | None = None
        self._spent_s = self._audio_s = 0.0  # of the parts that count
        self._part_spent_s = self._part_audio_s = 0.0
        self._heard = False

    @property
    def factor(self) -> float:
        """Of the parts so far; 0 if they are too few."""
        return self._spent_s / self._audio_s if self._audio_s >= _EVIDENCE_S else 0.0

    def timed(self, outcome: Outcome) -> Outcome:
        return replace(
            outcome,
            first_audio_s=self._first_audio_s,
            spent_s=self._spent_s + self._part_spent_s,
            audio_s=self._audio_s + self._part_audio_s,
        )

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """One timer serves all frames. It checks whether the deadline has moved."""
        try:
            async with asyncio.timeout(None) as timeout:
                self._check(timeout)
                yield
        except TimeoutError:
            if not timeout.expired():
                raise
            fault = "left its listener silent" if self._silent_s else "gave no audio"
            title, limit_s = self._state.engine.title, round(self._limit_s(), 1)
            raise LateError(f"{title} {fault} for {limit_s:g} s") from None
        finally:
            self._timer.cancel()

    def _check(self, timeout: asyncio.Timeout) -> None:
        loop, every_s = asyncio.get_running_loop(), self._patience_s / _CHECKS
        left_s = self._left_s()
        if left_s is not None and left_s <= 0:
            timeout.reschedule(loop.time())
        else:
            self._timer = loop.call_later(min(left_s or every_s, every_s), self._check, timeout)

    def begin(self, span: TextSpan) -> None:
        self._span, self._segment = span, span.segment
        self._answered = span.start  # the last sentence end that there was when audio last came
        # The quickest may hold a short opening back until more has been written.
        self._counts = span.segment.complete or not self._state.engine.abilities.quickest
        self._got_at = 0.0
        self._begin_part(span.start)

    async def next(self, outputs: AsyncGenerator[Output]) -> Output | None:
        asked_at = self._asked_at = time.monotonic()
        self._dry_at = asked_at + self._listener.lead_s(asked_at)
        if self._got_at:
            self._note_absence(asked_at - self._got_at)
        while (output := await anext(outputs, None)) is not None:
            if isinstance(output, Boundary):
                self._end_part(self._span.start + output.chars, asked_at)
                break
            if len(output):
                self._note_audio(len(output) / SAMPLE_RATE, asked_at)
                break
        self._asked_at = None
        return output

    def _count_part(self) -> None:
        self._spent_s += self._part_spent_s
        self._audio_s += self._part_audio_s
        self._part_spent_s = self._part_audio_s = 0.0

    def _begin_part(self, place: int) -> None:
        self._count_part()
        self._spoken = place
        self._text_at: float | None = None  # since when it has had all the text that it needs
        self._given_s = 0.0  # of audio, whether it counts or not
        self._silent_s = self._longest_wait_s = self._absent_s = 0.0

    def _end_part(self, place: int, asked_at: float) -> None:
        self._got_at = now = time.monotonic()
        if self._part_audio_s:
            self._part_spent_s += now - max(asked_at, self._text_at or now)
        if not self._flowing:
            if self._part_audio_s:
                length_s = expected_s(self._segment.text(self._spoken, place))
                self._notes.delay = learnt(self._notes.delay, self._longest_wait_s / length_s)
            self._got_at, self._counts = 0.0, True  # it rests until it is asked for the next
        self._begin_part(place)

    def _note_audio(self, audio_s: float, asked_at: float) -> None:
        self._got_at = now = time.monotonic()
        if self._hurried and (now > self._dry_at or self._silent_s):
            self._note_silence(now - max(self._dry_at, self._owed_since() or now), audio_s)
        self._text_at = self._text_at or self._has_text_since()
        if not self._text_at:
            self._counts &= self._flowing  # else it began this sentence before it was timed
        elif self._counts:
            waited_s = now - max(asked_at, self._text_at)
            self._part_spent_s += waited_s
            self._part_audio_s += audio_s
            self._longest_wait_s = max(self._longest_wait_s, waited_s)
            if not self._heard:
                self._first_audio_s = waited_s
        self._answered = self._segment.sentence_ends[-1]
        self._given_s, self._heard = self._given_s + audio_s, True

    def _note_silence(self, silent_s: float, audio_s: float) -> None:
        self._silent_s = max(0.0, self._silent_s + max(0.0, silent_s) - _FORGIVEN * audio_s)
        if not self._given_s:  # a start that was just in time must not fail on its second chunk
            self._silent_s = min(self._silent_s, self._patience_s / 2)

    def _note_absence(self, absent_s: float) -> None:
        """The engine works on while nobody waits for it, so its next audio cannot be timed."""
        self._absent_s += absent_s
        if self._absent_s > _HANDLING_S + _HANDLING_SHARE * self._given_s:
            # What it did before counts only if it was fast: else the start weighs too much.
            if not (self._flowing and self._part_spent_s < STRAINED * self._part_audio_s):
                self._part_spent_s = self._part_audio_s = 0.0
            self._count_part()
            self._counts = False
        elif self._part_audio_s:
            self._part_spent_s += absent_s

    def _has_text_since(self) -> float | None:
        segment, span = self._segment, self._span
        if not self._flowing:
            return segment.sentence_at(self._spoken)
        if span.one_sentence and span.end:
            return segment.sentence_at(span.end - 1)
        return segment.completed_at  # it may be anywhere in the text that it was given

    def _owed_since(self) -> float | None:
        """Since when it has had a whole sentence that it has yet to speak, or the text's end."""
        segment, place = self._segment, self._spoken
        if self._flowing and place < segment.chars:
            # Audio came after those sentences, so it may be waiting for the next words.
            place = min(max(place, self._answered), segment.chars - 1)
        return segment.sentence_at(place) or segment.completed_at

    def _left_s(self) -> float | None:
        """None while it owes nothing."""
        if self._asked_at is None or (owed_at := self._owed_since()) is None:
            return None
        late_at = max(self._asked_at, owed_at) + self._limit_s() - self._silent_s
        return max(late_at, self._dry_at) - time.monotonic()

    def _limit_s(self) -> float:
        """A server that sends whole sentences needs longer for a long one."""
        sentence = None if self._flowing else next(self._segment.sentences(self._spoken), None)
        if not (sentence and self._hurried):
            return self._patience_s
        delay = self._state.factor if self._notes.delay is None else self._notes.delay
        return self._patience_s + min(delay, TOO_SLOW) * expected_s(sentence[1])
