"""Follows a server's audio for one reply: whether each part has some, and how it is sent."""

import math
import time

from wyoming_vibevoice.audio import SAMPLE_RATE, Samples
from wyoming_vibevoice.engines import check_script
from wyoming_vibevoice.engines.remote.faults import Fault
from wyoming_vibevoice.engines.remote.parts import MIN_PART_CHARS, Parts
from wyoming_vibevoice.files.voices import Voice

FIRST_WAIT_S = 1.0  # that a first part should take a server that sends whole sentences
_MIN_LIMIT_CHARS = 40
# Far slower than anyone speaks, so only a model that never stops gets there.
MAX_AUDIO_S, MAX_AUDIO_S_PER_CHAR = 30.0, 0.5


class Tally:
    def __init__(self, parts: Parts) -> None:
        self.asked_at = 0.0  # for the next audio
        self._parts = parts
        self._audio_s = 0.0
        self._heard = self._sounded = 0  # the last part that had audio, and more than silence
        self._first_chars = 0
        self._first_wait_s = self._later_wait_s = self._later_audio_s = 0.0  # in the first part

    def add(self, samples: Samples) -> None:
        parts, audio_s = self._parts, len(samples) / SAMPLE_RATE
        if parts.number == 1 and self._audio_s:
            self._later_wait_s += time.monotonic() - self.asked_at
            self._later_audio_s += audio_s
        elif parts.number == 1:
            self._first_chars, self._first_wait_s = parts.chars, time.monotonic() - parts.whole_at
        if samples.any():
            self._heard = self._sounded = parts.number
        elif not parts.cut:  # no later check would notice one silent part in a sentence
            self._heard = parts.number
        self._audio_s += audio_s
        if self._audio_s > MAX_AUDIO_S + MAX_AUDIO_S_PER_CHAR * parts.chars:
            raise Fault("it sent far more audio than the text needs")

    def check_heard(self, voice: Voice) -> None:
        if self._sounded == self._parts.number:
            return
        check_script(voice, "".join(self._parts.words))
        if self._heard != self._parts.number:
            raise Fault("it sent no audio")

    def limit_chars(self) -> float | None:
        """The longest text for which that server's audio would begin soon, if this reply tells."""
        if self._first_chars < MIN_PART_CHARS:
            return None
        if self._first_wait_s <= 0 or self._later_wait_s > 0.1 * self._later_audio_s:
            return math.inf  # it sends its audio as it makes it
        return max(_MIN_LIMIT_CHARS, FIRST_WAIT_S * self._first_chars / self._first_wait_s)
