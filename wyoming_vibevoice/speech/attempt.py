"""One engine's try at a script, from some place in it: measured, screened, levelled and paced."""

import logging
import secrets
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace

import numpy as np

from wyoming_vibevoice.audio import SAMPLE_RATE, Samples, silence
from wyoming_vibevoice.audio.leveler import Leveler
from wyoming_vibevoice.audio.loudness import loudness
from wyoming_vibevoice.engines import Boundary, Output
from wyoming_vibevoice.engines.request import Listener, SpeechRequest
from wyoming_vibevoice.errors import SpeechError
from wyoming_vibevoice.files.voices import Voice
from wyoming_vibevoice.speech.estimates import is_short
from wyoming_vibevoice.speech.pacing import HOPELESS_HOLD_S, TextSpan, paced
from wyoming_vibevoice.speech.pool.state import EngineState, VoiceNotes
from wyoming_vibevoice.speech.segments import Segment
from wyoming_vibevoice.speech.validation import BadTakeError, flaw_of, longest_take_s
from wyoming_vibevoice.speech.watchdog import Watchdog

_LOGGER = logging.getLogger(__name__)

MAX_TRIES = 3  # at a take of a few words
_SEED_BITS = 31
_MEASURABLE_S = 1.0  # of audio, for a voice's loudness
_LEARNING_RATE = 0.3


class Attempt:
    def __init__(
        self,
        state: EngineState,
        voice: Voice,
        segment: Segment,
        request: SpeechRequest,
        listener: Listener,
        *,
        patience_s: float,
        last: bool,
    ) -> None:
        """The `last` engine has nobody to leave a bad take to, so it plays it."""
        self.seed, self._sampling = request.seed, request.sampling
        self.faithful = True  # it is all that was asked of this voice
        self._state, self._voice, self._segment = state, voice, segment
        self._request, self._listener, self._last = request, listener, last
        self.watchdog = Watchdog(state, segment, request.priority, listener, patience_s)
        self._notes = state.notes.setdefault(voice.name, VoiceNotes())
        self._leveler: Leveler | None = None

    async def speak(self, place: int) -> AsyncGenerator[Output]:
        while await self._segment.goes_on_at(place):
            strained, start = self._strained, place
            span = TextSpan(self._segment, start, one_sentence=strained)
            outputs = self._levelled(span)
            if strained:
                outputs = self._paced(outputs, span)
            async with aclosing(outputs):
                async for output in outputs:
                    if not isinstance(output, Boundary):
                        yield output
                        continue
                    self.faithful &= output.faithful
                    place = output.chars
                    yield Boundary(place, self.faithful)
                    if not strained and self._strained and place < self._segment.chars:
                        break  # load has come, so the rest goes a sentence at a time
            if place == start:
                raise SpeechError(f"{self._state.engine.title} stopped before its text did")
        if self._leveler and self._leveler.measured_lufs is not None and self.faithful:
            self._learn_loudness(self._leveler.measured_lufs)

    @property
    def _strained(self) -> bool:
        return self._request.paced and self._state.strained(self._listener.speed)

    def _paced(self, outputs: AsyncGenerator[Output], span: TextSpan) -> AsyncGenerator[Output]:
        def length_s() -> float | None:
            return span.expected_s and span.expected_s * self._notes.stretch

        return paced(outputs, length_s, lambda: self._state.factor, self._listener)

    async def _levelled(self, span: TextSpan) -> AsyncGenerator[Output]:
        samples = 0
        async with aclosing(self._screened(span)) as outputs:
            async for output in outputs:
                if not isinstance(output, Boundary):
                    samples += len(output)
                    output = self._level(output)
                yield output
        if (expected_s := span.expected_s) and self.faithful:
            ratio = min(max(samples / SAMPLE_RATE / expected_s, 0.5), 2.0)
            self._notes.stretch += _LEARNING_RATE * (ratio - self._notes.stretch)

    def _level(self, samples: Samples) -> Samples:
        if self._request.sound.loudness is None:
            return samples
        if not self._leveler:
            if len(samples) >= _MEASURABLE_S * SAMPLE_RATE:  # a whole sentence at once
                expected = loudness(samples)
            else:  # a seed must give the same take whatever was spoken before
                expected = self._notes.lufs if self._request.seed is None else None
            self._leveler = Leveler(expected)
        return self._leveler.push(samples)

    def _learn_loudness(self, lufs: float) -> None:
        known = lufs if self._notes.lufs is None else self._notes.lufs
        self._notes.lufs = known + _LEARNING_RATE * (lufs - known)

    async def _screened(self, span: TextSpan) -> AsyncGenerator[Output]:
        """A take of a few words is held until it is whole, and made again if it is flawed."""
        patience_s = HOPELESS_HOLD_S if self._request.urgent else float("inf")
        give_up_at, flaw = time.monotonic() + patience_s, None
        for tries_left in reversed(range(MAX_TRIES)):
            held: list[Output] = []
            heard, audio = False, silence(0)
            async with aclosing(self._made(span)) as outputs:
                async for output in outputs:
                    text = self._short_text
                    if text and not isinstance(output, Boundary):
                        audio = np.concatenate([audio, output])
                    held.append(output)
                    if heard or not text or time.monotonic() > give_up_at:
                        heard = True
                        while held:
                            yield held.pop(0)
                    elif len(audio) > longest_take_s(text) * SAMPLE_RATE:
                        held.append(Boundary(self._segment.chars))
                        break
            text = self._short_text
            flaw = flaw_of(audio, text) if text and len(audio) else None
            if heard or not flaw or not tries_left or time.monotonic() > give_up_at:
                break
            _LOGGER.info("A take by %s was %s; trying another seed", self._voice.name, flaw)
            span.end = None
        if flaw and not heard and not self._last:
            raise BadTakeError(f"the takes by {self._voice.name} were {flaw}")
        self.faithful &= not flaw
        for output in held:
            yield output

    @property
    def _short_text(self) -> str | None:
        """A seed that was asked for gives its take, good or bad."""
        phrase = self._segment.phrase
        screened = self._state.engine.seeded and self._request.seed is None
        return phrase if screened and phrase and is_short(phrase) else None

    def _made(self, span: TextSpan) -> AsyncGenerator[Output]:
        self._sampling = self._listener.sampling or self._sampling
        engine, sampling = self._state.engine, self._sampling
        if engine.seeded and self._request.seed is None:
            self.seed = secrets.randbits(_SEED_BITS)
        if engine.seeded and self._strained:
            steps = self._state.steps(sampling.steps, self._listener.speed)
            self.faithful &= steps == sampling.steps
            sampling = replace(sampling, steps=steps)
        request = replace(self._request, seed=self.seed, sampling=sampling)
        self._listener.sampling = None
        outputs = engine.speak(span.pieces(), self._voice, request, self._listener)
        return self.watchdog.over(outputs, span.start)
