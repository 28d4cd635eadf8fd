"""Thinking and tool calls, as `unspoken.toml` lists them: where they begin, and where they end."""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from wyoming_vibevoice.text.cursor import Cursor, UnsettledError

DATA = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
MAX_MARKER_CHARS = 200
MAX_DOUBTFUL_CHARS = 8_000  # that are held back to see whether a doubtful block is closed

_SPECIAL = {
    "*": r"[\w.:-]{0,64}?",
    "^": "(?=[A-Z])",
    " ": r"\s{0,16}",
    "|": "[|｜]",
    "_": "[_▁]",
    '"': "[\"']",
    "\n": r"\r?\n",
}
_PLACES = ("anywhere", "sentence", "text")  # the start of the text is that of a sentence too
_CUT_TOKEN = re.compile(r"<[|｜]")


class UnclosedError(UnsettledError):
    """What is held back is thinking, if its closing marker is still to come."""


class Block(Protocol):
    def skip(self, cursor: Cursor) -> bool:
        """Go as far as is known to lie inside it, and tell whether that was its end."""


@dataclass(frozen=True)
class Until:
    closer: re.Pattern[str]

    def skip(self, cursor: Cursor) -> bool:
        found = self.closer.search(cursor.text, cursor.at)
        cursor.at = found.end() if found else max(cursor.at, len(cursor.text) - MAX_MARKER_CHARS)
        return bool(found)


class Brackets:
    """JSON or a Python call. If a bracket is missing, it ends at a tag or an empty line."""

    def __init__(self, opener: str) -> None:
        self._depth, self._in_string, self._previous = 0, False, ""
        for character in opener:
            self._count(character)

    def skip(self, cursor: Cursor) -> bool:
        while self._depth > 0 and cursor.at < len(cursor.text):
            character = cursor.text[cursor.at]
            if character == self._previous == "\n" or (character in "<>" and not self._in_string):
                break
            self._count(character)
            cursor.at += 1
        if ended := cursor.at < len(cursor.text):
            cursor.take_one_of(">;")
        return ended

    def _count(self, character: str) -> None:
        if self._previous == "\\":
            character = ""
        elif character in '"\n':
            self._in_string = character == '"' and not self._in_string
        elif not self._in_string:
            self._depth += (character in "{[(") - (character in "}])")
        if character != "\r":
            self._previous = character


@dataclass(frozen=True)
class _Format:
    open: Sequence[str]
    close: Sequence[str] = ()
    brackets: bool = False
    at: str = "anywhere"
    doubtful: bool = False


def _parts(marker: str) -> list[str]:
    return [_SPECIAL.get(character) or re.escape(character) for character in marker]


def _any_of(markers: Sequence[str]) -> str:
    return "|".join("".join(_parts(marker)) for marker in markers)


class _Openers:
    """Those that begin with one character and may stand in one place."""

    def __init__(self, first: str, place: str) -> None:
        allowed = _PLACES[: _PLACES.index(place) + 1]
        found = [
            (marker, entry)
            for entry in _FORMATS
            for marker in entry.open
            if marker[0] == first and entry.at in allowed
        ]
        self._formats = [entry for _, entry in found]
        self._whole = re.compile(
            "|".join(f"({_any_of([marker])})" for marker, _ in found) or "(?!)"
        )
        # Each part is there, or the text has ended; and it ends before the last part.
        cut = ("".join(rf"(?:{p}|\r?\Z)" for p in _parts(marker)[:-1]) for marker, _ in found)
        self._cut = re.compile(rf"(?:{'|'.join(cut) or '(?!)'})\r?\Z")

    def match(self, cursor: Cursor) -> tuple[re.Match[str], _Format] | None:
        text, at = cursor.text, cursor.at
        if self._cut.match(text, at):
            if not cursor.final:
                raise UnsettledError
            if _CUT_TOKEN.match(text, at):  # the text was broken off in it
                cursor.at = len(text)
                return None
        found = self._whole.match(text, at)
        return (found, self._formats[found.lastindex - 1]) if found and found.lastindex else None


_FORMATS = [_Format(**entry) for entry in DATA["blocks"]]
FIRST_CHARACTERS = frozenset(marker[0] for entry in _FORMATS for marker in entry.open)
_OPENERS = {(c, place): _Openers(c, place) for c in FIRST_CHARACTERS for place in _PLACES}
_CLOSERS = {id(entry): re.compile(_any_of(entry.close)) for entry in _FORMATS}


def take_opener(cursor: Cursor, place: str) -> Block | bool:
    """The block that begins here, or else whether something unspoken has been taken whole."""
    start = cursor.at
    if not (matched := _OPENERS[cursor.peek(), place].match(cursor)):
        return cursor.at > start
    (found, entry), closer = matched, _CLOSERS[id(matched[1])]
    if entry.doubtful:
        return skip_if_closed(cursor, found.end(), closer)
    cursor.at = found.end()
    return Brackets(found[0]) if entry.brackets else Until(closer) if entry.close else True


def skip_if_closed(cursor: Cursor, start: int, closer: re.Pattern[str]) -> bool:
    limit = start + MAX_DOUBTFUL_CHARS
    if end := closer.search(cursor.text, start, limit):
        cursor.at = end.end()
    elif len(cursor.text) < limit and not cursor.final:
        raise UnclosedError
    return bool(end)
