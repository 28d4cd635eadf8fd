"""A number with what belongs to it: an ordinal's mark, a unit, a currency, further durations."""

import re
from dataclasses import replace

from wyoming_vibevoice.text.cursor import Cursor
from wyoming_vibevoice.text.language import Context, Language
from wyoming_vibevoice.text.rules import Reading, ranges, take_marked, text_before
from wyoming_vibevoice.text.rules.measures import (
    Measure,
    as_pronounced,
    say_duration,
    say_measure,
    take_duration,
    take_per,
    take_symbol,
)
from wyoming_vibevoice.text.rules.money import take_price
from wyoming_vibevoice.text.rules.quantity import Quantity, say_quantity, take_quantity


def amount(cursor: Cursor, language: Language) -> Reading | None:
    before, signed = text_before(cursor), cursor.previous in "-−–+"
    if not (quantity := take_quantity(cursor, language)):
        return None
    if quantity.is_integer and (
        marked := take_marked(cursor, language, "marked", quantity.whole, before)
    ):
        return marked
    scale = take_symbol(cursor, language, language.units.scale_symbols)
    unit = take_symbol(cursor, language, language.units.symbols)
    if not (unit or scale):
        return Reading(_say_bare(cursor, language, quantity, before, signed), numeric=True)
    words = _take_rest(cursor, language, Measure(quantity, unit), scale, before)
    return Reading(words, True, "starter" if cursor.previous == "." else None)  # "5 Min."


def currency_first(cursor: Cursor, language: Language) -> Reading | None:
    """Such as "$5", "€ -0,02", "USD 1.2B" and "$5-10"."""
    before, words = text_before(cursor), []
    if not (currency := cursor.take_entry(language.units.currency_symbols)):
        return None
    unit = as_pronounced(cursor, *currency)
    cursor.take_space()
    if cursor.take_one_of("-−–"):
        words.append(language.word("minus"))
    if (quantity := take_quantity(cursor, language)) and ranges.follows(cursor):
        words += [say_quantity(quantity, language, Context(before))[0], language.word("to")]
        cursor.at += 1
        quantity = take_quantity(cursor, language)
    if not quantity:
        return None
    touching = cursor.peek().isalpha()  # "$5B", but not "$100 B&B"
    scales = language.units.price_scale_symbols if touching else language.units.scale_symbols
    scale = take_symbol(cursor, language, scales)
    words.append(_take_rest(cursor, language, Measure(quantity, unit), scale, before))
    return Reading(" ".join(words), numeric=True)


def bare_unit(cursor: Cursor, language: Language) -> Reading | None:
    """A unit without a number, if it cannot be a word: "in kWh", "in °C", "Cent/kWh"."""
    if cursor.peek() == "/":
        per = take_per(cursor, language) if cursor.previous.isalpha() else ""
        if per and cursor.before.rpartition("/")[2] not in language.units.also_words | {"s", "m"}:
            return Reading(language.units.per("", per.rpartition("/")[2]).strip(), numeric=True)
        return None
    before = cursor.before
    if not (found := cursor.take_entry(language.units.symbols)):
        return None
    symbol, unit = found
    unit += take_per(cursor, language)
    if "/" not in unit and _could_be_word(symbol):
        return None
    return Reading(
        language.units.name(unit, "one" if language.ends(before, "<singular>") else "many")
    )


def _could_be_word(symbol: str) -> bool:
    letters = re.sub("[ .]", "", symbol)
    return letters.isalpha() and (len(letters) < 3 or letters.isupper() or letters[1:].islower())


def _say_bare(
    cursor: Cursor, language: Language, quantity: Quantity, before: str, signed: bool
) -> str:
    """It agrees with what it counts, which in "1-2 h" comes only after the range."""
    unit, opener = "", ""
    with cursor.looking_ahead():
        if ranges.follows(cursor):
            if not signed:
                opener = language.say("range_start", quantity.whole, Context(before))
            cursor.at += 1
            take_quantity(cursor, language)
            unit = take_symbol(cursor, language, language.units.symbols)
        counted = language.units.counted(unit, "many") if unit else cursor.next_words()
    return opener + say_quantity(quantity, language, Context(before + opener, counted))[0]


def _take_rest(
    cursor: Cursor, language: Language, measure: Measure, scale: str, before: str
) -> str:
    """Says a number that has a unit or a scale, with what still follows of it."""
    quantity, unit = measure
    if len(quantity.whole) == 2:  # "05 min"
        quantity = replace(quantity, whole=str(int(quantity.whole)))
    if scale:
        words = say_measure(Measure(quantity, scale), language, before)
        if not unit:
            return words
        name = language.units.name(unit, "many")
        return language.say("scaled", "", Context(), amount=words, unit=name)
    if unit.isupper():  # a currency's code
        return take_price(cursor, language, Measure(quantity, unit), before)
    if parts := take_duration(cursor, language, Measure(quantity, unit)):
        return say_duration(parts, language, before)
    return say_measure(Measure(quantity, unit + take_per(cursor, language)), language, before)
