"""Estimates when each word is said, from the text and the pauses in its audio.

A word takes about as long as its letters suggest, at a pace that is learnt on the way, and most
pauses come at punctuation. Each way to match the pauses to the gaps between words has a cost: the
negative logarithm of its likelihood. The best few ways are kept as the audio arrives.
"""

import math
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wyoming_vibevoice.audio import SAMPLE_RATE
from wyoming_vibevoice.audio.pauses import Pauses
from wyoming_vibevoice.speech.estimates import wide_chars
from wyoming_vibevoice.text.characters import STOPS

Numbers = NDArray[np.float64]

# Fitted to two of Piper's English voices. A wide character or a digit is a guess.
_LETTER_S, _SYLLABLE_S, _BEFORE_MARK_S, _WIDE_S, _DIGIT_S = 0.046, 0.040, 0.075, 0.15, 0.35
_VARIANCE = 0.03  # of the time that a second's worth of words takes
_TRUST_S = 1.0  # the pace that is expected counts as so much speech
_DRIFT, _JITTER_S = 0.05, 0.05  # of the pace, and of a pause's place
# After a plain word, a clause and a sentence: the odds of a pause, and its usual length.
_ODDS, _USUAL_S = np.array([0.02, 0.75, 0.95]), np.array([0.15, 0.3, 0.4])
_SHORTEST_PAUSE_S = 0.08  # most that are shorter are inside a word
_STRAY, _STRAY_FALL = 10.0, 3.0  # stray pauses: their density at that length, and its power law
_BREATH_ODDS, _BREATH_S = 0.02, 0.15  # of sound between two pauses that is no word
_MOST_CHARS_PER_S = 50
_KEPT = 24
_DOUBT = 1e-4  # that a word counted as surely said was not

_VOWELS = re.compile("[aeiouy]+")
_CLAUSE_END, _SENTENCE_END = re.compile(r"[,;:–—、，；：)]\W*\Z"), re.compile(rf"[{STOPS}]\W*\Z")


def pause_after(word: str) -> int:
    """0 after a plain word, 1 after a clause, 2 after a sentence."""
    return 2 if _SENTENCE_END.search(word) else 1 if _CLAUSE_END.search(word) else 0


def usual_s(word: str) -> float:
    plain = unicodedata.normalize("NFD", word.lower())
    wide, digits = wide_chars("".join(filter(str.isalpha, word))), sum(map(str.isdigit, word))
    letters = sum(map(str.isalpha, word)) - wide
    syllables = len(_VOWELS.findall(plain)) or letters / 2.5  # as in other alphabets
    length_s = _LETTER_S * letters + _SYLLABLE_S * syllables + _WIDE_S * wide + _DIGIT_S * digits
    return 0.01 + length_s + _BEFORE_MARK_S * bool(pause_after(word))


def reach_chars(pauses: Pauses) -> int:
    """More text than that audio can hold."""
    return round(_MOST_CHARS_PER_S * (2 + pauses.samples / SAMPLE_RATE))


@dataclass(frozen=True, slots=True)
class _Match:
    """A pause after so many words, with the matches before it."""

    words: int
    sound_s: float
    cost: float
    earlier: "_Match | None" = None


_START = _Match(0, 0.0, 0.0)


