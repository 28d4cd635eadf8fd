"""A written number, in either convention: 1,234.5 and 1.234,5 and 1 234,5 and 1 1/2."""

import re
import unicodedata
from dataclasses import dataclass
from decimal import Decimal

from wyoming_vibevoice.text.characters import NO_BREAK_SPACE, VULGAR_FRACTIONS
from wyoming_vibevoice.text.cursor import Cursor
from wyoming_vibevoice.text.language import Context, Language
from wyoming_vibevoice.text.numerals import MAX_NUMBER_DIGITS

_DIGITS = re.compile(r"\d+")
_GROUPED = re.compile(r"([1-9]\d{0,2}([.,'])\d{3}(?:\2\d{3})*)(?!\d)(?:(?!\2)[.,](\d+))?(?![.,]\d)")
_SPACED_GROUP = re.compile(r"\d{3}(?![\d/:])")
_DECIMALS, _LIST = re.compile(r"[.,](\d+)"), re.compile(r",\d+[,.]\d")
_FRACTION = re.compile(rf"(\d{{1,4}})/(\d{{1,4}})(?![\d/]|[.,]\d)|[{VULGAR_FRACTIONS}]")


@dataclass(frozen=True)
class Quantity:
    whole: str = ""
    decimals: str = ""
    fraction: tuple[str, str] | None = None
    grouped: bool = False  # then it is no year and no code

    @property
    def value(self) -> Decimal:
        """As far as plurals go: a fraction alone counts as one, unless it is "120/80"."""
        if self.fraction and not self.whole:
            a, b = map(int, self.fraction)
            return Decimal(1 if a < b else b)
        whole = self.whole[-MAX_NUMBER_DIGITS:] or "0"
        decimals = "5" if self.fraction else self.decimals[:6]
        return Decimal(f"{whole}.{decimals}" if decimals else whole)

    @property
    def is_integer(self) -> bool:
        return not (self.decimals or self.fraction)


def take_quantity(cursor: Cursor, language: Language) -> Quantity | None:
    if fraction := _take_fraction(cursor):
        return Quantity(fraction=fraction)
    if grouped := _take_grouped(cursor, language):
        return grouped
    match = cursor.take(_DIGITS)
    if not match:
        decimals = cursor.take(_DECIMALS) if cursor.peek() == "." else None
        return Quantity("0", decimals[1]) if decimals else None
    whole = match[0] + (_take_spaced_groups(cursor, language) if _may_lead(match[0]) else "")
    in_list = cursor.look(_LIST) or re.search(r"\d,\d+\Z", cursor.before)
    if not (in_list and cursor.peek() == ",") and (decimals := cursor.take(_DECIMALS)):
        return Quantity(whole, decimals[1], grouped=whole != match[0])
    end = cursor.at
    cursor.take_space()
    fraction = _take_fraction(cursor) if len(whole) < 4 else None
    if not fraction or not int(fraction[0]) < int(fraction[1]) <= 8:
        cursor.at, fraction = end, None
    return Quantity(whole, fraction=fraction, grouped=whole != match[0])


def say_quantity(quantity: Quantity, language: Language, context: Context) -> tuple[str, str]:
    """The words, and the plural form that they ask of a unit."""
    plural = language.units.plural(quantity.value)
    if quantity.fraction:
        a, b = quantity.fraction
        words = language.say(
            "fraction", f"{a}/{b}", Context() if quantity.whole else context, a=a, b=b
        )
        if quantity.whole:
            words = language.say("mixed", f"{a}/{b}", context, n=quantity.whole, fraction=words)
        return words, plural
    if quantity.decimals:
        whole, _ = say_quantity(Quantity(quantity.whole, grouped=True), language, Context())
        decimals = _say_decimals(quantity.decimals, language)
        return f"{whole} {language.word('point')} {decimals}", plural
    if len(quantity.whole) > 2 and quantity.whole[0] == "0":
        return language.numerals.say(quantity.whole, "digits"), plural
    subject = ("_" if quantity.grouped else "") + quantity.whole
    choice = language.choose(language.tables["number"], subject, context)
    if choice:
        return language.fill(choice.say, n=quantity.whole), choice.plural or plural
    padded = len(subject) > 1 and subject[0] == "0"
    return language.numerals.say(quantity.whole, "digits" if padded else ""), plural


def _say_decimals(digits: str, language: Language) -> str:
    if digits[0] != "0" and len(digits) <= language.data["decimals_as_number"]:
        return language.numerals.say(digits)
    return " ".join(language.numerals.say(digit, "decimal") for digit in digits)


def _take_grouped(cursor: Cursor, language: Language) -> Quantity | None:
    start = cursor.at
    if not (match := cursor.take(_GROUPED)):
        return None
    whole, mark, decimals = match.groups(default="")
    if not decimals and whole.count(mark) == 1:
        # A sensor's "21.375 °C" has a point in every language, and never ends in a zero.
        from_sensor = mark == "." and whole[-1] != "0" and _is_before_small_unit(cursor)
        if from_sensor or mark == language.decimal_mark:
            cursor.at = start
            return None
    return Quantity(whole.replace(mark, ""), decimals, grouped=True)


def _is_before_small_unit(cursor: Cursor) -> bool:
    return cursor.peek(1 if cursor.peek().isspace() else 0) in ("°", "º", "%")


def _take_fraction(cursor: Cursor) -> tuple[str, str] | None:
    if not cursor.peek().isnumeric() or not (match := cursor.take(_FRACTION)):
        return None
    a, b = re.split("[/⁄]", unicodedata.normalize("NFKC", match[0]))
    return a, b


def _may_lead(digits: str) -> bool:
    return len(digits) <= 3 and digits[0] != "0"


def _take_spaced_groups(cursor: Cursor, language: Language) -> str:
    spaces, digits = NO_BREAK_SPACE + " " * language.data["spaces_group_digits"], ""
    while len(digits) < MAX_NUMBER_DIGITS:
        end = cursor.at
        spaced = cursor.take_one_of(spaces) and cursor.peek().isdigit()
        if not (spaced and (group := cursor.take(_SPACED_GROUP))):
            cursor.at = end
            break
        digits += group[0]
    return digits
