"""The scripts that a text is in, and those that a language is written in.

Latin letters have no script here, since every voice can attempt them.
"""

import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator

from babel.core import get_global

Scripts = frozenset[str]

CHINESE, JAPANESE = "Chinese", "Japanese"
# From CLDR's codes. Other scripts are taken to be within any voice's reach.
_SCRIPTS = {
    "Arab": "Arabic",
    "Armn": "Armenian",
    "Beng": "Bengali",
    "Cyrl": "Cyrillic",
    "Deva": "Devanagari",
    "Ethi": "Ethiopic",
    "Geor": "Georgian",
    "Grek": "Greek",
    "Gujr": "Gujarati",
    "Guru": "Gurmukhi",
    "Hans": CHINESE,
    "Hant": CHINESE,
    "Hebr": "Hebrew",
    "Jpan": JAPANESE,
    "Khmr": "Khmer",
    "Knda": "Kannada",
    "Kore": "Hangul",
    "Laoo": "Lao",
    "Mlym": "Malayalam",
    "Mymr": "Myanmar",
    "Orya": "Oriya",
    "Sinh": "Sinhala",
    "Taml": "Tamil",
    "Telu": "Telugu",
    "Thai": "Thai",
    "Tibt": "Tibetan",
}
ALL_SCRIPTS = frozenset(_SCRIPTS.values())
# By the first word of a letter's name in Unicode.
_NAMES = {name.upper(): name for name in ALL_SCRIPTS} | {
    "CJK": CHINESE,
    "HIRAGANA": JAPANESE,
    "KATAKANA": JAPANESE,
}
_BEYOND_LATIN = re.compile(r"[^\W\d_\x00-\u036f]")
_SHORTEST_WORD = {CHINESE: 1, "Greek": 3}  # less is a symbol, as in Δφ
_LETTERS_PER_SIGN = {CHINESE: 3, JAPANESE: 2, "Hangul": 2}  # that it would take in Latin letters


@functools.lru_cache(4096)
def script_of(letter: str) -> str | None:
    return _NAMES.get(unicodedata.name(letter, "").partition(" ")[0])


@functools.lru_cache(256)
def script_of_language(tag: str) -> str | None:
    likely = get_global("likely_subtags").get(re.split("[-_]", tag)[0].lower(), "_")
    return _SCRIPTS.get(likely.split("_")[1])


def scripts_of(languages: Iterable[str]) -> Scripts:
    """That a speaker of those can read."""
    own = frozenset(filter(None, map(script_of_language, languages)))
    return own | {CHINESE} if JAPANESE in own else own


def foreign_letters(text: str, known: Scripts) -> Iterator[tuple[int, str]]:
    """The place and the script of each."""
    for letter in _BEYOND_LATIN.finditer(text):
        if (script := script_of(letter[0])) and script not in known:
            yield letter.start(), script


def has_foreign_letters(text: str, known: Scripts) -> bool:
    return not text.isascii() and any(foreign_letters(text, known))


def foreign_script(text: str, known: Scripts) -> str | None:
    """The one that most of the text is in, such as "Cyrillic"."""
    if not has_foreign_letters(text, known):
        return None
    counts = Counter(script for _, script in foreign_letters(text, frozenset()))
    latin = sum(map(str.isalpha, text)) - counts.total()
    if 10 * counts[JAPANESE] > counts[CHINESE]:  # more than a borrowed の
        counts[JAPANESE] += counts.pop(CHINESE, 0)
    script, letters = counts.most_common(1)[0]
    shortest = _SHORTEST_WORD.get(script, 2)
    if script in known or not re.search(rf"[^\s\x00-\u036f]{{{shortest}}}", text):
        return None
    return script if letters * _LETTERS_PER_SIGN.get(script, 1) > latin else None