class Estimate:
    """For audio that begins with the first of the words. Later calls may bring more of both."""

    def __init__(self, pauses: Pauses, pace: float = 1.0) -> None:
        """`pace` is the time that the voice is expected to take, against the usual."""
        self.pauses, self.pace = pauses, pace
        self._matches, self._seen = [_START], 0
        # By the number of words: their usual time, the kind of gap after them, and the cost of
        # having made no pause in any gap before that one.
        self._usual, self._gaps, self._run_on = np.zeros(1), np.zeros(1, int), np.zeros(1)
        self._middles = np.zeros(0)  # of each word, in usual time

    def so_far(self, words: list[str]) -> list[int]:
        """The first sample of each word that has begun. Pass more words than can have been said."""
        self._catch_up(words)
        matches, sound_s, quiet_s = self._matches, self.pauses.sound_s, self.pauses.quiet_s
        if not (words and sound_s):
            return []
        if quiet_s >= _USUAL_S[0]:
            matches = self._matched(sound_s, quiet_s)
        costs = self._costs_now(matches)
        odds = np.exp(costs.min() - costs)
        best = int(odds.sum(axis=1).argmax())
        match, reached = matches[best], float(self._middles @ odds[best] / odds[best].sum())
        if match.sound_s == sound_s or match.words >= len(words):
            reached = self._usual[match.words]
        return self._starts(match, reached, int(np.searchsorted(self._usual[:-1], reached)))

    def whole(self, words: list[str]) -> list[int]:
        """The first sample of each word, when the audio has ended with the last."""
        self._catch_up(words)
        count, sound_s = len(words), self.pauses.sound_s
        matches = [match for match in self._matches if match.words <= count] or [_START]
        match = matches[int(self._costs_to_gaps(matches, sound_s)[:, count].argmin())]
        self.pace = float(self._pace_by(self._usual[count], sound_s))
        return self._starts(match, self._usual[count], count)

    def word_costs(self, words: list[str]) -> Numbers:
        """For each way and each word: the cost of its being the one that is being said."""
        self._catch_up(words)
        return self._costs_now(self._matches)

    def _catch_up(self, words: list[str]) -> None:
        if new := words[len(self._middles) :]:
            self._usual = np.append(self._usual, self._usual[-1] + np.cumsum([*map(usual_s, new)]))
            self._middles = (self._usual[:-1] + self._usual[1:]) / 2
            self._gaps = np.append(self._gaps, [*map(pause_after, new)])
            self._run_on = np.append(0, -np.log1p(-_ODDS[self._gaps[:-1]]).cumsum())
        self.pauses.update()
        for sound_s, length_s in self.pauses.found[self._seen :]:
            if length_s >= _SHORTEST_PAUSE_S and words:
                self._matches = self._matched(sound_s, length_s)
        self._seen = len(self.pauses.found)

    def _matched(self, sound_s: float, length_s: float) -> list[_Match]:
        """Each way goes on in two: the pause is in some gap, or it is a stray one."""
        in_gap = np.log(length_s / _USUAL_S) ** 2 / 1.3 + np.log(2 * length_s / _ODDS)
        stray = _STRAY_FALL * math.log(length_s / _SHORTEST_PAUSE_S) - math.log(_STRAY)
        costs = self._costs_to_gaps(self._matches, sound_s)
        best, earlier = costs.min(axis=0) + in_gap[self._gaps] - stray, costs.argmin(axis=0)
        matches = self._matches + [
            _Match(int(words), sound_s, float(best[words]), self._matches[earlier[words]])
            for words in best.argsort()[:_KEPT]
            if best[words] < math.inf
        ]
        # Those that have matched no pause for long must answer for the gaps that they ran over.
        ranks = self._costs_to_gaps(matches, sound_s).min(axis=1)
        ranks[len(self._matches) :] = [match.cost for match in matches[len(self._matches) :]]
        return [matches[index] for index in ranks.argsort()[:_KEPT]]

    def _costs_to_gaps(self, matches: list[_Match], sound_s: float) -> Numbers:
        costs = self._costs(matches, self._usual, self._run_on, sound_s)
        for row, match in zip(costs, matches, strict=True):
            breath = (sound_s - match.sound_s) / _BREATH_S - math.log(_BREATH_ODDS / _BREATH_S)
            row[match.words] = match.cost + breath
        return costs

    def _costs_now(self, matches: list[_Match]) -> Numbers:
        costs = self._costs(matches, self._middles, self._run_on[1:], self.pauses.sound_s)
        costs -= np.log(np.diff(self._usual))
        for row, match in zip(costs, matches, strict=True):
            if match.words == len(row):  # it has come to the end of the text
                row[-1] = match.cost + (self.pauses.sound_s - match.sound_s) / _BREATH_S
        return costs

    def _costs(
        self, matches: list[_Match], usual: Numbers, run_on: Numbers, sound_s: float
    ) -> Numbers:
        """Of having come from each match to each of those places in the text by that time."""
        words = np.array([[match.words] for match in matches])
        since_s, cost = np.array([[match.sound_s, match.cost] for match in matches]).T[..., None]
        before = self._usual[words]
        ahead = np.maximum(usual - before, 0)
        unknown_pace = _VARIANCE / (before + _TRUST_S) + _DRIFT**2
        variance = _JITTER_S**2 + _VARIANCE * ahead + unknown_pace * ahead**2
        error = sound_s - since_s - ahead * self._pace_by(before, since_s)
        # Student's t, since a speaker may do the unexpected.
        costs = 4 * np.log1p(error**2 / variance / 7) + np.log(2 * np.pi * variance) / 2
        costs += cost + run_on - self._run_on[np.minimum(words + 1, len(self._middles))]
        return np.where(usual > before, costs, math.inf)

    def _pace_by(self, usual_s: Numbers, sound_s: Numbers | float) -> Numbers:
        return (sound_s + self.pace * _TRUST_S) / (usual_s + _TRUST_S)

    def _starts(self, match: _Match | None, reached: float, count: int) -> list[int]:
        """Between two matches, the words share the sound as their usual times do."""
        starts: list[float] = []
        end_s = self.pauses.sound_s
        while match:
            usual, begun = self._usual[match.words : count], self._usual[match.words]
            starts[:0] = np.interp(usual, [begun, reached], [match.sound_s, end_s]).tolist()
            count, reached, end_s = min(count, match.words), begun, match.sound_s
            match = match.earlier
        return [*map(self.pauses.sample_at, starts)]


def surely_said(pauses: Pauses, words: list[str], paces: Iterable[float]) -> int:
    """How many words are over, in audio that has broken off. Its voice has about one of `paces`."""
    costs = np.concatenate([Estimate(pauses, pace).word_costs(words) for pace in paces])
    odds = np.exp(costs.min() - costs).sum(axis=0).cumsum()
    return int(np.searchsorted(odds, _DOUBT * odds[-1]))
