"""Times of day, and durations written like a clock."""

import re
from typing import NamedTuple

from wyoming_vibevoice.text.cursor import Cursor, Lexicon
from wyoming_vibevoice.text.language import Context, Language
from wyoming_vibevoice.text.rules import Reading
from wyoming_vibevoice.text.rules.measures import Measure, say_duration, say_measure, take_symbol
from wyoming_vibevoice.text.rules.quantity import Quantity
from wyoming_vibevoice.text.word_sets import ends_with

NUMBER_END = r"(?!\d|[.,:/]\d)"
_CLOCK = re.compile(r"(\d{1,3})(?:([:.hHuU])([0-5]\d)(?::([0-5]\d))?)?(?![°%])" + NUMBER_END)
_STAMP = re.compile(
    r"T?([01]\d|2[0-3]):([0-5]\d)(?::([0-5]\d)(?:[.,]\d{1,9})?)?"
    r"(Z|([-+−])(\d\d):?(\d\d))?(?![\d:])"
)
_EARLY_HOURS = 5  # "02:10:45" is more often a timer than a time


class _Clock(NamedTuple):
    hour: str
    mark: str
    minute: str
    second: str

    @property
    def is_valid(self) -> bool:
        return len(self.hour) <= 2 and int(self.hour) <= 24


def time(cursor: Cursor, language: Language) -> Reading | None:
    before = cursor.before
    if not (match := cursor.take(_CLOCK)):
        return None
    clock = _Clock(*match.groups(default=""))
    if clock.mark == ":" and _is_duration(cursor, language, clock, before):
        return Reading(_take_duration(cursor, language, clock, before), numeric=True)
    if clock.mark in ("h", "H") and _is_hours_and_minutes(cursor, language, clock, before):
        return Reading(_say_elapsed(language, clock, "hour", before), numeric=True)
    if not (clock.is_valid and _is_time(cursor, language, clock, before)):
        return None
    written, word = _take_word(cursor, language.clock_words)
    opener = language.say("range_start", clock.hour, Context(before)) if _runs_on(cursor) else ""
    words = opener + _say_time(language, clock, Context(before + opener, word))
    return Reading(words, True, "capital" if written.endswith(".") else None)


def take_stamp(cursor: Cursor, language: Language) -> tuple[str, str] | None:
    """The time that follows a date, as "H:MM" and in words."""
    start = cursor.at
    cursor.take_space()
    if cursor.peek() not in tuple("T012") or not (match := cursor.take(_STAMP)):
        cursor.at = start
        return None
    hour, minute, second, zone, sign, zone_hours, zone_minutes = match.groups(default="")
    _, word = _take_word(cursor, language.clock_words)
    clock = _Clock(hour, ":", minute, second)
    words = [_say_time(language, clock, Context(language.word("at"), word))]
    if zone:
        words.append("U T C")
    if (zone_hours + zone_minutes).strip("0"):
        words += [language.word("plus" if sign == "+" else "minus")]
        words += [language.numerals.say(zone_hours)]
    if zone_minutes.strip("0"):
        words.append(language.numerals.say(zone_minutes))
    return f"{int(hour)}:{minute}", " ".join(words)


def _runs_on(cursor: Cursor) -> bool:
    """Whether the time before the cursor starts a range."""
    with cursor.looking_ahead():
        cursor.take_space()
        if not cursor.take_one_of("-–"):
            return False
        cursor.take_space()
        end = cursor.look(_CLOCK)
    return bool(end and end[2])


def _is_duration(cursor: Cursor, language: Language, clock: _Clock, before: str) -> bool:
    if not clock.is_valid:
        return True
    clock_word = _peek_word(cursor, language.clock_words)
    unit = _peek_word(cursor, language.units.clock_units)
    if clock_word:  # "h" is a unit too
        return bool(unit) and language.ends(before, "<duration_cue>")
    if language.ends(before, "<duration_cue>") or (unit and len(clock.hour) == 1):
        return True
    looks_elapsed = (
        unit
        or (clock.second and int(clock.hour) < _EARLY_HOURS)
        or language.begins(cursor.next_words(), "<remaining>")
    )
    return bool(looks_elapsed) and not language.ends(before, "<time_cue>")


