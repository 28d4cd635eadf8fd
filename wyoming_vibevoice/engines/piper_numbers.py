"""Numbers in a language without text rules, where Piper's phonemiser would get them wrong.

espeak-ng reads whole numbers in nearly every language. But it drops many a decimal separator, and
says "per cent" or the C of °C in English. The words here are CLDR's.
"""

import re
from decimal import Decimal
from functools import cache

from babel import Locale, localedata
from babel.numbers import get_group_symbol
from babel.units import format_unit
from unicode_rbnf import RbnfEngine

from wyoming_vibevoice.files.voices import base_language

_CODES = {"cmn": "zh"}  # espeak-ng's, where CLDR has another
_MISCOUNTED = ("lb", "ne")  # espeak-ng counts in English for Nepali, and drops Luxembourgish tens
_POINTS = {"kk": "бүтін"}  # where neither espeak-ng nor CLDR has a plain word for it
_UNITS = {
    "%": "concentr-percent",
    "°C": "temperature-celsius",
    "°F": "temperature-fahrenheit",
    "km/h": "speed-kilometer-per-hour",
    "kWh": "energy-kilowatt-hour",
    "W": "power-watt",
}
_AMOUNT = re.compile(
    r"(?P<minus>(?<![^\s(])[-−])?(?P<digits>\d+(?:[.,]\d+)*)"
    rf"(?:\s?(?P<unit>{'|'.join(_UNITS)})(?!\w))?"
)
_MAX_DIGITS = 12


def spell_numbers(text: str, espeak_voice: str, *, reads_digits: bool) -> str:
    code = _CODES.get(espeak_voice) or base_language(espeak_voice)
    if not localedata.exists(code):
        return text
    spell_all = not reads_digits or code in _MISCOUNTED
    return _AMOUNT.sub(lambda found: _amount(found, Locale(code), spell_all), text)


def _amount(found: re.Match[str], locale: Locale, spell_all: bool) -> str:
    digits, group = found["digits"], get_group_symbol(locale)
    if re.fullmatch(rf"[1-9]\d?\d?({re.escape(group)}\d{{3}})+([.,]\d+)?", digits):
        digits = digits.replace(group, "")
    parts, words = re.split("[.,]", digits), _Words.of(locale.language)
    say = words.number if spell_all else str
    if len(parts) > 2 or len(digits) > _MAX_DIGITS:  # a date, a version or a code
        return " ".join(map(say, parts)) if spell_all else found[0]
    said = say(parts[0])
    if len(parts) == 2:
        said = " ".join([said, words.point, *map(say, parts[1])]) if words.point else digits
    if found["minus"]:
        said = f"{words.minus} {said}" if words.minus else f"-{said}"
    if not (unit := found["unit"]):
        return said
    # The whole phrase is CLDR's, for its plural and its word order. "@" keeps its number simple.
    phrase = format_unit(Decimal(".".join(parts)), _UNITS[unit], "long", "@", locale)
    return re.sub(r"\d+(?:[.,٫]\d+)?", lambda _: said, phrase, count=1)


class _Words:
    """The library drops or rounds many decimals, so it is asked only for their separator."""

    def __init__(self, code: str) -> None:
        known = code in RbnfEngine.get_supported_languages()
        self._engine = RbnfEngine.for_language(code) if known else None
        seven, five = (re.escape(self.number(digit)) for digit in "75")
        point = re.fullmatch(f"{seven}(.+){five}", self._say(Decimal("7.5")))
        minus = re.fullmatch(f"(.+){seven}", self._say(Decimal(-7)))
        self.point = point[1].strip(" \u200b") if point else _POINTS.get(code, "")
        self.minus = minus[1].strip(" \u200b") if minus else ""

    @staticmethod
    @cache
    def of(code: str) -> "_Words":
        return _Words(code)

    def number(self, digits: str) -> str:
        numbers = digits if len(digits) > _MAX_DIGITS else [digits]
        return " ".join(self._say(Decimal(number)) or number for number in numbers)

    def _say(self, value: Decimal) -> str:
        return self._engine.format_number(value).text if self._engine else ""
