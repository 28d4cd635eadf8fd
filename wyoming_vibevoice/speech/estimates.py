"""What to expect of a text's speech, since no engine tells where in its text it is."""

import unicodedata

from wyoming_vibevoice.model.runtime.passages import SHORT_WORDS
from wyoming_vibevoice.text.characters import is_wide

CHARS_PER_S = 13.0  # on the slow side of English
WIDE_CHARS_PER_S = 5.0  # Japanese and Korean, where a character is a syllable or two
EDGES_S = 0.3
_WIDE_CHARS_PER_WORD = 3
_LEARNING_RATE = 0.3


def expected_s(text: str) -> float:
    return EDGES_S + words_s(text)


def words_s(text: str) -> float:
    wide = wide_chars(text)
    return (len(text) - wide) / CHARS_PER_S + wide / WIDE_CHARS_PER_S


def at_most_s(sentence: str) -> float:
    """Longer than a slow speaker takes for it, with the pause that follows."""
    return 1.5 * expected_s(sentence) + 0.5


def is_short(text: str) -> bool:
    """So few words that VibeVoice is unstable on them."""
    return max(len(text.split()), wide_chars(text) / _WIDE_CHARS_PER_WORD) <= SHORT_WORDS


def learnt(known: float | None, measured: float) -> float:
    return measured if known is None else known + _LEARNING_RATE * (measured - known)


def wide_chars(text: str) -> int:
    if text.isascii():
        return 0
    return sum(is_wide(char) or unicodedata.east_asian_width(char) == "W" for char in text)
