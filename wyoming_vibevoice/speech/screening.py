"""Catches the takes of a seeded engine that have gone wrong, if it can before anyone hears them.

The limits follow what users of the real weights report, with a margin.
"""

import logging
import math
import time
from dataclasses import replace

import numpy as np

from wyoming_vibevoice.audio import FRAME_SAMPLES, SAMPLE_RATE, Samples
from wyoming_vibevoice.audio.arrays import EMPTY, hold_back
from wyoming_vibevoice.audio.loudness import loudness
from wyoming_vibevoice.audio.trim import SPEECH_PEAK
from wyoming_vibevoice.engines import Boundary, Output
from wyoming_vibevoice.errors import SpeechError
from wyoming_vibevoice.speech.estimates import expected_s, is_short, words_s
from wyoming_vibevoice.speech.pool.state import VoiceNotes
from wyoming_vibevoice.speech.segments import SHORT_CHARS, TextSpan

_LOGGER = logging.getLogger(__name__)

MAX_TRIES = 3
MODEL_LUFS = -24.0
QUIETEST_LUFS, LOUDEST_LUFS = -45.0, -6.0
_SLOWEST, _SLOW, _QUICK, _FASTEST = 2.0, 1.5, 0.75, 0.25  # against the expected length
_SLACK_S = 1.0
_LEAST_SILENCE_S, _MOST_SILENCE_S = 0.1, 1.5  # before speech; 0.2 to 1.1 s is reported
_PAUSE_S = 0.2  # longer than a silence inside a word
_CAUTION = 1.5  # a frame that reads text takes longer than most


class BadTakeError(SpeechError):
    pass


