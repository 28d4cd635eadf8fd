"""What a mark before or between numbers means: a sign, a range, a subtraction or a score."""

import re

from wyoming_vibevoice.text.characters import is_wide
from wyoming_vibevoice.text.cursor import Cursor
from wyoming_vibevoice.text.language import Context, Language
from wyoming_vibevoice.text.rules import Reading, context_after, look_ahead

_NUMBER_AHEAD = re.compile(r"[-−–+]?[A-Z]{0,2}[$€£¥₠-₿฿√]?[-−]?\.?[\d¼-¾⅐-⅞]|[$€£]\s")
_RANGE_END = re.compile(r"[-–~]\d+(?:[.,]\d+)*(?![\d:/=]|[-.,]\d)")
_PAIR = re.compile(r"(\d{1,3})[-–:~](\d{1,3})(?![\d=°%]|[-–.,:/]\d)")
_OPERAND = re.compile(r"[\d.,]+")
_OFFSET = re.compile(r"(?i:UTC|GMT)\Z")


def follows(cursor: Cursor) -> bool:
    """Whether the number before the cursor starts a range."""
    return cursor.peek() in ("-", "–", "~") and bool(cursor.look(_RANGE_END))


def pair(cursor: Cursor, language: Language) -> Reading | None:
    """Two numbers that are no time and no range, such as "16:9" or "3-1"."""
    before = cursor.before
    if not (match := cursor.take(_PAIR)):
        return None
    choice = language.choose(language.tables["pair"], match[0], context_after(cursor, before))
    return Reading(language.fill(choice.say, a=match[1], b=match[2])) if choice else None


def dash(cursor: Cursor, language: Language, after_number: bool) -> Reading | None:
    """A sign, a range or a subtraction. Any other dash is left as punctuation."""
    before, previous = cursor.before, cursor.previous
    if not (mark := cursor.take_one_of("-–−~")):
        return None
    if mark == "−":
        return Reading(language.word("minus"))
    if language.choose(language.tables["span"], mark, Context(before, "", look_ahead(cursor))):
        return Reading(language.say("range", mark, Context(before), to=language.word("to")))
    end = cursor.at
    spaced_after = cursor.take_space()
    if not cursor.look(_NUMBER_AHEAD):
        return None
    following = _mark_behind_number(cursor)
    cursor.at = end

    if after_number and (spaced_after or not previous.isspace()):
        if mark != "~" and following == "=":
            return Reading(language.word("minus"))
        if language.choose(language.tables["no_range"], following, Context(before)):
            return None
        return Reading(language.say("range", mark, Context(before), to=language.word("to")))
    in_word = previous.isalnum() and not is_wide(previous) and not _OFFSET.search(before)
    if spaced_after:  # "it is - 5 °C", unlike "Kitchen - 5 °C"
        is_sign = following == "°" and language.ends(before, "<value_cue>")
    else:  # "outside-5 °C", unlike "COVID-19"
        is_sign = not in_word or (following == "°" and not language.ends(before, "<prefix>"))
    if not is_sign or mark == "~":
        return None
    context = Context(before, ahead=look_ahead(cursor))
    return Reading(language.say("sign", mark, context, minus=language.word("minus")))


def _mark_behind_number(cursor: Cursor) -> str:
    cursor.take_one_of("-−")
    if not cursor.take(_OPERAND):
        return ""
    cursor.take_space()
    return cursor.peek()
