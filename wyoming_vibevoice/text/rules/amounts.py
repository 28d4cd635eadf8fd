"""A number with what belongs to it: an ordinal's mark, a unit, a currency, further durations."""

import re
from collections.abc import Sequence
from dataclasses import replace

from wyoming_vibevoice.text.characters import is_wide
from wyoming_vibevoice.text.cursor import Cursor, Lexicon
from wyoming_vibevoice.text.language import Context, Language
from wyoming_vibevoice.text.rules import Reading, context_after, text_before
from wyoming_vibevoice.text.rules.quantity import Quantity, say_quantity, take_quantity
from wyoming_vibevoice.text.units import TIME_UNITS

Part = tuple[Quantity, str]  # and its unit

_RANGE_END = re.compile(r"[-–~]\d+(?![\d:/]|[.,]\d)")
_PER_HUNDRED = re.compile(r"100(?!\d)")


def amount(cursor: Cursor, language: Language) -> Reading | None:
    before = text_before(cursor)
    currency, sign = cursor.take_entry(language.units.currency_symbols), ""
    if currency:
        cursor.take_space()
        sign = f"{language.word('minus')} " if cursor.take_one_of("-−–") else ""
    if not (quantity := take_quantity(cursor, language)):
        return None
    if (
        not currency
        and quantity.is_integer
        and (marked := _marked(cursor, language, quantity, before))
    ):
        return marked
    scale = _take_symbol(cursor, language, language.units.scale_symbols)
    unit = currency[1] if currency else _take_symbol(cursor, language, language.units.symbols)
    if not (unit or scale):
        words, _ = say_quantity(quantity, language, Context(before, _counted(cursor, language)))
        return Reading(words, numeric=True)
    if len(quantity.whole) == 2:  # "05 min"
        quantity = replace(quantity, whole=str(int(quantity.whole)))
    if scale:
        words = say_part((quantity, scale), language, before)
        words = (
            language.say("scaled", "", Context(), amount=words, unit=_many(unit, language))
            if unit
            else words
        )
    elif unit.isupper():
        words = _money(cursor, language, (quantity, unit), before)
    elif len(parts := _take_duration(cursor, language, (quantity, unit))) > 1:
        words = say_duration(parts, language, before)
    else:
        words = say_part((quantity, unit + _take_per(cursor, language)), language, before)
    return Reading(sign + words, numeric=True)


def bare_unit(cursor: Cursor, language: Language) -> Reading | None:
    """A unit without a number, if it cannot be a word: "in kWh", "in °C", "Cent/kWh"."""
    if cursor.peek() == "/":
        per = _take_per(cursor, language) if cursor.previous.isalpha() else ""
        if per and cursor.before.rpartition("/")[2] not in language.units.also_words | {"s", "m"}:
            return Reading(language.units.per("", per.rpartition("/")[2]).strip(), numeric=True)
        return None
    if not (found := cursor.take_entry(language.units.symbols)):
        return None
    symbol, unit = found
    unit += _take_per(cursor, language)
    mixed_case = len(symbol) > 2 and not (symbol.isupper() or symbol[1:].islower())
    if symbol.isalpha() and not mixed_case and "/" not in unit:
        return None
    return Reading(_many(unit, language))


def say_part(part: Part, language: Language, before: str = "") -> str:
    quantity, unit = part
    plural = language.units.plural(quantity.value)
    context = Context(before, language.units.counted(unit, plural))
    words, plural = say_quantity(replace(quantity, grouped=True), language, context)
    return language.units.pattern(unit, plural).format(words)


def say_duration(parts: Sequence[Part], language: Language, before: str) -> str:
    *first, last = (say_part(part, language, before) for part in parts)
    return f"{', '.join(first)} {language.word('duration_and')} {last}" if first else last


def _many(unit: str, language: Language) -> str:
    return language.units.name(unit, "many")


def _marked(cursor: Cursor, language: Language, quantity: Quantity, before: str) -> Reading | None:
    start = cursor.at
    for choice in language.tables["marked"]:
        if mark := cursor.take(language.pattern(rf"(?:{choice.mark})(?![^\W_])")):
            if language.fits(choice, quantity.whole, context_after(cursor, before)):
                words = language.fill(choice.say, n=quantity.whole)
                return Reading(words, True, "starter" if mark[0].endswith(".") else None)
            cursor.at = start
    return None


