"""Finds the user's pronunciations in a text."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from wyoming_vibevoice.text.characters import NO_BREAK_SPACE, is_wide

Peek = Callable[[int], str]  # the character that far ahead, or nothing past the end

# What would be taken for markup, as in "M*A*S*H" and "__init__".
_MARK = re.compile(r"[*`~\[\]|\\<]|(?<![^\W_])_|_(?![^\W_])")
_ESCAPABLE = re.compile(r"(?=[*_])")


class Found(NamedTuple):
    length: int
    spoken: str


def key_of(written: str) -> str:
    """What two entries may not share. One in capitals matches only capitals."""
    return written if written.isupper() else written.casefold()


class Index:
    """The entries of one language, by their keys."""

    def __init__(self, entries: Mapping[str, str]) -> None:
        decomposed = {unicodedata.normalize("NFD", key): said for key, said in entries.items()}
        self._entries = decomposed | dict(entries)
        self._sorted = sorted({key.casefold() for key in self._entries})

    def has_entry_from(self, folded: str) -> bool:
        place = bisect_left(self._sorted, folded)
        return place < len(self._sorted) and self._sorted[place].startswith(folded)

    def matches(self, peek: Peek) -> list[Found]:
        """Looks no further than some entry goes on."""
        found, text = [], ""
        while self._sorted and (character := peek(len(text))):
            text += " " if character == NO_BREAK_SPACE else character
            if not self.has_entry_from(folded := text.casefold()):
                break
            if spoken := self._entries.get(text) or self._entries.get(folded):
                found.append(Found(len(text), spoken))
        return found


class Section:
    def __init__(self, entries: Mapping[str, str]) -> None:
        self.all = Index(entries)
        marked = [key for key in entries if _MARK.search(key) and any(map(str.isalnum, key))]
        escaped = [_ESCAPABLE.sub(r"\\", key) for key in marked]  # as Markdown is written
        self.marked = Index({key: key for key in marked + escaped}) if marked else None


class Glossary:
    """Of two entries that match, the longer counts, and then the one whose section is first."""

    def __init__(
        self, sections: Sequence[Section] = (), in_words: Callable[[str], str] = str
    ) -> None:
        self.in_words = in_words
        self._all = [section.all for section in sections]
        self._marked = [section.marked for section in sections if section.marked]
        self.has_marks = bool(self._marked)

    def has_entry_from(self, word: str) -> bool:
        return bool(self._all) and any(index.has_entry_from(word.casefold()) for index in self._all)

    def find(self, peek: Peek, *, any_ending: bool = False) -> Found | None:
        """The entry that starts here and is a whole word, or has an ending like "'s" or "'ll"."""
        found = _longest(self._all, peek, any_ending)
        return found and found._replace(spoken=self.in_words(found.spoken))

    def marked_length(self, peek: Peek) -> int:
        """Of an entry here that has characters of markup; 0 without one."""
        found = _longest(self._marked, peek, True)
        return found.length if found else 0


def one_word(left: str, right: str) -> bool:
    return _is_narrow(left) and _is_narrow(right)


def _longest(indexes: Sequence[Index], peek: Peek, any_ending: bool) -> Found | None:
    matches = [found for index in indexes for found in index.matches(peek)]
    matches.sort(key=lambda found: -found.length)
    return next((found for found in matches if _ends_word(peek, found.length, any_ending)), None)


def _ends_word(peek: Peek, length: int, any_ending: bool) -> bool:
    last = peek(length - 1)
    if not _is_narrow(last):
        return True
    following = peek(length)
    if last.isdigit() and following in (".", ",", ":"):  # "21.5"
        return not peek(length + 1).isdigit()
    if following == "'" and not any_ending and _is_narrow(peek(length + 1)):
        after = peek(length + 1).lower()
        if after == "t":  # "Don't", but "Zigbee'tje"
            return last not in "nN" or _is_narrow(peek(length + 2))
        if length == 1:  # "Q'll", but not "O'Brien" or "l'eau"
            ending = after + peek(length + 2).lower()
            if ending in ("ll", "re", "ve"):
                return not _is_narrow(peek(length + 3))
            return after in "sdm" and not _is_narrow(peek(length + 2))
        return unicodedata.normalize("NFD", after)[0] not in "aeiouh"  # "dell'ora", "ma'am"
    return not _is_narrow(following)


def _is_narrow(character: str) -> bool:
    """Part of a word, in a script that puts spaces between words."""
    return (character.isalnum() or "\u0300" <= character <= "\u036f") and not is_wide(character)
