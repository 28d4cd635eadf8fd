"""Abbreviations, acronyms, Roman numerals and the numbers of a list."""

import re

from wyoming_vibevoice.text.characters import WIDE
from wyoming_vibevoice.text.cursor import Cursor
from wyoming_vibevoice.text.language import Language
from wyoming_vibevoice.text.rules import Reading, take_choice, take_marked

_DOTTED_LETTERS = re.compile(r"(?:[^\W\d_]\.){2,}(?!\w)")
_WORD_AND_STOP = re.compile(r"[^\W\d_]+\.")
_INITIAL = re.compile(r"([^\W\d_])\.(?=\s)")
_CAPITALS = re.compile(r"[A-Z]{2,6}(?![^\W\d_])")
_LIST_NUMBER = re.compile(rf"(\d{{1,2}})[.)](?=[ \u00a0{WIDE}])")
_ROMAN = re.compile("(?=[IVX])(X{0,3})(IX|IV|V?I{0,3})")
_ROMAN_ONES = ("", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX")


def abbreviation(cursor: Cursor, language: Language) -> Reading | None:
    before = cursor.before
    in_word = before.endswith("'") and before[-2:-1].isalpha() and cursor.peek().islower()
    if in_word and not language.ends(before, "<elided>"):
        return None  # the tail of "Anna's."
    if not (found := take_choice(cursor, language, language.abbreviations)):
        return None
    written, choice = found
    ends = choice.ends and written.endswith(".")
    return Reading(choice.say, stop_before="capital" if ends else None)


def shortened_ending(cursor: Cursor, language: Language) -> Reading | None:
    """Such as "Hauptstr.", where the abbreviation is the end of a compound."""
    if language.data["endings"] and (match := cursor.take(_WORD_AND_STOP)):
        for ending, full in language.data["endings"].items():
            if match[0].endswith(ending):
                return Reading(match[0].removesuffix(ending) + full, stop_before="capital")
    return None


def initials(cursor: Cursor, language: Language) -> Reading | None:
    if cursor.previous.isalnum() or cursor.previous == "'":
        return None
    if match := cursor.take(_DOTTED_LETTERS):
        return Reading(match[0].replace(".", " ").strip().upper(), stop_before="starter")
    if (match := cursor.take(_INITIAL)) and match[1].isupper():
        return Reading(match[1], stop_before="starter")
    return None


def acronym(cursor: Cursor, language: Language) -> Reading | None:
    """Spelled if it is known to be, or has no vowel. NASA and STOP stay words."""
    match = cursor.take(_CAPITALS)
    if match and (match[0] in language.spelled or not re.search("[AEIOUY]", match[0])):
        return Reading(" ".join(match[0]))
    return None


def roman(cursor: Cursor, language: Language) -> Reading | None:
    """Up to XXXIX, which covers centuries, monarchs and chapters."""
    before = cursor.before
    if cursor.previous.isalnum() or not (match := cursor.take(_ROMAN)):
        return None
    number = 10 * len(match[1]) + _ROMAN_ONES.index(match[2])
    return take_marked(cursor, language, "roman", str(number), before)


def list_number(cursor: Cursor, language: Language) -> Reading | None:
    if cursor.previous != "\n" or not (match := cursor.take(_LIST_NUMBER)):
        return None
    if language.begins(cursor.next_words(), "<ordinal_noun>"):
        return None
    return Reading(f"{language.numerals.say(match[1])},")
