"""Notices a text that is plainly in a script which the voice cannot speak."""

import unicodedata
from collections import Counter

from babel.core import get_global

_ENOUGH_LETTERS = 4
_FOREIGN_SHARE = 0.7
# From CLDR's script codes to the first word of their letters' Unicode names.
_LETTER_NAMES = {
    "Latn": (),
    "Arab": ("ARABIC",),
    "Cyrl": ("CYRILLIC",),
    "Deva": ("DEVANAGARI",),
    "Grek": ("GREEK",),
    "Hans": ("CJK",),
    "Hebr": ("HEBREW",),
    "Jpan": ("CJK", "HIRAGANA", "KATAKANA", "KATAKANA-HIRAGANA", "IDEOGRAPHIC"),
    "Kore": ("HANGUL", "CJK"),
}


def foreign_script(text: str, language: str) -> str | None:
    """Such as "Cyrillic". Every voice can attempt Latin letters."""
    names = Counter(
        unicodedata.name(letter, "LATIN").split()[0]
        for letter in text
        if letter.isalpha() and letter > "\u024f"
    )
    if names.total() < max(_ENOUGH_LETTERS, _FOREIGN_SHARE * sum(map(str.isalpha, text))):
        return None
    likely = get_global("likely_subtags").get(language, "").split("_")
    if len(likely) < 2 or likely[1] not in _LETTER_NAMES:
        return None
    for name in ("LATIN", *_LETTER_NAMES[likely[1]]):
        del names[name]
    if names.total() < _ENOUGH_LETTERS:
        return None
    name = names.most_common(1)[0][0]
    return name if name == "CJK" else name.title()
