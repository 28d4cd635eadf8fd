"""Whether an engine's audio can be its text at all, in any voice and at any speed."""

import difflib
import math
import unicodedata
from itertools import groupby

import numpy as np

from wyoming_vibevoice.audio import FRAME_SAMPLES, SAMPLE_RATE, Samples
from wyoming_vibevoice.speech.estimates import wide_chars

SILENT_RMS = 0.001  # -60 dBFS: over the model's room noise, and half of what trimming removes
MAX_SILENCE_S = 4.0  # in one run
MAX_LETTERS_PER_S = 75.0  # five times a usual pace; a wide character counts as two
_SHORTEST_WORD_S = 0.12  # "No." at well over twice its usual speed
_FAINT_RMS, _STEADY = 0.003, 1.5  # under -50 dBFS, speech is told from hiss by its changing level
# Bytes in another format than the stated one are far louder than any "s", and as uncorrelated.
_STATIC_RMS, _STATIC_CORRELATION = 0.3, 0.6
_STATIC_SHARE, _STATIC_S = 2 / 3, 1.0  # of the sound; enough of it to judge before the end
_STATIC = "loud static, as if its audio were not in the format that it states"


class AudioCheck:
    """For the audio up to one boundary.

    A flaw is worded to follow "The engine gave".
    """

    def __init__(self) -> None:
        self.sound_s = 0.0
        self._silent_s = 0.0  # since the last sound
        self._static_s = 0.0  # of the sound
        self._least_rms, self._most_rms = math.inf, 0.0  # of a frame

    @property
    def mostly_static(self) -> bool:
        """So far. Unless that changes, it is a flaw."""
        return self._static_s > _STATIC_SHARE * self.sound_s

    def push(self, samples: Samples) -> str | None:
        """The flaw, if it shows before the end."""
        for start in range(0, len(samples), FRAME_SAMPLES):
            frame = samples[start : start + FRAME_SAMPLES]
            if not math.isfinite(np.vdot(frame, frame)):
                return "samples that are not numbers"
            wave = frame - frame.sum() / len(frame)  # an offset cannot be heard
            rms = math.sqrt(np.vdot(wave, wave) / len(frame))
            self._least_rms, self._most_rms = min(self._least_rms, rms), max(self._most_rms, rms)
            if rms >= SILENT_RMS:
                self.sound_s, self._silent_s = self.sound_s + len(frame) / SAMPLE_RATE, 0.0
            else:
                self._silent_s += len(frame) / SAMPLE_RATE
                if self._silent_s > MAX_SILENCE_S:
                    return f"over {MAX_SILENCE_S:g} s of silence"
            if rms >= _STATIC_RMS and _correlation(wave) < _STATIC_CORRELATION:
                self._static_s += len(frame) / SAMPLE_RATE
                if self._static_s > _STATIC_S and self.mostly_static:
                    return _STATIC
        return None

    def flaw(self, text: str) -> str | None:
        """Once all audio for that text has been pushed."""
        if self.mostly_static:
            return _STATIC
        # "Hmmmmm" is no longer than "Hm".
        if not (letters := "".join(letter for letter, _ in groupby(text) if letter.isalnum())):
            return None
        if not self.sound_s:
            return "silence" if self._silent_s else "no audio"
        if self._most_rms < min(_FAINT_RMS, _STEADY * self._least_rms):
            return "only a faint, steady noise"
        least_s = max(_SHORTEST_WORD_S, (len(letters) + wide_chars(letters)) / MAX_LETTERS_PER_S)
        if self.sound_s < least_s:
            return f"only {self.sound_s:.2f} s of audio for {len(text.strip())} characters"
        return None


def _correlation(wave: Samples) -> float:
    """Of each sample with the next."""
    return float(np.vdot(wave[1:], wave[:-1]) / np.vdot(wave, wave))


def implausible(samples: Samples, text: str) -> str | None:
    """The same check for a whole recording, as a probe has it."""
    check = AudioCheck()
    return check.push(samples) or check.flaw(text)


def transcript_errors(said: str, heard: str) -> float:
    """From 0 to 1, by letters, since not every language has spaces. Both are in spoken form."""
    return 1 - difflib.SequenceMatcher(None, _letters(said), _letters(heard), False).ratio()


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", text).casefold()))
