"""Finding the unit behind a number, and saying the two so that they agree."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from wyoming_vibevoice.text.characters import is_wide
from wyoming_vibevoice.text.cursor import Cursor, Lexicon
from wyoming_vibevoice.text.language import Context, Language
from wyoming_vibevoice.text.rules import take_choice
from wyoming_vibevoice.text.rules.quantity import NOUN, Quantity, say_quantity, take_quantity
from wyoming_vibevoice.text.units import NAMED, TIME_UNITS

_PER_HUNDRED = re.compile(r"100(?!\d)")
_MORE_TIME = re.compile(r"\d+[wdhms]")


class Measure(NamedTuple):
    quantity: Quantity
    unit: str


def say_measure(measure: Measure, language: Language, before: str = "") -> str:
    quantity, unit = measure
    plural = language.units.plural(quantity.value)
    context = Context(before, language.units.counted(unit, plural))
    words, plural = say_quantity(replace(quantity, grouped=True), language, context)
    if NOUN in words:
        return words.replace(NOUN, language.units.name(unit, plural))
    return language.units.pattern(unit, plural).format(words)


def say_duration(parts: Sequence[Measure], language: Language, before: str) -> str:
    parts = parts or [Measure(Quantity("0"), "second")]
    *first, last = (say_measure(part, language, before) for part in parts)
    return f"{', '.join(first)} {language.word('duration_and')} {last}" if first else last


def take_symbol(cursor: Cursor, language: Language, symbols: Lexicon[str]) -> str:
    """The unit that the symbol behind a number stands for, or nothing."""
    start = cursor.at
    spaced = cursor.take_space()
    hyphened = not spaced and cursor.take_one_of("-")  # "a 10-min timer", but no "3-D"
    if (found := cursor.take_entry(symbols)) and not (hyphened and len(found[0]) == 1):
        symbol, unit = found
        if not _is_something_else(cursor, language, symbol, unit, spaced):
            return as_pronounced(cursor, symbol, unit)
    cursor.at = start
    return ""


def as_pronounced(cursor: Cursor, symbol: str, unit: str) -> str:
    """The unit of the symbol just taken, unless the user has a pronunciation for that."""
    with cursor.looking_ahead():
        cursor.at = start = cursor.at - len(symbol)
        found = cursor.glossary.find(cursor.peek)
    if not found or found.length < len(symbol):
        return unit
    cursor.at = start + found.length
    return NAMED + re.sub("[/{}]", " ", found.spoken)


def take_per(cursor: Cursor, language: Language) -> str:
    """Such as "/hour", or nothing."""
    start, units = cursor.at, language.units
    if cursor.take_one_of("/"):
        if hundred := cursor.take(_PER_HUNDRED):
            cursor.take_space()
        found = cursor.take_entry(units.symbols) or cursor.take_entry(units.periods)
        if found and found[1].isupper() and cursor.peek().isdigit():  # "$5/$10" is two prices
            found = None
        if found and (not hundred or found[1] == "kilometer"):
            return f"/{'100-' if hundred else ''}{as_pronounced(cursor, *found)}"
    cursor.at = start
    return ""


def take_bare_per(cursor: Cursor, language: Language) -> str:
    """The unit behind a number that has none of its own, as in "230 /km²" and "3/day"."""
    start = cursor.at
    cursor.take_space()
    per = take_per(cursor, language)
    if per and cursor.text[start : cursor.at].strip()[1:] not in language.units.also_words:
        return per[1:]
    cursor.at = start
    return ""


def take_duration(cursor: Cursor, language: Language, first: Measure) -> list[Measure]:
    """Ever smaller units of time, as in "1h 30m"; or nothing, if there is only the first."""
    parts = [Measure(first.quantity, _as_time(first.unit))]
    while parts[-1].unit in TIME_UNITS:
        smaller = TIME_UNITS[TIME_UNITS.index(parts[-1].unit) + 1 :]
        if not (part := _take_time(cursor, language, smaller)):
            break
        parts.append(part)
    return parts if len(parts) > 1 else []


def _take_time(cursor: Cursor, language: Language, units: Sequence[str]) -> Measure | None:
    start = cursor.at
    cursor.take_one_of(".")  # "2 hrs. 5 min."
    if (
        (cursor.take_space() or cursor.at == start)
        and cursor.peek().isdigit()
        and (quantity := take_quantity(cursor, language))
    ):
        unit = _as_time(take_symbol(cursor, language, language.units.symbols))
        if unit in units and cursor.peek() != "/":
            return Measure(replace(quantity, whole=quantity.whole.lstrip("0") or "0"), unit)
    cursor.at = start
    return None


def _as_time(unit: str) -> str:
    """In a duration, "m" is no metre."""
    return "minute" if unit == "meter" else unit


def _is_something_else(
    cursor: Cursor, language: Language, symbol: str, unit: str, spaced: bool
) -> bool:
    if symbol in language.not_units.prefixes:
        with cursor.looking_ahead():
            cursor.at -= len(symbol)
            if take_choice(cursor, language, language.not_units):
                return True
    if not symbol[-1].isalpha() or is_wide(symbol[-1]):
        return False
    if cursor.peek() in ("'", "-") and len(symbol) == 1 and cursor.peek(1).isalpha():
        return True  # "5 d'entre eux", "2 W-LANs"
    if _begins_initials(cursor, symbol):
        return True
    if cursor.peek().isdigit() and _as_time(unit) not in TIME_UNITS:
        return True
    if symbol in ("d", "w", "y") and cursor.peek().isdigit() and not cursor.look(_MORE_TIME):
        return True  # "3d5f" is an id, and "3d5h" a duration
    if not spaced:
        return language.ends(cursor.before, "<not_a_unit>")
    if symbol not in language.units.also_words:
        return False
    return bool(words := cursor.next_words()) and not language.begins(words, "<after_unit>")


def _begins_initials(cursor: Cursor, symbol: str) -> bool:
    """As in "476 A.D." and "2 L.A. teams"."""
    if len(symbol) > 1 or not symbol.isupper() or cursor.peek() != ".":
        return False
    return cursor.peek(1).isupper() and not cursor.peek(2).isalpha()
