"""One engine's try at a segment, from some place in it: screened, checked, levelled and paced."""

import secrets
import time
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from dataclasses import replace

import numpy as np

from wyoming_vibevoice.audio import SAMPLE_RATE, Samples
from wyoming_vibevoice.audio.leveler import Leveler
from wyoming_vibevoice.audio.loudness import loudness
from wyoming_vibevoice.audio.pauses import Pauses
from wyoming_vibevoice.engines import Boundary, Output, check_script
from wyoming_vibevoice.engines.request import Listener, SpeechRequest
from wyoming_vibevoice.errors import SpeechError
from wyoming_vibevoice.files.voices import Voice
from wyoming_vibevoice.model.network.solvers import fewer_steps
from wyoming_vibevoice.speech.estimates import learnt, words_s
from wyoming_vibevoice.speech.pacing import HOPELESS_HOLD_S, Pacer
from wyoming_vibevoice.speech.pool.rtf import STRAINED
from wyoming_vibevoice.speech.pool.state import EngineState, VoiceNotes
from wyoming_vibevoice.speech.screening import MODEL_LUFS, Screen
from wyoming_vibevoice.speech.segments import Segment, TextSpan
from wyoming_vibevoice.speech.validation import AudioCheck
from wyoming_vibevoice.speech.watchdog import Watchdog
from wyoming_vibevoice.speech.words.takeover import resume_at

DOUBTFUL_SHARE = 0.4  # of the time that its voice usually takes for such a text
_SEED_BITS = 31
_MEASURABLE_S = 1.0  # of audio, for a voice's loudness


