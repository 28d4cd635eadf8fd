"""Readings that are asked for: by the user's pronunciations, or by `say-as`."""

import re

from wyoming_vibevoice.text import tags
from wyoming_vibevoice.text.characters import is_wide
from wyoming_vibevoice.text.cursor import Cursor, Lexicon
from wyoming_vibevoice.text.language import Context, Language
from wyoming_vibevoice.text.rules import Reading

PLAIN_NUMBER = re.compile(r"\d+(?:[.,:]\d+)*")


def pronounced(cursor: Cursor, pronunciations: Lexicon[str]) -> Reading | None:
    start = cursor.at
    if not pronunciations.entries or _one_word(cursor.previous, cursor.peek()):
        return None
    if (found := cursor.take_entry(pronunciations)) and not _goes_on(cursor):
        written, spoken = found
        return Reading(spoken, stop_before="starter" if written.endswith(".") else None)
    cursor.at = start
    return None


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


def _goes_on(cursor: Cursor) -> bool:
    """Whether the cursor is inside a word, or inside a number such as "21.5"."""
    if cursor.previous.isdigit() and cursor.peek() in (".", ",", ":"):
        return cursor.peek(1).isdigit()
    return _one_word(cursor.previous, cursor.peek())


def _one_word(left: str, right: str) -> bool:
    return left.isalnum() and right.isalnum() and not (is_wide(left) or is_wide(right))
