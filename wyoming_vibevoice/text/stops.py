"""Whether a full stop, or its like, ends the sentence."""

import re

from wyoming_vibevoice.text.characters import SPACES, STOPS, is_wide
from wyoming_vibevoice.text.cursor import Cursor
from wyoming_vibevoice.text.language import Language

CLOSERS = "\"')」』"
_WIDE_STOPS = "。！？"
_MAX_MARKS = 8
_OPENERS = "\"'(¿¡-–—「『"
# Without a language's abbreviations, a stop after a number or a very short word proves little.
_DOUBTFUL = re.compile(r"(?:\d|\b\w{1,2})\Z")
_LAST_STOP = re.compile(rf"(?:(?<!\d)\.|\.\s|[{STOPS[1:]}])[{CLOSERS}\s]*\Z")
_OPEN_STOP = re.compile(
    r"""(?: \s\.                            # ".5"
          | (?<![\d:.,])\d{1,3}\.\s+        # an ordinal, or the number in a list
          | (?:[^\W\d]\.|@|://)\S*\w\.\s*   # "p.m.", or part of an address
          | \bwww\.
        )\Z""",
    re.VERBOSE,
)


def looks_finished(text: str, language: Language | None) -> bool:
    """Whether a text that has paused here has very likely ended its sentence."""
    if not _LAST_STOP.search(text) or _OPEN_STOP.search(text):
        return False
    word = text.split()[-1]
    return not (len(word) == 2 or (language and word in language.abbreviations.prefixes))


def take_stop(
    cursor: Cursor, *, after_reading: bool, in_quotes: bool, language_known: bool
) -> tuple[str, bool]:
    """The marks to say, and whether the sentence ends with them."""
    before = cursor.before
    stops, closers = cursor.take_run(STOPS, _MAX_MARKS), cursor.take_run(CLOSERS, _MAX_MARKS)
    if in_quotes and not closers and _is_spaced_closer(cursor):
        cursor.at, closers = cursor.at + 2, '"'
    marks, following = stops + closers, cursor.peek()
    if stops[-1] in _WIDE_STOPS:  # 「ただいま。」と言う goes on
        return marks, not (closers and "\u3041" <= following <= "\u309f")
    if is_wide(following) and (closers or stops[-1] == "…" or stops.endswith("..")):
        return marks, False
    if following.isalnum():
        # An agent's text after a tool call comes with no space in front: "Checking.It is on."
        joined = before[-1:].islower() and following.isupper() and cursor.peek(1).islower()
        return marks, (joined and len(marks) == 1) or (stops != "." and not following.isascii())
    if following and following > " " and not following.isspace():
        return marks, False
    doubtful = after_reading or (not language_known and bool(_DOUBTFUL.search(before)))
    if len(marks) == 1 and marks != "…" and not (doubtful and marks == "."):
        return marks, True
    ends = not _first_character_ahead(cursor).islower()
    return "" if marks == "." and not ends and language_known else marks, ends


def also_ends_sentence(cursor: Cursor, language: Language, stop_before: str) -> bool:
    """For the full stop that an abbreviation or an ordinal has taken."""
    if cursor.peek() not in SPACES or not _first_character_ahead(cursor).isupper():
        return False
    words = cursor.next_words()
    if stop_before == "capital":
        return not language.begins(words, "<weekday_name>|<month>|<time_zone>")
    is_initial = cursor.peek(2) == "."
    return not is_initial and language.begins(words, "<starter>")


def _is_spaced_closer(cursor: Cursor) -> bool:
    """As in French: « Bonjour. »"""
    return cursor.peek() in SPACES and cursor.peek(1) == '"' and not cursor.peek(2).isalnum()


def _first_character_ahead(cursor: Cursor) -> str:
    for offset in range(_MAX_MARKS):
        if (character := cursor.peek(offset)) not in (*SPACES, *_OPENERS):
            return character
    return ""