class Attempt:
    def __init__(
        self,
        state: EngineState,
        voice: Voice,
        segment: Segment,
        place: int,
        request: SpeechRequest,
        listener: Listener,
        *,
        patience_s: float,
        hurried: bool,
        last: bool,
    ) -> None:
        """The `last` engine has nobody to leave a bad take to, so it plays it."""
        self.state, self.voice = state, voice
        self.place = place  # of its last boundary
        self.heard_s = 0.0  # of audio since then
        self.seed = request.seed
        self.reduced = state.engine.reduced
        self.degraded = False  # it gave less than was asked of this voice
        self.doubtful = False  # some of it was so short that words may be missing
        self.cut = False  # it was ended so that the rest is another take
        self._notes = state.notes.setdefault(voice.name, VoiceNotes())
        self.watchdog = Watchdog(state, self._notes, listener, patience_s, hurried=hurried)
        self._segment, self._request, self._listener, self._last = segment, request, listener, last
        self._check, self._pauses = AudioCheck(), Pauses()  # since the last boundary
        self._static: list[Samples] = []  # held until speech follows it, if any does
        self._leveler: Leveler | None = None
        self._pacer: Pacer | None = None
        self._span_s = 0.0  # of audio for the present span

    async def speak(self) -> AsyncGenerator[Output]:
        """At each boundary, `place` says where that is in the segment."""
        segment, request, watchdog = self._segment, self._request, self.watchdog
        # A seed that was asked for gives its take, good or bad.
        screened = self.state.engine.abilities.seeded and request.seed is None
        patience_s = HOPELESS_HOLD_S if request.urgent else None
        screen = Screen(self.voice.name, self._notes, patience_s, self._last)
        gave_closing_cues = False
        try:
            while await segment.goes_on_at(self.place):
                span = TextSpan(
                    segment, self.place, one_sentence=self._strained, cues=self.voice.cues
                )
                screen.begin(span, self._factor * self._listener.speed)
                async with aclosing(self._begin(span)) as outputs:
                    while (output := await watchdog.next(outputs)) is not None:
                        passed = screen.push(output) if screened else [output]
                        for ready in self._process(passed, span):
                            yield ready
                        if screen.stopped or (isinstance(output, Boundary) and self._slowed(span)):
                            break
                if not screen.rejected:
                    self._end(span)
                gave_closing_cues = span.gave_closing_cues
        finally:
            self._listener.held_s = 0.0
        if any(name in self.voice.cues for _, name in segment.closing_cues):
            self.degraded |= not gave_closing_cues
        if self._leveler and not self.degraded and (lufs := self._leveler.measured_lufs):
            self._notes.lufs = learnt(self._notes.lufs, lufs)

    def surely_heard(self) -> int:
        """No engine tells where it broke off, so some words may be heard twice."""
        return resume_at(
            *(self._segment, self.place, self._pauses),
            sound_s=min(self.heard_s, self._check.sound_s),
            length_ratio=self._notes.length_ratio,
            flowing=self.state.engine.abilities.flowing,
        )

    @property
    def _factor(self) -> float:
        """The pool learns of this attempt's own pace only when it is over."""
        return max(self.state.factor, self.watchdog.factor)

    @property
    def _strained(self) -> bool:
        paced = self._request.paced and self.state.paced
        return paced and self._factor * self._listener.speed > STRAINED

    def _slowed(self, span: TextSpan) -> bool:
        """The engine has fallen behind, so the rest is made a sentence at a time."""
        goes_on = span.start < self.place < self._segment.chars
        return goes_on and not span.one_sentence and self._strained

    def _begin(self, span: TextSpan) -> AsyncGenerator[Output]:
        state, listener, request = self.state, self._listener, self._request
        if listener.sampling:
            request = self._request = replace(request, sampling=listener.sampling)
            listener.sampling = None
        if state.engine.abilities.seeded:
            self.seed = secrets.randbits(_SEED_BITS) if request.seed is None else request.seed
            sampling = request.sampling
            if span.one_sentence:
                sampling = replace(sampling, steps=fewer_steps(sampling.steps))
                self.degraded |= sampling != request.sampling
            request = replace(request, seed=self.seed, sampling=sampling)
        self._pacer = Pacer(listener, time.monotonic()) if span.one_sentence else None
        self._span_s = 0.0
        self.watchdog.begin(span)
        outputs = state.engine.speak(span.pieces(), self.voice, request, listener)
        return span.counted_without_cues(outputs) if self.voice.cues else outputs

    def _end(self, span: TextSpan) -> None:
        if self.place == span.start:
            raise SpeechError(f"{self.state.engine.title} stopped before its text did")
        if self.place == span.end and (expected_s := span.expected_s) and not self.degraded:
            ratio = min(max(self._span_s / expected_s, 0.5), 2.0)
            self._notes.length_ratio = learnt(self._notes.length_ratio, ratio)

    def _process(self, outputs: list[Output], span: TextSpan) -> Iterator[Output]:
        for output in outputs:
            if isinstance(output, Boundary):
                place = span.start + output.chars
                text = self._segment.text(self.place, place)
                self._judge(self._check.flaw(text), text)
                usual_s = words_s(text.strip()) * self._notes.length_ratio
                self.doubtful |= self._check.sound_s < DOUBTFUL_SHARE * usual_s
                if self._pacer and len(rest := self._pacer.flush()):
                    yield rest
                self._check, self._pauses = AudioCheck(), Pauses()
                self.place, self.heard_s = place, 0.0
                self.degraded |= not output.faithful
                yield output
                continue
            self._judge(self._check.push(output))
            self._span_s += len(output) / SAMPLE_RATE
            if self._check.mostly_static:
                self._static.append(output)
                continue
            held, self._static = self._static, []
            samples = self._level(np.concatenate([*held, output]) if held else output)
            if self._pacer and self._pacer.holding:
                length_s = span.expected_s and span.expected_s * self._notes.length_ratio
                samples = self._pacer.push(samples, length_s, self._factor, time.monotonic())
            if len(samples):
                self.heard_s += len(samples) / SAMPLE_RATE
                self._pauses.push(samples)
                yield samples

    def _judge(self, flaw: str | None, text: str = "") -> None:
        if flaw:
            check_script(self.voice, text)
            raise SpeechError(f"{self.state.engine.title} gave {flaw}")

    def _level(self, samples: Samples) -> Samples:
        if self._request.sound.loudness is None:
            return samples
        if not self._leveler:
            # A seed must give the same take whatever was spoken before, and however it arrives.
            repeatable = self._request.seed is not None
            whole = len(samples) >= _MEASURABLE_S * SAMPLE_RATE  # a sentence at once
            if whole and not (repeatable and self.state.remote):
                expected = loudness(samples)
            else:
                expected = None if repeatable else self._notes.lufs
            if expected is None and self.state.engine.abilities.seeded:
                expected = MODEL_LUFS
            self._leveler = Leveler(expected)
        return self._leveler.push(samples)
