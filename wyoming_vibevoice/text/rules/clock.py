"""Times, dates, timestamps, and durations written like a clock."""

import re

from wyoming_vibevoice.text.cursor import Cursor
from wyoming_vibevoice.text.language import Context, Language
from wyoming_vibevoice.text.rules import Reading, context_after
from wyoming_vibevoice.text.rules.amounts import say_duration, say_part
from wyoming_vibevoice.text.rules.quantity import Quantity

_END = r"(?![\d]|[.,:/]\d)"
_YEAR_FIRST = re.compile(rf"([12]\d{{3}})([-/]|\.(?=\d\d\.\d\d))(\d\d?)\2(\d\d?){_END}")
_SPACED = re.compile(r"([12]\d{3})\. (\d\d?)\. (\d\d?)(?:\.|(?!\d))")
_SPACED_END = re.compile(r"[^\d. ]")
_YEAR_LAST = re.compile(rf"(\d\d?)([-/.])(\d\d?)\2([12]\d{{3}}|\d\d){_END}")
_NO_YEAR = re.compile(rf"(\d\d?)([/.])(\d\d?){_END}(\.?)")
_STAMP = re.compile(
    r"T?([01]\d|2[0-3]):([0-5]\d)(?::([0-5]\d)(?:[.,]\d{1,9})?)?(Z|([-+−])(\d\d):?(\d\d))?(?![\d:])"
)
_CLOCK = re.compile(r"(\d{1,3})(?:([:.hu])([0-5]\d)(?::([0-5]\d))?)?" + _END)


def date(cursor: Cursor, language: Language) -> Reading | None:
    before, year, stop = cursor.before, "", ""
    if language.ends(before, "<version_cue>"):
        return None
    if match := cursor.take(_YEAR_FIRST):
        year, _, month, day = match.groups()
    elif language.date_order[0] == "y" and (match := cursor.take(_SPACED, _SPACED_END, 14)):
        year, month, day = match.groups()
    elif match := cursor.take(_YEAR_LAST):
        day, mark, month, year = match.groups()
        if len(year) == 2 and mark != "/" and (len(match[0]) < 8 or language.month_first):
            return None
    elif match := cursor.take(_NO_YEAR):
        day, mark, month, stop = match.groups()
        written = f"{day}{mark}{month}{stop}"
        if not language.choose(
            language.tables["short_date"], written, context_after(cursor, before)
        ):
            return None
        if mark == "/" and stop:
            cursor.at, stop = cursor.at - 1, ""
    else:
        return None
    if match.re in (_YEAR_LAST, _NO_YEAR) and (
        int(month) > 12 or (language.month_first and int(day) <= 12)
    ):
        day, month = month, day
    if not (1 <= int(month) <= 12 and 1 <= int(day) <= 31):
        return None
    fields = {"day": day, "month": language.months[int(month)], "m": month}
    words = language.say("date", str(int(day)), Context(before), **fields)
    if year:
        words = language.say("date_in_year", year, Context(before), date=words, year=year)
    if year and (time := _take_stamp(cursor, language)):
        words = language.say("timestamp", time[0], Context(), date=words, time=time[1])
    return Reading(words, numeric=True, stop_before="starter" if stop else None)


def time(cursor: Cursor, language: Language) -> Reading | None:
    before = cursor.before
    if not (match := cursor.take(_CLOCK)):
        return None
    hour, mark, minute, second = match.groups(default="")
    written, word = _take_clock_word(cursor, language)
    valid = int(hour) <= 24 and len(hour) <= 2
    if mark == ":":
        counts_down = language.ends(before, "<duration_cue>") or (
            language.begins(cursor.next_words(), "<remaining>")
            and not language.ends(before, "<time_cue>")
        )
        looks_elapsed = second and int(hour) < 5 and not language.ends(before, "<time_cue>")
        if not valid or (not written and (counts_down or looks_elapsed)):
            return Reading(_duration(language, before, hour, minute, second), numeric=True)
    elif not valid or not _is_other_clock(cursor, language, before, mark, (written, word)):
        return None
    words = f"{_say_time(language, Context(before, word), hour, minute or '00', second)} {word}"
    return Reading(words.strip(), True, "capital" if written.endswith(".") else None)


def _is_other_clock(
    cursor: Cursor, language: Language, before: str, mark: str, clock_word: tuple[str, str]
) -> bool:
    """ "7 pm", "7.30 Uhr", "alle 7.30" and "7h30"."""
    written, word = clock_word
    if not mark:
        return bool(word)
    if mark == ".":
        return len(written) > 1 or language.ends(before, "<dotted_time_cue>")
    return mark in language.data["hour_marks"] and not language.begins(cursor.next_words(), "m|min")


def _take_clock_word(cursor: Cursor, language: Language) -> tuple[str, str]:
    start = cursor.at
    cursor.take_space()
    if found := cursor.take_entry(language.clock_words):
        return found
    cursor.at = start
    return "", ""


def _say_time(language: Language, context: Context, hour: str, minute: str, second: str) -> str:
    words = language.say("time", f"{int(hour)}:{minute}", context, hour=hour, minute=minute)
    if second.strip("0"):
        seconds = say_part((Quantity(second.lstrip("0")), "second"), language)
        return f"{words} {language.word('duration_and')} {seconds}"
    return words


def _duration(language: Language, before: str, first: str, middle: str, last: str) -> str:
    units = ("hour", "minute", "second") if last else ("minute", "second")
    given = zip(filter(None, (first, middle, last)), units, strict=True)
    parts = [(Quantity(str(int(digits))), unit) for digits, unit in given if int(digits)]
    return say_duration(parts or [(Quantity("0"), "second")], language, before)


def _take_stamp(cursor: Cursor, language: Language) -> tuple[str, str] | None:
    """The time that follows a date, as "H:MM" and in words."""
    start = cursor.at
    cursor.take_space()
    if cursor.peek() not in tuple("T012") or not (match := cursor.take(_STAMP)):
        cursor.at = start
        return None
    hour, minute, second, zone, sign, zone_hours, zone_minutes = match.groups(default="")
    _, word = _take_clock_word(cursor, language)
    words = [_say_time(language, Context(language.word("at"), word), hour, minute, second), word]
    words += ["U T C"] if zone else []
    if (zone_hours + zone_minutes).strip("0"):
        words.append(language.word("plus" if sign == "+" else "minus"))
        words += [
            language.numerals.say(part)
            for part in (zone_hours, zone_minutes.strip("0") and zone_minutes)
            if part
        ]
    return f"{int(hour)}:{minute}", " ".join(filter(None, words))