def _is_hours_and_minutes(cursor: Cursor, language: Language, clock: _Clock, before: str) -> bool:
    """Whether "1h30" is a duration. One that goes on, as "1h30m" does, is read by its units."""
    if cursor.peek().isalpha() or language.begins(cursor.next_words(), "m|min\\w*"):
        return False
    if not clock.is_valid or language.ends(before, "<hours_cue>"):
        return True
    return "h" not in language.data["hour_marks"] and not language.ends(before, "<hour_time_cue>")


def _is_time(cursor: Cursor, language: Language, clock: _Clock, before: str) -> bool:
    if clock.mark == ":":
        return True
    if clock.mark == ".":
        padded = len(clock.hour) == 2 and clock.hour[0] == "0"  # as no decimal is
        has_word = padded and _peek_word(cursor, language.clock_words)
        if int(clock.hour) >= _EARLY_HOURS and ends_with(before, "clock_word_cue", language):
            has_word = _peek_word(cursor, language.clock_words)  # "um 14.05 h"
        return bool(has_word) or _is_dotted_time(cursor, language, before)
    if clock.mark:  # "7h30", but "7h30m" is a duration
        is_hour_mark = clock.mark.lower() in ("h", *language.data["hour_marks"])
        return is_hour_mark and not language.begins(cursor.next_words(), r"m|min\w*")
    written = _peek_word(cursor, language.clock_words)
    return bool(written and language.clock_words.entries[written])  # "7 pm"


def _is_dotted_time(cursor: Cursor, language: Language, before: str) -> bool:
    """As in "7.30 Uhr", "7.30 bis 9.15 Uhr" and "alle 7.30", but not "1.50 h" or "um 1.25 kWh"."""
    start, cue = cursor.at, "<dotted_time_cue>"
    with cursor.looking_ahead():
        cursor.take_space()
        if cursor.take_one_of("-–") or cursor.take_entry(language.range_words):
            cursor.take_space()
            if (end := cursor.take(_CLOCK)) and end[2]:
                cue, start = cue + "|<dotted_range_cue>", cursor.at
            elif end:
                start = cursor.at
        cursor.at = start
        if clock_word := _peek_word(cursor, language.clock_words):
            return language.begins(clock_word, "<sure_clock_word>") or language.ends(before, cue)
        return (
            language.ends(before, cue)
            and not language.begins(cursor.next_words(), "<unit_word>")
            and not take_symbol(cursor, language, language.units.symbols)
        )


def _take_word(cursor: Cursor, words: Lexicon[str]) -> tuple[str, str]:
    """As it is written and what it stands for, or two empty texts."""
    start = cursor.at
    cursor.take_space()
    if found := cursor.take_entry(words):
        return found
    cursor.at = start
    return "", ""


def _peek_word(cursor: Cursor, words: Lexicon[str]) -> str:
    with cursor.looking_ahead():
        return _take_word(cursor, words)[0]


def _say_time(language: Language, clock: _Clock, context: Context) -> str:
    """`context.after` is the clock word, such as "P M"."""
    hour, minute = clock.hour, clock.minute or "00"
    written = f"{int(hour)}:{minute}"
    words = [language.say("time", written, context, hour=hour, minute=minute)]
    if second := clock.second.lstrip("0"):
        seconds = say_measure(Measure(Quantity(second), "second"), language)
        link = language.say("before_seconds", written, context, link=language.word("duration_and"))
        words += [link, seconds]
    return " ".join([*words, context.after]).strip()


def _take_duration(cursor: Cursor, language: Language, clock: _Clock, before: str) -> str:
    """Two fields are minutes and seconds, unless a unit says otherwise: "1:30 hours"."""
    _, unit = _take_word(cursor, language.units.clock_units)
    return _say_elapsed(language, clock, unit, before)


def _say_elapsed(language: Language, clock: _Clock, first_unit: str, before: str) -> str:
    fields = filter(None, (clock.hour, clock.minute, clock.second))
    units = ("hour", "minute", "second")[0 if clock.second or first_unit == "hour" else 1 :]
    parts = [
        Measure(Quantity(str(int(digits))), unit)
        for digits, unit in zip(fields, units, strict=False)
        if int(digits)
    ]
    return say_duration(parts, language, before)
