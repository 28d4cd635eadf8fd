"""Thousands and millions behind a number: "1.2B views", "€2,5 Millionen", "₩1억 2천만"."""

from wyoming_vibevoice.text.characters import is_wide
from wyoming_vibevoice.text.cursor import Cursor
from wyoming_vibevoice.text.language import Context, Language
from wyoming_vibevoice.text.rules import context_after
from wyoming_vibevoice.text.rules.measures import take_symbol
from wyoming_vibevoice.text.rules.quantity import NOUN, Quantity, say_quantity, take_quantity

_MAX_PARTS = 4


def take_scale(cursor: Cursor, language: Language, quantity: Quantity, *, price: bool) -> str:
    """The unit that a symbol stands for. A letter such as "B" may be something else."""
    if scale := take_symbol(cursor, language, language.units.scale_symbols):
        return scale
    start = cursor.at
    spaced = cursor.take_space()
    if found := cursor.take_entry(language.units.scale_letters):
        if price and not spaced:
            return found[1]
        if cursor.peek() not in ("/", "&", "-") and not cursor.peek().isdigit():
            number = quantity.whole + (f".{quantity.decimals}" if quantity.decimals else "")
            written = "$" * price + number + " " * spaced + found[0]
            if language.choose(language.tables["is_scale"], written, context_after(cursor, "")):
                return found[1]
    cursor.at = start
    return ""


def take_scale_words(cursor: Cursor, language: Language, quantity: Quantity, before: str) -> str:
    """The number in words, with the words of scale that are written out behind it; or nothing."""
    if not (words := _take_words(cursor, language)):
        return ""
    said = say_quantity(quantity, language, Context(before, words.strip()))[0] + words
    for _ in range(_MAX_PARTS if is_wide(words[-1]) else 0):  # "1万5000" is one number
        end = cursor.at
        spaced = cursor.take_space()
        rest = take_quantity(cursor, language) if cursor.peek().isdigit() else None
        words = _take_words(cursor, language) if rest else ""
        if not rest or (spaced and not words):
            cursor.at = end
            break
        said += " " + say_quantity(rest, language, Context())[0] + words
    return said.replace(NOUN, "")


def _take_words(cursor: Cursor, language: Language) -> str:
    """As they are written: " mil millones", "천만"."""
    words = ""
    for _ in range(_MAX_PARTS):
        end = cursor.at
        space = " " * cursor.take_space()
        found = cursor.take_entry(language.units.scale_words)
        if not found or (space and is_wide(found[0]) and is_wide(cursor.peek())):  # " 조금"
            cursor.at = end
            break
        words += space + found[0]
    return words
