"""Faces and hearts that are made of punctuation."""

import re

from wyoming_vibevoice.text.characters import STOPS
from wyoming_vibevoice.text.cursor import Cursor, Lexicon
from wyoming_vibevoice.text.language import Context, Language
from wyoming_vibevoice.text.unspoken import DATA
from wyoming_vibevoice.text.word_sets import begins_with, ends_with, has_set

_HEART = "<3"
_MAY_TOUCH = Lexicon(
    dict.fromkeys([*DATA["emoticons"], _HEART], False)
    | dict.fromkeys(DATA["close_emoticons"], True)
)
FIRST_CHARACTERS = frozenset(face[0] for face in _MAY_TOUCH.entries)
# Where a face that begins with a letter may stand, also if the text ends behind that letter.
LETTER_START = "|".join(
    rf"{face[0]}(?:{re.escape(face[1])}|\Z)" for face in _MAY_TOUCH.entries if face[0].isalpha()
)
_QUANTITY = re.compile(r"(?:[\d:=,(|]|\b(?:\w|pH)|\A|\n) *\Z")
_CAPITALISED = re.compile(r"[A-ZÀ-Þ][a-zß-ÿ]{2}")  # longer than a unit such as "Hz"
_BEFORE_HEART = re.compile(rf"(?<![a-z])(?:{DATA['before_heart']}) ?\Z", re.IGNORECASE)
_MAX_REPEATS = 8


def take(cursor: Cursor, language: Language | None) -> bool:
    start, before = cursor.at, cursor.before
    if found := cursor.take_entry(_MAY_TOUCH):
        face, may_touch = found
        for _ in range(_MAX_REPEATS):
            if not cursor.skip(face if face == _HEART else face[-1]):  # ":)))"
                break
        if face == _HEART and _BEFORE_HEART.search(before):
            cursor.take_run("3", _MAX_REPEATS)
            if not cursor.peek().isdigit() and not _has_entry(cursor, start):
                return True
        apart = not before or before[-1].isspace() or before[-1] in STOPS
        touches_word = may_touch and (before[-1:].isalpha() or before[-1:] == "~")
        following = cursor.peek()
        ends = following in " \r\n!?.,<(" or (may_touch and not following.isascii())
        stands_out = (apart or touches_word) and ends and not _has_entry(cursor, start)
        if stands_out and (face != _HEART or _is_heart(cursor, before, language)):
            return True
    cursor.at = start
    return False


def take_verb(cursor: Cursor, language: Language | None) -> str:
    """The word that a heart stands for in "I <3 you"."""
    start, before = cursor.at, cursor.before
    if language and cursor.skip(f"{_HEART} ") and cursor.peek().isalpha():
        choice = language.choose(language.tables["heart"], _HEART, Context(before))
        if choice and not _has_entry(cursor, start):
            return f" {choice.say} "
    cursor.at = start
    return ""


def begins_sentence(cursor: Cursor, language: Language | None) -> bool:
    """A face often stands in for a full stop."""
    if not (cursor.peek() == " " and cursor.peek(1).isupper()):
        return False
    words = cursor.next_words()
    if has_set(language, "sentence_start"):  # its nouns have capitals too
        return begins_with(words, "sentence_start", language)
    return bool(_CAPITALISED.match(words)) or begins_with(words, "starter", language)


def _has_entry(cursor: Cursor, start: int) -> bool:
    """The user has said how to pronounce it."""
    with cursor.looking_ahead():
        cursor.at = start
        return bool(cursor.glossary.find(cursor.peek))


def _is_heart(cursor: Cursor, before: str, language: Language | None) -> bool:
    """Rather than "less than three"."""
    if cursor.peek() in (".", ",") and cursor.peek(1).isdigit():
        return False
    after_sentence = before.rstrip(" ").endswith((*STOPS, _HEART))
    if not after_sentence and (
        _QUANTITY.search(before) or ends_with(before, "needs_number", language)
    ):
        return False
    following = cursor.peek().strip(" ") or cursor.peek(1)
    return not (following.isalnum() or following in ("%", "°", "€", "$")) or begins_sentence(
        cursor, language
    )
