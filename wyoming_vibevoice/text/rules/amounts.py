"""A number with what belongs to it: an ordinal's mark, a unit, a currency, further durations."""

import re
from dataclasses import replace

from wyoming_vibevoice.text.characters import is_wide
from wyoming_vibevoice.text.cursor import Cursor
from wyoming_vibevoice.text.language import Context, Language
from wyoming_vibevoice.text.rules import Reading, look_ahead, ranges, take_marked, text_before
from wyoming_vibevoice.text.rules.measures import (
    Measure,
    as_pronounced,
    say_duration,
    say_measure,
    take_bare_per,
    take_duration,
    take_per,
    take_symbol,
)
from wyoming_vibevoice.text.rules.money import take_price
from wyoming_vibevoice.text.rules.quantity import NOUN, Quantity, say_quantity, take_quantity
from wyoming_vibevoice.text.rules.scales import take_scale, take_scale_words


def amount(cursor: Cursor, language: Language) -> Reading | None:
    before, signed = text_before(cursor), cursor.previous in "-−–+"
    if not (quantity := take_quantity(cursor, language)):
        return None
    if quantity.is_integer and (
        marked := take_marked(cursor, language, "marked", quantity.whole, before)
    ):
        return marked
    scaled = _take_scaled(cursor, language, quantity, before, price=False)
    unit = take_symbol(cursor, language, language.units.symbols)
    if scaled and unit:
        words = _with_unit(cursor, language, scaled, unit)
    elif unit:
        words = _take_rest(cursor, language, Measure(quantity, unit), before)
    elif scaled:
        words = scaled
    else:
        return Reading(_say_bare(cursor, language, quantity, before, signed), numeric=True)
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
        least = say_quantity(quantity, language, Context(before))[0]
        words += [least.replace(NOUN, ""), language.word("to")]
        cursor.at += 1
        quantity = take_quantity(cursor, language)
    if not quantity:
        return None
    if scaled := _take_scaled(cursor, language, quantity, before, price=True):
        words.append(_with_unit(cursor, language, scaled, unit))
    else:
        words.append(_take_rest(cursor, language, Measure(quantity, unit), before))
    return Reading(" ".join(words), numeric=True)


def bare_unit(cursor: Cursor, language: Language) -> Reading | None:
    """A unit without a number, if it cannot be a word: "in kWh", "in °C", "Cent/kWh"."""
    if cursor.peek() == "/":
        after_word = cursor.before.removesuffix(".")[-1:].isalpha()  # or "hab./km²"
        per = take_per(cursor, language) if after_word else ""
        if per and cursor.before.rpartition("/")[2] not in language.units.also_words | {"s", "m"}:
            return Reading(language.units.per("", per.rpartition("/")[2]).strip(), numeric=True)
        return None
    before = cursor.before
    if not (found := cursor.take_entry(language.units.symbols)):
        return None
    symbol, unit = found
    unit += take_per(cursor, language)
    if symbol == '"' or ("/" not in unit and _could_be_word(symbol)):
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
    unit, opener, end = "", "", cursor.at
    with cursor.looking_ahead():
        if ranges.follows(cursor):
            if not signed:
                context = Context(before, ahead=look_ahead(cursor))
                opener = language.say("range_start", quantity.whole, context)
            cursor.at += 1
            take_quantity(cursor, language)
            unit = take_symbol(cursor, language, language.units.symbols)
        counted = language.units.counted(unit, "many") if unit else cursor.next_words()
        context, in_range = Context(before + opener, counted, look_ahead(cursor)), cursor.at != end
    words = opener + say_quantity(quantity, language, context)[0]
    if NOUN in words:
        taken = not in_range and cursor.take_space() and cursor.skip(counted)
        return words.replace(NOUN, counted if taken else "")
    per = take_bare_per(cursor, language)
    return language.units.per(words, per) if per else words


def _take_scaled(
    cursor: Cursor, language: Language, quantity: Quantity, before: str, *, price: bool
) -> str:
    """The number in words with its thousands or millions, if it has any."""
    if scale := take_scale(cursor, language, quantity, price=price):
        return say_measure(Measure(quantity, scale), language, before)
    start = cursor.at
    words = take_scale_words(cursor, language, quantity, before)
    with cursor.looking_ahead():
        belongs = price or is_wide(words[-1:])
        if words and (belongs or take_symbol(cursor, language, language.units.symbols)):
            return words
    cursor.at = start  # before a noun they are words like any other
    return ""


def _with_unit(cursor: Cursor, language: Language, scaled: str, unit: str) -> str:
    name = language.units.name(unit, "many")
    words = language.tidy(language.say("scaled", "", Context(), amount=scaled, unit=name))
    end, tail = cursor.at, words.removeprefix(language.tidy(scaled)).strip()
    cursor.take_space()
    if not cursor.skip(tail) or (cursor.peek().isalpha() and not is_wide(tail[-1:])):
        cursor.at = end  # or else it is written twice: "$2 million dollars"
    per = take_per(cursor, language)
    return language.units.per(words, per[1:], price=unit.isupper()) if per else words


def _take_rest(cursor: Cursor, language: Language, measure: Measure, before: str) -> str:
    """Says a number that has a unit, with what still follows of it."""
    quantity, unit = measure
    if len(quantity.whole) == 2:  # "05 min"
        quantity = replace(quantity, whole=str(int(quantity.whole)))
    if unit.isupper():  # a currency's code
        return take_price(cursor, language, Measure(quantity, unit), before)
    if parts := take_duration(cursor, language, Measure(quantity, unit)):
        return say_duration(parts, language, before)
    return say_measure(Measure(quantity, unit + take_per(cursor, language)), language, before)
