"""Catches the takes of a few words that have gone wrong, before anyone hears them."""

import logging
import math
import time

import numpy as np

from wyoming_vibevoice.audio import SAMPLE_RATE, Samples
from wyoming_vibevoice.audio.arrays import EMPTY
from wyoming_vibevoice.audio.loudness import loudness
from wyoming_vibevoice.engines import Boundary, Output
from wyoming_vibevoice.errors import SpeechError
from wyoming_vibevoice.speech.estimates import EDGES_S, expected_s, is_short
from wyoming_vibevoice.speech.segments import SHORT_CHARS, Segment

_LOGGER = logging.getLogger(__name__)

MAX_TRIES = 3
QUIETEST_LUFS = -45.0  # the model speaks at about -24
LOUDEST_LUFS = -6.0
_SLOWEST, _FASTEST = 2.0, 0.25  # against the expected length
_SLACK_S = 1.0
_MAX_EDGE_SILENCE_S = 1.5
_AUDIBLE_PEAK = 0.03


class BadTakeError(SpeechError):
    pass


class Screen:
    """Holds a take of a few words until it is whole, for `patience_s` at the most."""

    def __init__(self, segment: Segment, screened: bool, patience_s: float | None) -> None:
        self.holding = screened  # nothing of the take has been passed on
        self.overlong = False  # the rest of it is not worth making
        self.flaw: str | None = None
        self._segment, self._screened = segment, screened
        self._give_up_at = time.monotonic() + (patience_s or math.inf)
        self._tries = 1
        self._held: list[Output] = []
        self._audio, self._spoken = EMPTY, 0

    def push(self, output: Output) -> list[Output]:
        if not self._screened:
            return [output]
        self._held.append(output)
        if isinstance(output, Boundary):
            self._spoken = output.chars
        else:
            self._audio = np.concatenate([self._audio, output])
        text = self._short_text
        self._screened = self._segment.chars <= SHORT_CHARS
        if not (self.holding and text and time.monotonic() <= self._give_up_at):
            held, self._held, self.holding = self._held, [], False
            return held
        if len(self._audio) > longest_take_s(text) * SAMPLE_RATE:
            self.overlong, self._spoken = True, self._segment.chars
            self._held.append(Boundary(self._spoken))
        return []

    def rejects(self, voice: str) -> bool:
        """At the end of a take: whether it is to be made again, with another seed."""
        text = self._short_text if self._screened and self._spoken == self._segment.chars else None
        self.flaw = flaw_of(self._audio, text) if text and len(self._audio) else None
        in_time = self._tries < MAX_TRIES and time.monotonic() <= self._give_up_at
        if not (self.flaw and self.holding and in_time):
            return False
        _LOGGER.info("A take by %s was %s; trying another seed", voice, self.flaw)
        self._tries, self._held, self._audio, self.overlong = self._tries + 1, [], EMPTY, False
        return True

    def flush(self) -> list[Output]:
        held, self._held = self._held, []
        self._screened = self.holding = self.overlong = False
        return held

    @property
    def _short_text(self) -> str | None:
        phrase = self._segment.phrase
        return phrase if phrase and len(phrase) <= SHORT_CHARS and is_short(phrase) else None


def longest_take_s(text: str) -> float:
    """With the silence around it."""
    return _longest_speech_s(text) + _MAX_EDGE_SILENCE_S


def flaw_of(samples: Samples, text: str) -> str | None:
    """Why that cannot be a take of the text. It is judged as the engine made it."""
    audible, lufs = np.flatnonzero(np.abs(samples) >= _AUDIBLE_PEAK), loudness(samples)
    if not len(audible) or lufs is None or lufs < QUIETEST_LUFS:
        return "too quiet"
    if lufs > LOUDEST_LUFS:
        return "too loud"
    speech_s = (audible[-1] - audible[0]) / SAMPLE_RATE
    if speech_s < _FASTEST * (expected_s(text) - EDGES_S):
        return "too short"
    if speech_s > _longest_speech_s(text) or len(samples) > longest_take_s(text) * SAMPLE_RATE:
        return "too long"
    return None


def _longest_speech_s(text: str) -> float:
    return _SLOWEST * expected_s(text) + _SLACK_S
