"""Measures with a notation of their own: 5'11" and PT1H30M."""

import re

from wyoming_vibevoice.text.cursor import Cursor
from wyoming_vibevoice.text.language import Language
from wyoming_vibevoice.text.rules import Reading
from wyoming_vibevoice.text.rules.measures import Measure, say_duration, say_measure
from wyoming_vibevoice.text.rules.quantity import Quantity

_FEET = re.compile(r"(\d\d?)['′]")
_INCHES = re.compile(r"""(1[01]|\d)(?:\.(\d+))?(?:(["″]|'')|(?![\w'/:%°]|[.,]\d))""")
_ISO_DURATION = re.compile(
    r"P(?=\w*[DT])(?:(\d+)Y)?(?:(\d+)M)?(?:(\d+)W)?(?:(\d+)D)?"
    r"(?:T(?=\d)(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?)?(?!\w)"
)
_ISO_UNITS = ("year", "month", "week", "day", "hour", "minute", "second")


def feet_and_inches(cursor: Cursor, language: Language) -> Reading | None:
    before = cursor.before
    if before.rstrip().endswith("°") or not (feet := cursor.take(_FEET)):  # 48°8'10" is an angle
        return None
    spaced = cursor.take_space()
    if not (inches := cursor.take(_INCHES)) or (spaced and not inches[3]):
        return None
    parts = (
        Measure(Quantity(feet[1]), "foot"),
        Measure(Quantity(inches[1], inches[2] or ""), "inch"),
    )
    return Reading(" ".join(say_measure(part, language, before) for part in parts), numeric=True)


def iso_duration(cursor: Cursor, language: Language) -> Reading | None:
    before = cursor.before
    if cursor.peek() != "P" or cursor.previous.isdigit():
        return None
    if not (match := cursor.take(_ISO_DURATION)):
        return None
    parts = [
        Measure(Quantity(whole.lstrip("0") or "0", decimals), unit)
        for number, unit in zip(match.groups(), _ISO_UNITS, strict=True)
        if number and number.strip("0.")
        for whole, _, decimals in [number.partition(".")]
    ]
    return Reading(say_duration(parts, language, before), numeric=True)
