"""Signs, dashes and other symbols, and the choice of a rule for whatever starts with a number."""

import re
import unicodedata

from wyoming_vibevoice.text.characters import SUPERSCRIPTS, is_wide
from wyoming_vibevoice.text.cursor import Cursor
from wyoming_vibevoice.text.language import Context, Language
from wyoming_vibevoice.text.rules import Reading, amounts, clock, codes, first_reading

NUMBER_RULES = (clock.date, codes.phone, clock.time, codes.dotted, codes.chained, amounts.amount)

_NUMBER_AHEAD = re.compile(r"[-−–+]?[A-Z]{0,2}[$€£¥₩₹]?[-−]?\.?[\d¼-¾⅐-⅞]|[$€£]\s")
_OPERAND = re.compile(r"[\d.,]+")
_POWER = re.compile(f"[{SUPERSCRIPTS}]+")
_OFFSET = re.compile(r"(?:UTC|GMT|\de)\Z")


def dash(cursor: Cursor, language: Language, after_number: bool) -> Reading | None:
    """A sign, a range or a subtraction. Any other dash is left as punctuation."""
    before, previous = cursor.before, cursor.previous
    if not (mark := cursor.take_one_of("-–−~")):
        return None
    end, spaced_before = cursor.at, previous.isspace()
    spaced_after = cursor.take_space()
    number_follows = bool(cursor.look(_NUMBER_AHEAD))
    if number_follows and after_number and mark != "−" and (spaced_after or not spaced_before):
        subtracts = mark != "~" and _equals_follows(cursor)
        cursor.at = end
        return Reading(language.word("minus" if subtracts else "to"))
    cursor.at = end
    in_word = previous.isalnum() and not is_wide(previous) and not _OFFSET.search(before)
    if mark == "−" or (mark != "~" and number_follows and not spaced_after and not in_word):
        return Reading(language.word("minus"))
    return None


def symbol(cursor: Cursor, language: Language) -> Reading | None:
    before = cursor.before
    if not (found := cursor.take_entry(language.symbols)):
        return None
    written, choices = found
    context = Context(before, cursor.next_words() if any(c.after for c in choices) else "")
    if not (choice := language.choose(choices, written, context)):
        return None
    if "{}" not in choice.say:
        return Reading(choice.say)
    # Where the comparison comes after its number, as in "20未満".
    cursor.take_space()
    signed = cursor.peek() in ("-", "−") and cursor.peek(1).isdigit() and cursor.take_one_of("-−")
    operand = first_reading(NUMBER_RULES, cursor, language) if cursor.peek().isdigit() else None
    sign = f"{language.word('minus')} " if signed else ""
    return Reading(choice.say.format(sign + operand.text if operand else ""), bool(operand))


def power(cursor: Cursor, language: Language) -> Reading | None:
    if not (match := cursor.take(_POWER)):
        return None
    plain = unicodedata.normalize("NFKC", match[0])
    words = [
        language.numerals.say(part, "digits" if part[0] == "0" else "")
        if part.isdigit()
        else language.word("minus")
        for part in re.findall(r"\d+|−", plain)
    ]
    return Reading(language.say("power", plain, Context(), exponent=" ".join(words)))


def _equals_follows(cursor: Cursor) -> bool:
    if not cursor.take(_OPERAND):
        return False
    cursor.take_space()
    return cursor.peek() == "="
