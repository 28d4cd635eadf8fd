"""Joins the lines of hard-wrapped text. Those of a list, a heading or verse stay apart."""

import re
from itertools import pairwise

from wyoming_vibevoice.text import Span
from wyoming_vibevoice.text.characters import SOFT_BREAK, STOPS, is_unspaced, is_wide
from wyoming_vibevoice.text.cursor import Cursor, UnsettledError
from wyoming_vibevoice.text.language import Language
from wyoming_vibevoice.text.stops import CLOSERS
from wyoming_vibevoice.text.word_sets import begins_with, ends_with, has_set

# Lengths of a line. Up to the first it may be an item; from the second on it is no verse.
_SHORT_CHARS, _FULL_CHARS = 30, 60
_PROSE_CHARS = 40  # from here on, even lines without marks at their ends are no verse either
_MAX_CHARS = 120  # a longer line has not been wrapped
_NARROW_CHARS = 20  # no text is wrapped to less
_CLAUSE_SPACES = 3  # a line with fewer may be a title
_WIDE_FULL_CHARS = 15
_AHEAD_CHARS = 240
_RAGGED_CHARS = 3  # that a line may be longer than the wrapping should have allowed

_BREAKS = re.compile(f"[\n{SOFT_BREAK}]")
_WORD = re.compile(r"""["'(¿¡「『]{0,2}((?:[^\W_]|[-−$€£]\d)[^\s\x00-\x1f]*)""")
_WORD_END = re.compile(r"[\s\x00-\x1f]|(?<=[\u3000-\ud7ff]).", re.DOTALL)
_SMALL_WORD = re.compile(r"[^\W\d_]+(?:['-][^\W\d_]+)*\W*")
_ITEM = re.compile(r"(?:\d{1,3}|[A-Za-z])[.)](?: |\Z)")
_STOP = rf"(?:(?<!\d)\.|\.(?=\s)|[{STOPS[1:]}])"
_SENTENCE_REST = re.compile(rf"[^\n]*?{_STOP}")
_LAST_LINE = re.compile(rf"[^\n{SOFT_BREAK}]+(?=\n|{SOFT_BREAK}?\Z|{SOFT_BREAK}{{2}})")
_SENTENCE_REST_END = re.compile(rf"\n|{SOFT_BREAK}{SOFT_BREAK}|(?<!\d)\.|\.\s|[{STOPS[1:]}]")
_INNER_STOP = re.compile(r"[.!?]\W? |[。！？]")
_OPEN_LINE = re.compile(r"[\w,;] ?\Z")
_LABEL = re.compile(r"[^:]{1,24}: ")


