"""An amount of a currency, with its cents and what it is the price of."""

from dataclasses import replace

from wyoming_vibevoice.text.cursor import Cursor
from wyoming_vibevoice.text.language import Context, Language
from wyoming_vibevoice.text.rules.measures import Measure, say_measure, take_per
from wyoming_vibevoice.text.rules.quantity import Quantity


def take_price(cursor: Cursor, language: Language, price: Measure, before: str) -> str:
    """Says the price, with whatever of it stands behind the number and the currency."""
    per = take_per(cursor, language)
    if not per and cursor.peek() == "," and cursor.peek(1) in ("-", "–"):  # "€ 5,-"
        cursor.at += 0 if cursor.peek(2).isdigit() else 2
    quantity, currency = price
    cent = language.data["cents"].get(currency)
    if not cent or len(quantity.decimals) != 2:
        return say_measure(Measure(quantity, currency + per), language, before)

    cents = str(int(quantity.decimals))
    major = say_measure(Measure(replace(quantity, decimals=""), currency), language, before)
    minor = say_measure(Measure(Quantity(cents), cent), language, before)
    if cents == "0":
        words = major
    elif quantity.whole == "0":
        words = minor
    else:
        words = language.say("money", currency, Context(), major=major, minor=minor, n=cents)
    return language.units.per(words, per[1:], price=True) if per else words
