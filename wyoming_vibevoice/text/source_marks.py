"""Marks that point to a source, such as `[1][3]` and `【3:1†source】`."""

import re

from wyoming_vibevoice.text.characters import STOPS, is_wide
from wyoming_vibevoice.text.cursor import Cursor
from wyoming_vibevoice.text.language import Language
from wyoming_vibevoice.text.unspoken import DATA
from wyoming_vibevoice.text.word_sets import begins_with, ends_with

_BRACKETS, _RAISED = frozenset("[【"), "¹²³⁴⁵⁶⁷⁸⁹"
OPENERS = _BRACKETS | frozenset(_RAISED)

_LABELS = "source|cite|citation|doc|ref|web|oaicite|quelle|fuente|fonte|bron|źródło|来源|出典"
_NAMED = re.compile(
    rf"[\[【](?:[^\[\]【】\n†]*†[^\[\]【】\n]*|citation needed"
    rf"|(?:{_LABELS})s?[ :_]{{0,2}}\d+(?:[,:–-] ?\d+)*)[]】]",
    re.IGNORECASE,
)
_NAMED_END = re.compile(r"[]】\n]|(?<=[\[【])[^\dscdrwoqfbź来出†]", re.IGNORECASE)
_NUMBERS = r"[1-9]\d?(?: ?[,，–-] ?[1-9]\d?){0,9}"
_MARK = re.compile(rf"(?:,? ?)(?:\[\[{_NUMBERS}\]\]|[\[【]\^?{_NUMBERS}[]】])")
_MARK_END = re.compile(r"[^\[【\d ,，–^-]")
_SECOND_BRACKET_END = re.compile(r"\].|[^\[\d ,，–\]-]", re.DOTALL)
_TARGET, _TARGET_END = re.compile(r"\(\S*?\)"), re.compile(r"[\s)]")
_ADDRESS = re.compile(r"https?://\S+")
_DECORATION = re.compile(r"</?sup>|[*]")
_VARIABLE = re.compile(r"(?:\b(?:[a-z]|arr|array|list|items|args|argv|data)|[_.]\w+)(?:\[\w+\])*\Z")
_COUNTERS, _PARTICLES = frozenset(DATA["counters"]), frozenset(DATA["particles"])
_ENDING = re.compile(r"[ぁ-ゟ]")  # of a Japanese verb, which a label does not have
_CLAUSE_END = re.compile(rf"[^\W\d_]{{3}}[{STOPS},]\Z|[。！？]\Z")
_MAX_MARKS = 20
_MAX_TARGET_CHARS = 2000


class SourceMarks:
    def __init__(self, language: Language | None) -> None:
        self._language = language
        self._cites = False  # this text has had a mark

    def take(self, cursor: Cursor) -> bool:
        """At one of the `OPENERS`. A number in brackets that its sentence needs is left."""
        start, before = cursor.at, _DECORATION.sub("", cursor.before)
        if cursor.peek() in _RAISED:  # a footnote's number, and no power
            return bool(_CLAUSE_END.search(before) and cursor.take_run(f"⁰{_RAISED}", _MAX_MARKS))
        if self._cites and before.endswith("\n") and _take_listed_address(cursor):
            return True
        if not (cursor.take(_NAMED, _NAMED_END) and cursor.peek() != "("):
            cursor.at = start
            count = _take_numbers(cursor)
            if not (count and self._stand_apart(before, cursor, count)):
                cursor.at = start
                return False
        self._cites = True
        return True

    def _stand_apart(self, before: str, cursor: Cursor, count: int) -> bool:
        words = before.rstrip(" ")
        if not words or words[-1] in "\n:：=(|-" or (words == before and _VARIABLE.search(before)):
            return False
        if ends_with(words, "needs_number", self._language):
            return False
        following = cursor.peek().strip(" ") or cursor.peek(1)
        if following in ("%", "°") or (count == 1 and cursor.peek() in _COUNTERS):
            return False
        if ends_with(words, "cited", self._language):  # "Studies [1] show"
            return not ends_with(words, "label", self._language)
        if count == 1 and cursor.peek() in _PARTICLES:
            return False
        if words[-1] in STOPS or count > 1 or not following.isalnum() or self._cites:
            return True
        if words == before:
            return not is_wide(cursor.peek()) or bool(_ENDING.match(words[-1]))
        return begins_with(cursor.next_words(), "joins_clauses", self._language)


def _take_listed_address(cursor: Cursor) -> bool:
    """A line of the list under an answer: "[1] https://…"."""
    start = cursor.at
    if (
        _take_numbers(cursor)
        and cursor.skip(" ")
        and cursor.take(_ADDRESS, limit=_MAX_TARGET_CHARS)
    ):
        return True
    cursor.at = start
    return False


def _take_numbers(cursor: Cursor) -> int:
    """With the targets of those that are links."""
    count = 0
    while count < _MAX_MARKS:
        lead = len(cursor.peek()) if cursor.peek() in (",", " ") else 0
        lead += lead and cursor.peek(lead) == " "
        if cursor.peek(lead) not in _BRACKETS:
            break
        stop = _SECOND_BRACKET_END if cursor.peek(lead + 1) == "[" else _MARK_END
        if not cursor.take(_MARK, stop, 64):
            break
        count += 1
        if cursor.peek() == "(":
            cursor.take(_TARGET, _TARGET_END, _MAX_TARGET_CHARS)
    return count