class Screen:
    """Holds each passage until its start can be judged, and has a bad one made again.

    A few words are held until they are long and loud enough. What follows a pause after them may
    be babble, so that waits for the end. If nobody is waiting, they are held whole.
    """

    def __init__(self, name: str, notes: VoiceNotes, patience_s: float | None, last: bool) -> None:
        """No other seed is tried after `patience_s`. The `last` engine plays a bad take."""
        self._name, self._notes, self._patience_s, self._last = name, notes, patience_s, last
        self._tries, self._retry_until = 1, math.inf

    def begin(self, span: TextSpan, factor: float) -> None:
        """The engine needs `factor` seconds for each second that is played."""
        self.stopped = False  # the rest of the span is not to be made
        self.rejected = False  # and it is to be made again
        self._span = span
        # Or the first syllable would have a gap in it, while the next frame is made.
        self._least_samples = _CAUTION * min(1.0, factor) * FRAME_SAMPLES
        self._begin_passage(span.start)

    def push(self, output: Output) -> list[Output]:
        """What may be heard now. Raises `BadTakeError` when another engine should speak."""
        if isinstance(output, Boundary):
            return self._end_passage(output)
        self._measure(output)
        if self._playing and not self._few:
            return [output]
        self._held.append(output)
        text, flaw = self._short_text(self._span.end), None
        if self._first is None:
            flaw = "too quiet" if self._length > _MOST_SILENCE_S * SAMPLE_RATE else None
        elif not self._playing and self._starts_at_once and self._notes.starts_silent:
            if self._retried("loud from the very start, like music"):
                return []
            self._notes.starts_silent = False  # it may be how this voice speaks
        if text and self._too_long(text):
            return self._cut_off(flaw or "too long", text)
        if flaw and self._rejects(flaw):
            return []
        return self._release(text)

    def _begin_passage(self, place: int) -> None:
        self._place, self._playing, self._few = place, False, True
        self._held: list[Samples] = []
        self._audio = EMPTY  # kept while the text may be a few words
        self._length = self._end = 0  # of the audio, and of the speech in it
        self._first: int | None = None  # sample of speech

    def _measure(self, samples: Samples) -> None:
        if not self._length and self._tries == 1 and self._patience_s is not None:
            self._retry_until = time.monotonic() + self._patience_s
        loud = np.abs(samples) >= SPEECH_PEAK
        if loud[first := int(loud.argmax())]:
            self._first = self._length + first if self._first is None else self._first
            self._end = self._length + len(loud) - int(loud[::-1].argmax())
        self._length += len(samples)
        span = self._span
        self._few = (span.end or span.segment.chars) - self._place <= SHORT_CHARS
        self._few &= not span.end or bool(self._short_text(span.end))
        self._audio = np.concatenate([self._audio, samples]) if self._few else EMPTY

    def _release(self, text: str | None) -> list[Output]:
        if not self._playing:
            least_samples = 0 if self._starts_at_once else self._least_samples
            if self._first is None or self._length - self._first < least_samples:
                return []
            held_whole = self._patience_s is None or self._starts_at_once
            if text and (held_whole or flaw_of(self._audio, text)):
                return []
            self._playing = True
            self._notes.starts_silent |= not self._starts_at_once
        held, self._held = self._held, []
        if text and (pauses := _pauses_after(self._audio, text)):
            ready, rest = hold_back(np.concatenate(held), self._length - pauses[0])
            held, self._held = [ready] if len(ready) else [], [rest]
        return [*held]

    def _end_passage(self, boundary: Boundary) -> list[Output]:
        place = self._span.start + boundary.chars
        if self._few and (text := self._short_text(place)):
            flaw = flaw_of(self._audio, text)
        elif self._first is None:
            flaw = "too quiet"
        else:
            least_s = _FASTEST * words_s(self._span.segment.text(self._place, place))
            flaw = "too short" if self._end - self._first < least_s * SAMPLE_RATE else None
        if flaw and self._length and self._rejects(flaw):
            return []
        self._notes.starts_silent |= not (flaw or self._starts_at_once)
        held, self._tries = self._held, 1
        self._begin_passage(place)
        return [*held, replace(boundary, faithful=False) if flaw else boundary]

    def _cut_off(self, flaw: str, text: str) -> list[Output]:
        if self._rejects(flaw):
            return []
        assert self._span.end
        self.stopped, held = True, self._held
        if self._playing and self._first and (pauses := _pauses_after(self._audio, text)):
            # A word may follow a pause, and losing it is worse than some babble.
            latest = self._first + (_SLOW * expected_s(text) + _PAUSE_S) * SAMPLE_RATE
            end = max((pause for pause in pauses if pause <= latest), default=pauses[0])
            held = [self._audio[pauses[0] : end]] if end > pauses[0] else []
        return [*held, Boundary(self._span.end - self._span.start, faithful=False)]

    def _rejects(self, flaw: str) -> bool:
        if self._playing:
            return False
        if not (self._retried(flaw) or self._last):
            raise BadTakeError(f"the audio from {self._name} was {flaw}")
        return self.rejected

    def _retried(self, flaw: str) -> bool:
        if self._tries < MAX_TRIES and time.monotonic() <= self._retry_until:
            _LOGGER.info("The audio from %s was %s, so it is made again", self._name, flaw)
            self._tries, self.stopped, self.rejected = self._tries + 1, True, True
        return self.rejected

    def _short_text(self, end: int | None) -> str | None:
        if not end or end - self._place > SHORT_CHARS:
            return None
        text = self._span.segment.text(self._place, end).strip()
        return text if is_short(text) else None

    def _too_long(self, text: str) -> bool:
        speech_s = (self._end - (self._first or 0)) / SAMPLE_RATE
        return _is_too_long(speech_s, self._length / SAMPLE_RATE, text)

    @property
    def _starts_at_once(self) -> bool:
        return self._first is not None and self._first < _LEAST_SILENCE_S * SAMPLE_RATE


def flaw_of(samples: Samples, text: str) -> str | None:
    """Why that cannot be a take of those few words. It is judged as the engine made it."""
    audible, lufs = np.flatnonzero(np.abs(samples) >= SPEECH_PEAK), loudness(samples)
    if not len(audible) or lufs is None or lufs < QUIETEST_LUFS:
        return "too quiet"
    if lufs > LOUDEST_LUFS:
        return "too loud"
    speech_s = (audible[-1] - audible[0]) / SAMPLE_RATE
    if speech_s < _FASTEST * words_s(text):
        return "too short"
    return "too long" if _is_too_long(speech_s, len(samples) / SAMPLE_RATE, text) else None


def _pauses_after(samples: Samples, text: str) -> list[int]:
    """A place in each pause by which a quick speaker would have said those words."""
    loud = np.flatnonzero(np.abs(samples) >= SPEECH_PEAK)
    said = loud[0] + round(_QUICK * words_s(text) * SAMPLE_RATE)
    places = np.maximum(loud + round(_PAUSE_S * SAMPLE_RATE), said)
    in_pause = places <= np.append(loud[1:], len(samples))
    return [int(place) for place in places[in_pause]]


def _is_too_long(speech_s: float, take_s: float, text: str) -> bool:
    return max(speech_s, take_s - _MOST_SILENCE_S) > _SLOWEST * expected_s(text) + _SLACK_S
