"""Catches the takes of a few words that have gone wrong, before anyone hears them."""

import difflib
import unicodedata

import numpy as np

from wyoming_vibevoice.audio import SAMPLE_RATE, Samples
from wyoming_vibevoice.audio.loudness import loudness
from wyoming_vibevoice.errors import SpeechError
from wyoming_vibevoice.speech.estimates import EDGES_S, expected_s

QUIETEST_LUFS = -45.0  # the model speaks at about -24
LOUDEST_LUFS = -6.0
_SLOWEST, _FASTEST = 2.0, 0.25  # against the expected length
_SLACK_S = 1.0
_MAX_EDGE_SILENCE_S = 1.5
_AUDIBLE_PEAK = 0.03


class BadTakeError(SpeechError):
    pass


def implausible(samples: Samples, text: str) -> str | None:
    """Why that audio cannot be the text spoken, by any voice at any speed. None if it may be.

    The reason completes "The engine gave ...". Replies, probes and the cache share this check.
    """
    if not np.isfinite(samples).all():
        return "samples that are not numbers"
    if not any(map(str.isalnum, text)):
        return None
    if not len(samples) or np.abs(samples).max() < 0.001:
        return "silence"
    if (seconds := len(samples) / SAMPLE_RATE) < 0.1 * (expected_s(text) - EDGES_S):
        return f"only {seconds:.2f} s of audio for {len(text.strip())} characters"
    return None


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


def transcript_errors(said: str, heard: str) -> float:
    """From 0 to 1, by letters, since not every language has spaces. Both are in spoken form."""
    return 1 - difflib.SequenceMatcher(None, _letters(said), _letters(heard), False).ratio()


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", text).casefold()))


def _longest_speech_s(text: str) -> float:
    return _SLOWEST * expected_s(text) + _SLACK_S
