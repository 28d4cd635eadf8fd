"""One reply's text, from fragments as they are written to pieces as they are spoken."""

import functools
import re
from collections.abc import Iterator, Sequence

from wyoming_vibevoice.text import Pause, Piece, stops
from wyoming_vibevoice.text.characters import STOPS
from wyoming_vibevoice.text.glossary import Glossary, Section
from wyoming_vibevoice.text.language import Language
from wyoming_vibevoice.text.markup import Markup
from wyoming_vibevoice.text.reader import Reader

_LOOKS_FINISHED = re.compile(rf"(?:(?<!\d)\.|\.\s|[{STOPS[1:]}])[{stops.CLOSERS}\s]*\Z")
_OPEN_SIGN = re.compile(r"(?<![^\W_])[-−–+$€£]+\Z")
_ONLY_WORDS = re.compile(r"(?:[^\W\d_]|[-' ,.!?])*")


class Preparer:
    """Gives the same pieces however the text is cut, unless `stall` is called."""

    def __init__(self, language: Language | None, pronunciations: Sequence[Section] = ()) -> None:
        glossary = Glossary(pronunciations, functools.partial(_in_words, language))
        self.chars_to_speak = 0  # so far, without markup
        self._chars_written = 0
        self._language = language
        self._markup = Markup(glossary)
        self._reader = Reader(language, glossary)

    def push(self, text: str) -> list[Piece | Pause]:
        plain, origins = self._markup.push(text)
        self._chars_written += len(text)
        self.chars_to_speak += len(plain)
        self._reader.push(plain, origins)
        return self._reader.out.take()

    def flush(self) -> list[Piece | Pause]:
        """The text has ended."""
        self._reader.push(*self._markup.push("", final=True), final=True)
        self._reader.out.end_sentence(self._reader.full_stop)
        return self._reader.out.take()

    def stall(self) -> list[Piece | Pause]:
        """End the sentence here, because the text has paused. More may be pushed.

        Half a tag stays unspoken, and a sign stays with the number that is still to come.
        """
        cursor = self._reader.cursor
        sign = _OPEN_SIGN.search(cursor.text, cursor.at)
        kept = sign[0] if sign else ""
        cursor.text = cursor.text.removesuffix(kept)
        self._reader.push("", [], final=True)
        cursor.text += kept
        self._reader.out.origin = self._chars_written - len(kept)
        self._reader.out.end_sentence()
        return self._reader.out.take()

    @property
    def holding(self) -> bool:
        """Whether `stall` would release anything."""
        cursor = self._reader.cursor
        return self._reader.out.holding or any(map(str.isalnum, cursor.text[cursor.at :]))

    @property
    def looks_finished(self) -> bool:
        """What it holds is very likely the end of a sentence."""
        cursor = self._reader.cursor
        word = cursor.text.rstrip().rpartition(" ")[2]
        abbreviated = len(word) == 2 or (
            self._language and word in self._language.abbreviations.prefixes
        )
        return bool(_LOOKS_FINISHED.search(cursor.text[-16:])) and not abbreviated


def whole_pieces(text: str, preparer: Preparer) -> list[Piece]:
    return [piece for piece in preparer.push(text) + preparer.flush() if isinstance(piece, Piece)]


def spoken_form(text: str, preparer: Preparer) -> str:
    return "".join(piece.text for piece in whole_pieces(text, preparer)).strip()


def sentences(text: str, preparer: Preparer) -> Iterator[tuple[str, str]]:
    """Each sentence of a whole text, as it is written and as it is spoken."""
    pieces = whole_pieces(text, preparer)
    start, spoken = 0, ""
    for piece in pieces:
        spoken += piece.text
        if piece.ends_sentence:
            end = len(text) if piece is pieces[-1] else piece.written_end
            yield text[start:end].strip(), spoken.strip()
            start, spoken = end, ""


@functools.lru_cache(1024)
def _in_words(language: Language | None, spoken: str) -> str:
    """A pronunciation's spelling stands, but an engine cannot read digits or symbols."""
    if _ONLY_WORDS.fullmatch(spoken):
        return spoken
    words = " ".join(said for _, said in sentences(spoken, Preparer(language)))
    return words.rstrip(".。")
