"""Dates and timestamps in digits, and the short names of weekdays."""

import re
from typing import NamedTuple

from wyoming_vibevoice.text.characters import is_wide
from wyoming_vibevoice.text.cursor import Cursor
from wyoming_vibevoice.text.language import Context, Language
from wyoming_vibevoice.text.rules import Reading, context_after, look_ahead
from wyoming_vibevoice.text.rules.clock import NUMBER_END, take_stamp
from wyoming_vibevoice.text.rules.measures import take_symbol

_DIVIDED = re.compile(r"\d+[-/.]")
_YEAR_FIRST = re.compile(rf"([12]\d{{3}})([-/]|\.(?=\d\d\.\d\d))(\d\d?)\2(\d\d?){NUMBER_END}")
_SPACED = re.compile(r"([12]\d{3})\. (\d\d?)\. (\d\d?)(?:\.|(?!\d))")
_SPACED_END = re.compile(r"[^\d. ]")
_YEAR_LAST = re.compile(rf"(\d\d?)([-/.])(\d\d?)\2([12]\d{{3}}|\d\d){NUMBER_END}")
_DOTTED = re.compile(rf"(19\d\d|20[01]\d|20\d\d(?=\.\d\.\d\d))\.(\d\d?)\.(\d\d?){NUMBER_END}")
_NAMED = re.compile(rf"(\d\d?)([-/])([^\W\d_]{{3,9}})\2([12]\d{{3}}|\d\d){NUMBER_END}")
_NAMED_FIRST = re.compile(rf"([^\W\d_]{{3,9}})([-/])(\d\d?)\2([12]\d{{3}}){NUMBER_END}")
_DAYS = re.compile(r"([0-3]?\d)\.?/(?=(?:[0-3]?\d\.?/)*[0-3]?\d(?![\d/]|[.,]\d))")
_MORE_DAYS = re.compile(r"[\d./]+")
_NO_YEAR = re.compile(rf"(\d\d?)([-/.])(\d\d?){NUMBER_END}(\.?)")
_ANY_DATE = re.compile(r"\d\d?(?:\.\d\d?\.|/\d\d|[-/]\d\d?[-/]\d)|\d{4}-\d\d-")
_DAY = re.compile(r"\d\d?[^\W\d]{0,2}\.?(?!\w)")


class _Date(NamedTuple):
    day: str
    month: str
    year: str = ""


def date(cursor: Cursor, language: Language) -> Reading | None:
    before = cursor.before
    if not cursor.look(_DIVIDED) or language.ends(before, "<version_cue>"):
        return None
    found = (
        _take_year_first(cursor, language)
        or _take_year_last(cursor, language)
        or _take_named_month(cursor, language)
        or _take_without_year(cursor, language, before)
    )
    return _say_date(cursor, language, found, before)


def month_first_date(cursor: Cursor, language: Language) -> Reading | None:
    """Such as "Jan-15-2026"."""
    before = cursor.before
    match = cursor.take(_NAMED_FIRST)
    if not match or not (month := language.month_numbers.get(match[1].lower())):
        return None
    return _say_date(cursor, language, _Date(match[3], str(month), match[4]), before)


def _say_date(
    cursor: Cursor, language: Language, found: _Date | None, before: str
) -> Reading | None:
    if not (found and 1 <= int(found.month) <= 12 and 1 <= int(found.day) <= 31):
        return None
    day, month, year = found
    fields = {"day": day, "month": language.months[int(month)], "m": month}
    words = language.say("date", str(int(day)), Context(before), **fields)
    if not year:
        return Reading(words, True, "starter" if cursor.previous == "." else None)
    if len(year) == 2 and year[0] == "0":  # "five" would not be heard as a year
        year = f"20{year}"
    words = language.say("date_in_year", year, Context(before), date=words, year=year)
    if time := take_stamp(cursor, language):
        words = language.say("timestamp", time[0], Context(), date=words, time=time[1])
    return Reading(words, numeric=True)


def first_of_days(cursor: Cursor, language: Language) -> Reading | None:
    """In "24/25 December" the slash is an "and"."""
    before = cursor.before
    if not (match := cursor.take(_DAYS)):
        return None
    with cursor.looking_ahead():
        last = cursor.take(_MORE_DAYS)
        context = context_after(cursor, before)
    if not last or not 0 < int(last[0].split("/")[0].partition(".")[0]) - int(match[1]) < 8:
        return None
    choice = language.choose(language.tables["days"], str(int(match[1])), context)
    return Reading(language.fill(choice.say, n=match[1]) + " ") if choice else None


