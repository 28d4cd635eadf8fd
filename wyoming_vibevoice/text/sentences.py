"""Cuts arriving text into whole words and marks where sentences end."""

import re
import unicodedata

from wyoming_vibevoice.text import Piece

MAX_WORD_CHARS = 64  # a longer run without spaces is released in parts
LONG_SENTENCE_CHARS = 250  # past this a comma ends the sentence
MAX_SENTENCE_CHARS = 400  # past this any word does
SENTENCE_PATIENCE_S = 0.2  # "done." with nothing behind it: very likely the end
STALL_PATIENCE_S = 1.5  # anything else: the writer has stopped, perhaps to call a tool

_CLOSERS = "\"')\\]*_»」』）"
_WIDE_MARKS = "。！？、，；："
_WORD = re.compile(
    rf"(?P<space>\s+)"
    rf"|[^\s{_WIDE_MARKS}]{{0,{MAX_WORD_CHARS}}}"
    rf"(?:[{_WIDE_MARKS}][{_WIDE_MARKS}{_CLOSERS}]{{0,8}})?"
)
_SENTENCE_END = re.compile(rf"[.!?…。！？][{_CLOSERS}]*$")
_CLAUSE_END = re.compile(rf"[,;:、，；：][{_CLOSERS}]*$")
_ABBREVIATION = re.compile(r"\W*(?:(?:[^\W\d]\.)+|(?:Mrs?|Ms|Dr|Prof|St|vs)\.)")
_NUMBER_THAT_MAY_GO_ON = re.compile(r"\d\.$")
_NOT_TEXT = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufeff]")
_STRAIGHT_QUOTES = str.maketrans("‘’“”„", '\'\'"""')


class SentenceCutter:
    """Gives the same pieces however the text is cut, as long as `flush` comes only at its end."""

    def __init__(self) -> None:
        self._growing = ""  # the last word, until the character after it is known
        self._space = ""  # owed in front of the next word
        self._lead = ""  # symbols that open a sentence, until it has something to say
        self._sentence_chars = 0

    def push(self, text: str) -> list[Piece]:
        text = self._growing + _NOT_TEXT.sub("", text).translate(_STRAIGHT_QUOTES)
        self._growing = ""
        pieces = []
        for match in _WORD.finditer(text):
            if match["space"]:
                self._space = " "
                if "\n" in match[0]:
                    pieces += self._end_sentence()
            elif match.end() < len(text):
                pieces += self._release(match[0])
            else:
                self._growing += match[0]
        return pieces

    def flush(self) -> list[Piece]:
        """End the sentence here, because the text has ended or paused. More may be pushed."""
        word, self._growing = self._growing, ""
        return (self._release(word) if word else []) + self._end_sentence()

    @property
    def patience_s(self) -> float | None:
        """How long a pause in the text justifies `flush`; None if that would release nothing."""
        if not self._sentence_chars and not _speakable(self._growing):
            return None
        if _ends_sentence(self._growing) and not _NUMBER_THAT_MAY_GO_ON.search(self._growing):
            return SENTENCE_PATIENCE_S
        return STALL_PATIENCE_S

    def _release(self, word: str) -> list[Piece]:
        text = self._lead + self._space + unicodedata.normalize("NFC", word)
        self._lead = self._space = ""
        if not self._sentence_chars and not _speakable(word):
            self._lead = "" if _ends_sentence(word) else text[-MAX_WORD_CHARS:]
            return []
        self._sentence_chars += len(text)
        ends = (
            _ends_sentence(word)
            or self._sentence_chars >= MAX_SENTENCE_CHARS
            or (self._sentence_chars >= LONG_SENTENCE_CHARS and bool(_CLAUSE_END.search(word)))
        )
        if ends:
            self._sentence_chars = 0
        return [Piece(text, ends)]

    def _end_sentence(self) -> list[Piece]:
        was_open = self._sentence_chars > 0
        self._sentence_chars, self._lead = 0, ""
        return [Piece("", ends_sentence=True)] if was_open else []


def _speakable(word: str) -> bool:
    return any(character.isalnum() for character in word)


def _ends_sentence(word: str) -> bool:
    return bool(_SENTENCE_END.search(word)) and not _ABBREVIATION.fullmatch(word)
