"""A written number, in either convention: 1,234.5 and 1.234,5 and 1 234,5 and 1 1/2."""

import re
import unicodedata
from dataclasses import dataclass, replace
from decimal import Decimal

from wyoming_vibevoice.text.characters import NO_BREAK_SPACE, VULGAR_FRACTIONS
from wyoming_vibevoice.text.cursor import Cursor
from wyoming_vibevoice.text.language import Context, Language
from wyoming_vibevoice.text.numerals import MAX_NUMBER_DIGITS

_DIGITS = re.compile(r"\d+")
_GROUPED = re.compile(r"([1-9]\d{0,2}([.,'])\d{3}(?:\2\d{3})*)(?!\d)(?:(?!\2)[.,](\d+))?(?![.,]\d)")
_SPACED_GROUP = re.compile(r"\d{3}(?![\d/:])")
_DECIMALS, _LIST = re.compile(r"[.,](\d+)"), re.compile(r",\d+[,.]\d")
_FRACTION = re.compile(
    rf"\d{{1,6}}/(?:\d{{1,3}}(?:[.,]000)+|\d{{1,7}})(?![\d/]|[.,]\d)|[{VULGAR_FRACTIONS}]"
)
_EXPONENT = re.compile(r"(?:[eE]([-−+])|e|(?<=\.\d)E|(?<=\.\d\d)E)(\d{1,3})(?![\w-]|[.,]\d)")
_HYPHENATED = re.compile(rf"-(?:\d\d?/(?:[2348]|16|32|64)(?![\d/]|[.,]\d)|[{VULGAR_FRACTIONS}])")
_IN_MIXED = (*range(2, 10), 16, 32, 64)  # with others, "Room 2 7/10" is two numbers

NOUN = "{noun}"  # in a reading, the place of what is counted: "dos tazas y media"


@dataclass(frozen=True)
class Quantity:
    whole: str = ""
    decimals: str = ""
    fraction: tuple[str, str] | None = None
    grouped: bool = False  # then it is no year and no code
    is_part: bool = False  # its fraction is surely one, and no count: "2/5ths"
    exponent: str = ""

    @property
    def value(self) -> Decimal:
        """As far as plurals go: a fraction alone counts as one, unless it is "120/80"."""
        if self.fraction and not self.whole:
            a, b = map(int, self.fraction)
            return Decimal(1 if a < b else b)
        whole = self.whole[-MAX_NUMBER_DIGITS:] or "0"
        decimals = "5" if self.fraction or self.exponent else self.decimals[:6]
        return Decimal(f"{whole}.{decimals}" if decimals else whole)

    @property
    def is_integer(self) -> bool:
        return not (self.decimals or self.fraction or self.exponent)


def take_quantity(cursor: Cursor, language: Language) -> Quantity | None:
    quantity = _take_number(cursor, language)
    if not quantity or not cursor.peek().isalpha():
        return quantity
    if quantity.fraction:
        marked = cursor.take(language.pattern(r"<fraction_mark>(?![^\W_])"))
        return replace(quantity, is_part=True) if marked else quantity
    if cursor.peek() in "eE" and len(quantity.whole) <= 2 and (power := cursor.take(_EXPONENT)):
        sign = "−" if power[1] in ("-", "−") else ""
        return replace(quantity, exponent=sign + str(int(power[2])))
    return quantity


def _take_number(cursor: Cursor, language: Language) -> Quantity | None:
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
    parts = (in_list or not language.data["decimal_commas"]) and cursor.peek() == ","
    if not parts and (decimals := cursor.take(_DECIMALS)):
        return Quantity(whole, decimals[1], grouped=whole != match[0])
    end = cursor.at
    if not cursor.take_space() and cursor.peek() == "-" and cursor.look(_HYPHENATED):
        cursor.at += 1  # "1-1/2"
    fraction = _take_fraction(cursor) if len(whole) < 4 else None
    if not (fraction and int(fraction[0]) < int(fraction[1]) and int(fraction[1]) in _IN_MIXED):
        cursor.at, fraction = end, None
    return Quantity(whole, fraction=fraction, grouped=whole != match[0], is_part=bool(fraction))


def say_quantity(quantity: Quantity, language: Language, context: Context) -> tuple[str, str]:
    """The words, and the plural form that they ask of a unit."""
    plural = language.units.plural(quantity.value)
    if quantity.fraction:
        a, b = quantity.fraction
        words = _say_fraction(
            a, b, language, Context() if quantity.whole else context, quantity.is_part
        )
        if quantity.whole:
            fields = {"n": quantity.whole, "fraction": words, "noun": NOUN}
            context = replace(context, before=context.before + quantity.whole)
            words = language.say("mixed", f"{a}/{b}", context, **fields)
        return words, plural
    if quantity.exponent:
        base, _ = say_quantity(replace(quantity, exponent="", grouped=True), language, Context())
        times, ten = language.symbols.entries["×"][-1].say, language.numerals.say("10")
        return f"{base} {times} {ten} {say_power(quantity.exponent, language)}", plural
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


def say_power(exponent: str, language: Language) -> str:
    words = [
        language.numerals.say(part, "digits" if part[0] == "0" else "")
        if part.isdigit()
        else language.word("minus")
        for part in re.findall(r"\d+|−", exponent)
    ]
    return language.say("power", exponent, Context(), exponent=" ".join(words))


def _say_fraction(a: str, b: str, language: Language, context: Context, is_part: bool) -> str:
    """Unless something shows a part of a whole, "three out of five" cannot change the meaning."""
    written = f"{a}/{b}"
    if idiom := language.choose(language.tables["fraction"], written, context):
        return language.fill(idiom.say, a=a, b=b)
    if not is_part and int(a) < int(b):
        is_part = bool(language.choose(language.tables["is_part"], written, context))
    return language.say("part" if is_part else "out_of", written, context, a=a, b=b)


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
    return a, re.sub("[.,]", "", b)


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