class Lines:
    """Turns each `SOFT_BREAK` into a space, a line break or nothing."""

    def __init__(self) -> None:
        self.language: Language | None = None
        self._cursor = Cursor()
        self._origins: list[Span] = []
        self._line = ""  # so far
        self._continues = False  # it was joined to the one before
        self._in_list = False  # the one before stood alone without a stop, as in a list or verse

    def push(self, text: str, origins: list[Span], *, final: bool) -> tuple[str, list[Span]]:
        if not self._cursor.text and "\n" not in text and SOFT_BREAK not in text:
            return self._add(text), origins
        cursor, given, given_origins = self._cursor, "", list[Span]()
        cursor.text, cursor.final = cursor.text + text, final
        self._origins += origins
        start = 0
        for found in _BREAKS.finditer(cursor.text):
            given += self._add(cursor.text[start : found.start()])
            given_origins += self._origins[start : found.start()]
            start, cursor.at = found.start(), found.end()
            try:
                joint = self._joint() if found[0] == SOFT_BREAK else "\n"
            except UnsettledError:
                break
            given += joint
            given_origins += self._origins[start : start + len(joint)]
            self._in_list = joint == "\n" and bool(_OPEN_LINE.search(self._line))
            start, self._line, self._continues = found.end(), "", joint != "\n"
        else:
            given += self._add(cursor.text[start:])
            given_origins += self._origins[start:]
            start = len(cursor.text)
        cursor.text, self._origins = cursor.text[start:], self._origins[start:]
        return given, given_origins

    @property
    def holding(self) -> bool:
        """Words, that is, behind a line break that is not understood yet."""
        return any(map(str.isalnum, self._cursor.text))

    def _add(self, text: str) -> str:
        self._line = (self._line + text)[-2 * _MAX_CHARS :]
        return text

    def _joint(self) -> str:
        line = self._line.strip()
        last = line.rstrip(CLOSERS)[-1:]
        if last < " " or (last in STOPS + ":：" and not self._stop_may_be_taken(line)):
            return "\n"
        if not (word := self._cursor.look(_WORD, _WORD_END, 64)) or not self._wraps(line, word[1]):
            return "\n"
        hyphenated = last == "-" and line[-2:-1].isalpha()
        unspaced = is_wide(last) and is_unspaced(word[1][0])
        return "" if hyphenated or unspaced or self._line.endswith(" ") else " "

    def _stop_may_be_taken(self, line: str) -> bool:
        """By an abbreviation or an ordinal."""
        word, language = line.rpartition(" ")[2], self.language
        if not (language and word.endswith(".")):
            return False
        ordinal = word[:-1].isdigit() and ends_with(line[: -len(word)], "goes_on", language)
        return ordinal or word in language.abbreviations.entries

    def _wraps(self, line: str, word: str) -> bool:
        small = word.islower() and bool(_SMALL_WORD.fullmatch(word))
        if line.endswith("."):
            return small or self._is_title(line, word)
        if word[0].isupper() and word != "I" and begins_with(word, "starter", self.language):
            return False
        if _ITEM.fullmatch(word) and (_ITEM.match(line) or word[0] in "1aA"):
            return False
        if is_wide(line[-1]):
            return self._wraps_without_capitals(line)
        if self._is_item(word):
            return False
        last_word = line.rpartition(" ")[2]
        if last_word != "A" and last_word != line and ends_with(line, "goes_on", self.language):
            return not word[0].isupper() or self._goes_on_with_name(line)
        if line[-1] == "-" and line[-2:-1].isalpha():
            return small
        if _ITEM.fullmatch(word) or word.endswith(":") or last_word == line:
            return False
        if small:
            return self._wraps_before_small(line, word)
        return self._wraps_before_capital(line, word)

    def _is_item(self, word: str) -> bool:
        """Wrapping leaves no word alone on a line but the last."""
        peek = self._cursor.peek
        return word.isalpha() and peek(len(word)) == SOFT_BREAK and peek(len(word) + 1).isalnum()

    def _goes_on_with_name(self, line: str) -> bool:
        """Rather than with a list or verse, whose later lines begin with capitals too."""
        if self._continues or _INNER_STOP.search(line) or len(line) >= _FULL_CHARS:
            return True
        rest = self._sentence_rest(or_last_line=True)
        if not rest or self._in_list:
            return False
        return (
            len(rest) == 1
            or not rest[1][:1].isupper()
            or ends_with(rest[0], "goes_on", self.language)
            or (len(line) >= _PROSE_CHARS and _are_filled([line, *rest]))
        )

    def _is_title(self, line: str, word: str) -> bool:
        assert self.language
        choices = self.language.abbreviations.entries.get(line.rpartition(" ")[2])
        if choices is None:
            return begins_with(word, "month", self.language)
        if word[0].isdigit() and len(line) < _NARROW_CHARS:
            return False
        return not (_ITEM.fullmatch(word) or all(choice.ends for choice in choices))

    def _wraps_before_small(self, line: str, word: str) -> bool:
        """A list's items begin alike, and a sentence begins with a capital."""
        in_sentence = self._continues or not line.islower()
        if len(line) >= (_SHORT_CHARS if in_sentence else _FULL_CHARS):
            return True
        if self._in_list or not (in_sentence or len(line) >= _SHORT_CHARS):
            return False
        if not (rest := self._sentence_rest(or_last_line=line.count(" ") >= _CLAUSE_SPACES)):
            return False
        if rest[1:] and not (line[-1].isalnum() or self._continues):  # as verse ends
            return False
        width = len(line) + 1 + len(word) + _RAGGED_CHARS
        return all(" " in each and len(each) <= width for each in rest[:-1])

    def _wraps_before_capital(self, line: str, word: str) -> bool:
        """A name or a number goes on with the sentence only where the lines look like prose."""
        if not _NARROW_CHARS <= len(line) <= _MAX_CHARS:
            return False
        if not (rest := self._sentence_rest()) or _LABEL.match(rest[0]):
            return False
        if self._continues or _INNER_STOP.search(line):
            return len(rest[0]) <= len(line) + _NARROW_CHARS
        if rest[1:]:
            goes_on = rest[1][:1].islower() or ends_with(rest[0], "goes_on", self.language)
            return goes_on or (len(line) >= _PROSE_CHARS and _are_filled([line, *rest]))
        if len(line) >= _FULL_CHARS or self._in_list:
            return len(line) >= _FULL_CHARS
        if has_set(self.language, "sentence_start") and len(line) >= _PROSE_CHARS:
            return True  # its nouns have capitals too
        quotes = line[-1] == "," and self._cursor.peek() == '"'
        return quotes or not word[0].isalpha() or self._is_day_or_month(word)

    def _is_day_or_month(self, word: str) -> bool:
        return bool(self.language and self.language.begins(word, "<weekday_name>|<month>"))

    def _wraps_without_capitals(self, line: str) -> bool:
        goes_on = ends_with(line, "goes_on", self.language)
        if ends_with(line, "sentence_ending", self.language) or not (
            goes_on or len(line) >= _WIDE_FULL_CHARS
        ):
            return False
        rest = self._sentence_rest()
        even = all(len(each) <= len(line) + _RAGGED_CHARS for each in rest)
        return bool(rest) and (goes_on or even)

    def _sentence_rest(self, *, or_last_line: bool = False) -> list[str]:
        """The lines up to the next stop, if one comes soon and in this paragraph."""
        found = self._cursor.look(_SENTENCE_REST, _SENTENCE_REST_END, _AHEAD_CHARS)
        if or_last_line and not found:
            found = self._cursor.look(_LAST_LINE, _SENTENCE_REST_END, _AHEAD_CHARS)
        return found[0].split(SOFT_BREAK) if found else []


def _are_filled(lines: list[str]) -> bool:
    """Each ends in a word, and only because the next would not have fitted."""
    width = max(map(len, lines))
    return all(
        line[-1:].isalnum() and len(line) + 1 + len(following.partition(" ")[0]) > width
        for line, following in pairwise(lines)
    )
