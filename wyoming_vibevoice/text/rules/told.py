"""Readings that are asked for: by the user's pronunciations, or by `say-as`."""

import re

from wyoming_vibevoice.text import tags
from wyoming_vibevoice.text.characters import SPACES
from wyoming_vibevoice.text.cursor import Cursor
from wyoming_vibevoice.text.glossary import Found, one_word
from wyoming_vibevoice.text.language import Context, Language
from wyoming_vibevoice.text.rules import Reading, take_choice

PLAIN_NUMBER = re.compile(r"\d+(?:[.,:]\d+)*")
_CONTRACTED = ("s", "t", "d", "m", "ll", "re", "ve")
_ENTRY = re.compile(f'.(?:"(.*)"|(.*)){tags.AS_ENTRY}')
_ENTRY_END = re.compile(f"{tags.AS_ENTRY}[^{tags.AS_ENTRY}]*{tags.AS_ENTRY}")


def pronounced(cursor: Cursor, language: Language | None) -> Reading | None:
    if not cursor.glossary.has_entry_from(cursor.peek()):
        return None
    start, before = cursor.at, cursor.before
    if one_word(cursor.previous, cursor.peek()) or not (found := _entry_here(cursor, language)):
        return None
    written = cursor.text[start : start + found.length]
    if before.endswith("'") and before[-2:-1].isalpha() and written.lower() in _CONTRACTED:
        return None
    if language and written in language.units.currency_symbols.entries:
        spaced = cursor.peek(found.length) in SPACES
        if cursor.peek(found.length + spaced).isdigit():
            return None  # in "$5" it is said behind the number, by the rule for prices
    if _has_own_stop(cursor, written) and (reading := _abbreviated(cursor, language, found)):
        return reading
    cursor.at = start + found.length
    return Reading(found.spoken, stop_before="starter" if written.endswith(".") else None)


def _entry_here(cursor: Cursor, language: Language | None) -> Found | None:
    any_ending = bool(language and language.data["declines_after_apostrophe"])
    return cursor.glossary.find(cursor.peek, any_ending=any_ending)


def as_entry(cursor: Cursor) -> Reading | None:
    """A spoken form that is not saved yet, said as it will be."""
    if not (match := cursor.take(_ENTRY, _ENTRY_END, tags.MAX_ENTRY_CHARS + 2)):
        return None
    return Reading(cursor.glossary.in_words(match[1] or match[2] or ""))


def said_as(cursor: Cursor, language: Language | None, mode: str) -> Reading | None:
    character, before = cursor.peek(), cursor.before
    if mode == tags.AS_CHARACTERS and character.isalpha():
        cursor.at += 1
        return Reading(character.upper())
    if not (character.isascii() and character.isdigit()):
        return None
    if mode in (tags.AS_CHARACTERS, tags.AS_DIGITS):
        cursor.at += 1
        return Reading(language.numerals.say(character, "digits") if language else character)
    if language and (number := cursor.look(PLAIN_NUMBER)) and number[0].isdigit():
        cursor.at = number.end()
        table = "ordinal" if mode == tags.AS_ORDINAL else "cardinal"
        return Reading(language.say(table, number[0], Context(before), n=number[0]))
    return None


def _has_own_stop(cursor: Cursor, written: str) -> bool:
    """Whether a single full stop follows, which could belong to the word."""
    if not written[-1].isalpha() or cursor.peek(len(written)) != ".":
        return False
    following = cursor.peek(len(written) + 1)
    return following in SPACES or following.isalpha() or following == ","


def _abbreviated(cursor: Cursor, language: Language | None, found: Found) -> Reading | None:
    """With its full stop, if the entry is an abbreviation: "Dr. Lee" is one sentence."""
    start = cursor.at
    written = cursor.text[start : start + found.length]
    known = take_choice(cursor, language, language.abbreviations) if language else None
    cursor.at = start + found.length + 1
    if known and known[0] == f"{written}.":
        return Reading(found.spoken, stop_before="capital" if known[1].ends else None)
    if _shortens(written, found.spoken):
        # A title stands before a name; "tv" is not one.
        return Reading(found.spoken, stop_before="capital" if written.islower() else "starter")
    return None


def _shortens(written: str, spoken: str) -> bool:
    """As "Sgt" does "sergeant". With a vowel it may be a word that ends a sentence: "bath"."""
    if written.isupper() or not re.fullmatch("[b-df-hj-np-tv-xz]+", written.lower()):
        return False
    if not spoken.isalpha() or len(spoken) < len(written) + 3:
        return False
    letters = iter(spoken.lower())
    return written[0].lower() == spoken[0].lower() and all(c in letters for c in written.lower())