def weekday(cursor: Cursor, language: Language) -> Reading | None:
    """Only in a range or before a date, since "Sun", "zo" and "ter" are words too."""
    before = cursor.before
    if not (first := cursor.take_entry(language.weekdays)):
        return None
    if language.ends(before, "<before_no_weekday>"):
        return None
    end, link = cursor.at, None
    cursor.take_space()
    wide = is_wide(first[0])  # "木から火" is a fire from a tree
    dashed = cursor.take_one_of("-–~")
    if dashed or (not wide and (link := cursor.take_entry(language.range_words))):
        cursor.take_space()
        if (last := cursor.take_entry(language.weekdays)) and last[1] != first[1]:
            to = link[1] if link else language.word("to")
            words = language.say("weekdays", "", Context(before), a=first[1], to=to, b=last[1])
            return Reading(words, stop_before="starter" if cursor.previous == "." else None)
        return None
    if wide:
        return None
    cursor.at = end
    cursor.take_one_of(",")
    is_dated = cursor.take_space() and _date_follows(cursor, language)
    cursor.at = end
    return Reading(first[1]) if is_dated else None


def _date_follows(cursor: Cursor, language: Language) -> bool:
    if cursor.look(_ANY_DATE):
        return True
    if cursor.take(_DAY):
        return language.begins(cursor.next_words(), r"(?:\w\w )?<month>")  # "5 de enero"
    return language.month_first and language.begins(cursor.next_words(), "(?-i:(?=[A-Z]))<month>")


def _take_year_first(cursor: Cursor, language: Language) -> _Date | None:
    if match := cursor.take(_YEAR_FIRST):
        return _Date(match[4], match[3], match[1])
    if language.date_order[0] != "y":
        return None
    match = cursor.take(_DOTTED) or cursor.take(_SPACED, _SPACED_END, 14)
    return _Date(match[3], match[2], match[1]) if match else None


def _take_named_month(cursor: Cursor, language: Language) -> _Date | None:
    """Such as "15-Jan-2026"."""
    match = cursor.look(_NAMED)
    if not match or not (month := language.month_numbers.get(match[3].lower())):
        return None
    cursor.at = match.end()
    return _Date(match[1], str(month), match[4])


def _take_year_last(cursor: Cursor, language: Language) -> _Date | None:
    if not (match := cursor.look(_YEAR_LAST)):
        return None
    first, mark, second, year = match.groups()
    if len(year) == 2 and mark != "/" and (len(match[0]) < 8 or language.month_first):
        return None  # "1.4.12" is a version
    cursor.at = match.end()
    return _in_order(language, first, second, year)


def _take_without_year(cursor: Cursor, language: Language, before: str) -> _Date | None:
    """It looks like a fraction or a decimal, so the language says where it is a date."""
    if not (match := cursor.take(_NO_YEAR)):
        return None
    if not language.choose(language.tables["short_date"], match[0], context_after(cursor, before)):
        return None
    first, mark, second, stop = match.groups()
    with cursor.looking_ahead():
        if not stop and mark != "/" and _is_measured(cursor, language):
            return None
    if mark != "." and stop:  # that one is the sentence's
        cursor.at -= 1
    if mark != "/" and not language.month_first:  # "10.30" is no day in October
        return _Date(first, second)
    return _in_order(language, first, second)


def _is_measured(cursor: Cursor, language: Language) -> bool:
    """As in "am 12.10 Uhr" and "op 10-12 graden"."""
    if len(following := cursor.next_words()) in (3, 4):  # it may go on: "por ciento"
        following = look_ahead(cursor)().lstrip()
    if language.begins(following, "<unit_word>"):
        return True
    if take_symbol(cursor, language, language.units.symbols):
        return True
    return cursor.take_space() and bool(cursor.take_entry(language.clock_words))


def _in_order(language: Language, first: str, second: str, year: str = "") -> _Date:
    month_first = int(second) > 12 or (language.month_first and int(first) <= 12)
    return _Date(second, first, year) if month_first else _Date(first, second, year)
