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
from wyoming_vibevoice.engines import Boundary, ListenerState, Output, Take
from wyoming_vibevoice.errors import SpeechError
from wyoming_vibevoice.files.voices import Voice
from wyoming_vibevoice.speech.estimates import is_short
from wyoming_vibevoice.speech.member import Member, VoiceNotes
from wyoming_vibevoice.speech.order import Order
from wyoming_vibevoice.speech.pacing import HOPELESS_HOLD_S, Stretch, paced
from wyoming_vibevoice.speech.screening import BadTakeError, flaw_of, longest_take_s
from wyoming_vibevoice.speech.script import Script
from wyoming_vibevoice.speech.watch import Watch

_LOGGER = logging.getLogger(__name__)

MAX_TRIES = 3  # at a take of a few words
_SEED_BITS = 31
_MEASURABLE_S = 1.0  # of audio, for a voice's loudness
_LEARNING_RATE = 0.3


class Attempt:
    def __init__(
        self,
        member: Member,
        voice: Voice,
        script: Script,
        order: Order,
        listener: ListenerState,
        *,
        patience_s: float,
        last: bool,
    ) -> None:
        """The `last` engine has nobody to leave a bad take to, so it plays it."""
        self.seed = order.take.seed
        self.faithful = True  # it is all that was asked of this voice
        self._member, self._voice, self._script = member, voice, script
        self._order, self._listener, self._last = order, listener, last
        self._watch = Watch(member, script, listener, patience_s)
        self._notes = member.notes.setdefault(voice.name, VoiceNotes())
        self._leveler: Leveler | None = None

    async def speak(self, place: int) -> AsyncGenerator[Output]:
        while await self._script.goes_on_at(place):
            strained, start = self._strained, place
            stretch = Stretch(self._script, start, one_sentence=strained)
            outputs = self._levelled(stretch)
            if strained:
                outputs = self._paced(outputs, stretch)
            async with aclosing(outputs):
                async for output in outputs:
                    if not isinstance(output, Boundary):
                        yield output
                        continue
                    self.faithful &= output.faithful
                    place = output.chars
                    yield Boundary(place, self.faithful)
                    if not strained and self._strained and place < self._script.chars:
                        break  # load has come, so the rest goes a sentence at a time
            if place == start:
                raise SpeechError(f"{self._member.engine.title} stopped before its text did")
        if self._leveler and self._leveler.measured_lufs is not None and self.faithful:
            self._learn_loudness(self._leveler.measured_lufs)

    @property
    def _strained(self) -> bool:
        return self._order.paced and self._member.strained(self._listener.speed)

    def _paced(self, outputs: AsyncGenerator[Output], stretch: Stretch) -> AsyncGenerator[Output]:
        def length_s() -> float | None:
            return stretch.expected_s and stretch.expected_s * self._notes.stretch

        return paced(outputs, length_s, lambda: self._member.factor, self._listener)

    async def _levelled(self, stretch: Stretch) -> AsyncGenerator[Output]:
        samples = 0
        async with aclosing(self._screened(stretch)) as outputs:
            async for output in outputs:
                if not isinstance(output, Boundary):
                    samples += len(output)
                    output = self._level(output)
                yield output
        if (expected_s := stretch.expected_s) and self.faithful:
            ratio = min(max(samples / SAMPLE_RATE / expected_s, 0.5), 2.0)
            self._notes.stretch += _LEARNING_RATE * (ratio - self._notes.stretch)

    def _level(self, samples: Samples) -> Samples:
        if self._order.sound.loudness is None:
            return samples
        if not self._leveler:
            if len(samples) >= _MEASURABLE_S * SAMPLE_RATE:  # a whole sentence at once
                expected = loudness(samples)
            else:  # a seed must give the same take whatever was spoken before
                expected = self._notes.lufs if self._order.take.seed is None else None
            self._leveler = Leveler(expected)
        return self._leveler.push(samples)

    def _learn_loudness(self, lufs: float) -> None:
        known = lufs if self._notes.lufs is None else self._notes.lufs
        self._notes.lufs = known + _LEARNING_RATE * (lufs - known)

    async def _screened(self, stretch: Stretch) -> AsyncGenerator[Output]:
        """A take of a few words is held until it is whole, and made again if it is flawed."""
        patience_s = HOPELESS_HOLD_S if self._order.live else float("inf")
        give_up_at, flaw = time.monotonic() + patience_s, None
        for tries_left in reversed(range(MAX_TRIES)):
            held: list[Output] = []
            heard, audio = False, silence(0)
            async with aclosing(self._made(stretch)) as outputs:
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
                        held.append(Boundary(self._script.chars))
                        break
            text = self._short_text
            flaw = flaw_of(audio, text) if text and len(audio) else None
            if heard or not flaw or not tries_left or time.monotonic() > give_up_at:
                break
            _LOGGER.info("A take by %s was %s; trying another seed", self._voice.name, flaw)
            stretch.end = None
        if flaw and not heard and not self._last:
            raise BadTakeError(f"the takes by {self._voice.name} were {flaw}")
        self.faithful &= not flaw
        for output in held:
            yield output

    @property
    def _short_text(self) -> str | None:
        """A seed that was asked for gives its take, good or bad."""
        phrase = self._script.phrase
        screened = self._member.engine.seeded and self._order.take.seed is None
        return phrase if screened and phrase and is_short(phrase) else None

    def _made(self, stretch: Stretch) -> AsyncGenerator[Output]:
        engine, sampling = self._member.engine, self._order.sampling  # its client may change it
        if engine.seeded and self._order.take.seed is None:
            self.seed = secrets.randbits(_SEED_BITS)
        if engine.seeded and self._strained:
            steps = self._member.steps(sampling.steps, self._listener.speed)
            self.faithful &= steps == sampling.steps
            sampling = replace(sampling, steps=steps)
        take = Take(self.seed, sampling)
        outputs = engine.speak(stretch.pieces(), self._voice, take, self._listener)
        return self._watch.over(outputs, stretch.start)