def _counted(cursor: Cursor, language: Language) -> str:
    """What a bare number counts, which in "1-2 h" comes only after the range."""
    start, unit = cursor.at, ""
    if cursor.peek() in ("-", "–", "~") and cursor.take(_RANGE_END):
        unit = _take_symbol(cursor, language, language.units.symbols)
    words = language.units.counted(unit, "many") if unit else cursor.next_words()
    cursor.at = start
    return words


def _take_symbol(cursor: Cursor, language: Language, symbols: Lexicon[str]) -> str:
    start = cursor.at
    spaced = cursor.take_space()
    hyphened = not spaced and cursor.take_one_of("-")  # "a 10-min timer", but no "3-D"
    if (found := cursor.take_entry(symbols)) and not (hyphened and len(found[0]) == 1):
        symbol, unit = found
        if not _is_something_else(cursor, language, symbol, unit, spaced):
            return unit
    cursor.at = start
    return ""


def _is_something_else(
    cursor: Cursor, language: Language, symbol: str, unit: str, spaced: bool
) -> bool:
    if not symbol[-1].isalpha() or is_wide(symbol[-1]):
        return False
    if cursor.peek() in ("'", "-") and len(symbol) == 1 and cursor.peek(1).isalpha():
        return True  # "5 d'entre eux", "2 W-LANs"
    if cursor.peek().isdigit() and unit not in (*TIME_UNITS, "meter"):
        return True
    if symbol in language.data["only_spaced"].split() and not spaced:
        return True  # "221B", "4K"
    if symbol not in language.units.also_words or not spaced:
        return False
    return bool(words := cursor.next_words()) and not language.begins(words, "<after_unit>")


def _take_per(cursor: Cursor, language: Language) -> str:
    """Such as "/hour", or nothing."""
    start = cursor.at
    if cursor.take_one_of("/"):
        if hundred := cursor.take(_PER_HUNDRED):
            cursor.take_space()
        found = cursor.take_entry(language.units.symbols) or cursor.take_entry(
            language.units.periods
        )
        if found and (not hundred or found[1] == "kilometer"):
            return f"/{'100-' if hundred else ''}{found[1]}"
    cursor.at = start
    return ""


def _take_duration(cursor: Cursor, language: Language, first: Part) -> list[Part]:
    """Ever smaller units of time, as in "1h 30m", where "m" is no metre."""

    def as_time(part: Part) -> Part:
        return part[0], "minute" if part[1] == "meter" else part[1]

    parts = [as_time(first)]
    while parts[-1][1] in TIME_UNITS:
        end = cursor.at
        cursor.take_space()
        quantity = take_quantity(cursor, language) if cursor.peek().isdigit() else None
        unit = _take_symbol(cursor, language, language.units.symbols) if quantity else ""
        part = as_time((quantity or Quantity(), unit))
        if part[1] not in TIME_UNITS[TIME_UNITS.index(parts[-1][1]) + 1 :] or cursor.peek() == "/":
            cursor.at = end
            break
        parts.append((replace(part[0], whole=part[0].whole.lstrip("0") or "0"), part[1]))
    return parts


def _money(cursor: Cursor, language: Language, part: Part, before: str) -> str:
    (quantity, currency), per = part, _take_per(cursor, language)
    if not per and cursor.peek() == "," and cursor.peek(1) in ("-", "–"):  # "€ 5,-"
        cursor.at += 0 if cursor.peek(2).isdigit() else 2
    cent = language.data["cents"].get(currency)
    if not cent or len(quantity.decimals) != 2 or (per and quantity.whole == "0"):
        return say_part((quantity, currency + per), language, before)
    cents = Quantity(str(int(quantity.decimals)))
    major = say_part((replace(quantity, decimals=""), currency), language, before)
    minor = say_part((cents, cent), language, before)
    if cents.whole == "0" or quantity.whole == "0":
        words = major if cents.whole == "0" else minor
    else:
        words = language.say("money", currency, Context(), major=major, minor=minor, n=cents.whole)
    return language.units.per(words, per[1:], price=True) if per else words
