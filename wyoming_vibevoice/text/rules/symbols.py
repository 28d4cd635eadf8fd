"""Symbols and powers."""

import re
import unicodedata

from wyoming_vibevoice.text.characters import SUPERSCRIPTS
from wyoming_vibevoice.text.cursor import Cursor
from wyoming_vibevoice.text.language import Language
from wyoming_vibevoice.text.rules import Reading, first_reading, numbers, take_choice
from wyoming_vibevoice.text.rules.quantity import say_power

_POWER = re.compile(rf"[{SUPERSCRIPTS}]+|\^[-−]?\d+(?![.,/]?\d)|\^\{{[-−]?\d+\}}")


def symbol(cursor: Cursor, language: Language) -> Reading | None:
    if not (found := take_choice(cursor, language, language.symbols)):
        return None
    _, choice = found
    if "{}" not in choice.say:
        return Reading(choice.say)
    # Where the comparison comes after its number, as in "20未満".
    cursor.take_space()
    signed = cursor.peek() in ("-", "−") and cursor.peek(1).isdigit() and cursor.take_one_of("-−")
    operand = first_reading(numbers.RULES, cursor, language) if cursor.peek().isdigit() else None
    sign = f"{language.word('minus')} " if signed else ""
    return Reading(choice.say.format(sign + operand.text if operand else ""), bool(operand))


def power(cursor: Cursor, language: Language) -> Reading | None:
    if cursor.peek() not in SUPERSCRIPTS + "^" or not (match := cursor.take(_POWER)):
        return None
    plain = unicodedata.normalize("NFKC", match[0]).strip("^{}").replace("-", "−")
    return Reading(say_power(plain, language))
