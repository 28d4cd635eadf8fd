"""Reading text that is still arriving.

Every look ahead goes through a `Cursor`, which either answers as it would for the whole text or
raises `UnsettledError`. So no rule can depend on where the text was cut. No look goes further
than a fixed distance, so time stays linear.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Generic, TypeVar

from wyoming_vibevoice.text.characters import NO_BREAK_SPACE, WIDE, is_wide
from wyoming_vibevoice.text.glossary import Glossary

Value = TypeVar("Value")

MAX_TOKEN_CHARS = 200
CONTEXT_CHARS = 48  # that a rule may look back
_TOKEN_END = re.compile(rf"[\s\x00-\x1f{WIDE}]")
_WORD, _WORD_END = re.compile(r"[^\W_]+"), re.compile(r"[\W_]")


class UnsettledError(Exception):
    """The answer depends on text that has not arrived."""


class Lexicon(Generic[Value]):
    def __init__(self, entries: Mapping[str, Value]) -> None:
        self.entries = dict(entries)
        self.prefixes = {key[:end] for key in self.entries for end in range(1, len(key) + 1)}


class Cursor:
    def __init__(self, glossary: Glossary | None = None) -> None:
        self.glossary = glossary or Glossary()
        self.text = ""
        self.at = 0
        self.final = False  # no more text will come, or nobody can wait for it

    def forget(self) -> int:
        """Drop the text that no rule can see any more, and say how much that was."""
        if (dropped := self.at - CONTEXT_CHARS) <= 0:
            return 0
        self.text, self.at = self.text[dropped:], self.at - dropped
        return dropped

    @property
    def before(self) -> str:
        start = self.at - CONTEXT_CHARS
        return self.text[start if start > 0 else 0 : self.at].replace(NO_BREAK_SPACE, " ")

    @property
    def previous(self) -> str:
        return self.text[self.at - 1] if self.at else "\n"

    def skip(self, literal: str) -> bool:
        """Whether that text comes next."""
        if found := all(self.peek(i) == character for i, character in enumerate(literal)):
            self.at += len(literal)
        return found

    def peek(self, offset: int = 0) -> str:
        """Empty past the end."""
        at = self.at + offset
        if not (character := self.text[at : at + 1]) and not self.final:
            raise UnsettledError
        return character

    @contextmanager
    def looking_ahead(self) -> Iterator[None]:
        """Whatever is taken inside is put back."""
        start = self.at
        try:
            yield
        finally:
            self.at = start

    def look(
        self,
        pattern: re.Pattern[str],
        stop: re.Pattern[str] = _TOKEN_END,
        limit: int = MAX_TOKEN_CHARS,
    ) -> re.Match[str] | None:
        """Match here. The pattern sees as far as the first `stop`, which it sees too."""
        end = self.at + limit
        if found := stop.search(self.text, self.at, end):
            end = found.end()
        elif len(self.text) < end and not self.final:
            raise UnsettledError
        return pattern.match(self.text, self.at, end)

    def take(
        self,
        pattern: re.Pattern[str],
        stop: re.Pattern[str] = _TOKEN_END,
        limit: int = MAX_TOKEN_CHARS,
    ) -> re.Match[str] | None:
        if match := self.look(pattern, stop, limit):
            self.at = match.end()
        return match

    def take_one_of(self, characters: str) -> str:
        if (character := self.peek()) and character in characters:
            self.at += 1
            return character
        return ""

    def take_run(self, characters: str, most: int) -> str:
        run = ""
        while len(run) < most and (character := self.take_one_of(characters)):
            run += character
        return run

    def take_space(self) -> bool:
        return bool(self.take_one_of(" " + NO_BREAK_SPACE))

    def take_entry(self, lexicon: Lexicon[Value]) -> tuple[str, Value] | None:
        """The longest key here that does not end inside a word, and its value."""
        keys, key, length = [], "", 0
        while character := self.peek(length):
            key += " " if character == NO_BREAK_SPACE else character
            if key not in lexicon.prefixes:
                break
            length += 1
            if key in lexicon.entries:
                keys.append((key, length))
        for key, length in reversed(keys):
            if not (_is_narrow_letter(key[-1]) and _is_narrow_letter(self.peek(length))):
                self.at += length
                return key, lexicon.entries[key]
        return None

    def next_words(self) -> str:
        """The word that follows; with the one after it, if it is as short as "de" or "of"."""
        words, start = [], self.at
        try:
            for _ in range(2):
                self.take_space()
                limit = 4 if is_wide(self.peek()) else CONTEXT_CHARS
                if word := self.take(_WORD, _WORD_END, limit):
                    words.append(word[0])
                if not word or len(word[0]) > 2 or is_wide(word[0][0]):
                    break
        finally:
            self.at = start
        return " ".join(words)


def _is_narrow_letter(character: str) -> bool:
    """Of a script that puts spaces between words and their particles."""
    return (character.isalpha() or "\u0300" <= character <= "\u036f") and not is_wide(character)
