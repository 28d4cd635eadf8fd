"""Gathers what is to be said into pieces: one word each, with the punctuation behind it."""

import re
import unicodedata
from collections import deque

from wyoming_vibevoice.text import PLAIN, Pause, Piece, Span, Style
from wyoming_vibevoice.text.characters import STOPS, is_wide

MAX_WORD_CHARS = 64  # a longer run without spaces is released in parts
LONG_SENTENCE_CHARS = 250  # past this a comma ends the sentence
MAX_SENTENCE_CHARS = 400  # past this any word does
MAX_PAUSES_S = 120.0  # in one text, all together
_MAX_MARKS = 6  # in a row

_PARTS = re.compile(rf"[^\W_]{{1,{MAX_WORD_CHARS}}}|.", re.DOTALL)
_CLAUSE_MARKS = ",;:、"


class Assembler:
    """A word is held until the next begins, since only then is it known to end no sentence."""

    def __init__(self) -> None:
        self.origin = 0  # where the reader is in the client's text
        self.source: tuple[Span, ...] = ()  # the written words of what is being added
        self._written: tuple[Span, ...] = ()  # those of the word that is held
        self._ready: list[Piece | Pause] = []
        self._word = ""
        self._gap = ""  # spaces and marks since the last letter
        self._sentence_chars = 0
        self._paused_s = 0.0
        self._style = PLAIN  # of the word that is held
        self._styles: deque[tuple[int, Style]] = deque()  # to come, each from its origin on

    @property
    def holding(self) -> bool:
        return bool(self._word)

    def take(self) -> list[Piece | Pause]:
        ready, self._ready = self._ready, []
        return ready

    def add(self, text: str, *, apart: bool = False) -> None:
        """With `apart`, the text does not run into a word directly before it."""
        touching = self._word and not self._gap.strip(",.:;") and text[:1].isalnum()
        if apart and touching and not is_wide(text[0]):
            self._gap += " "
        for part in _PARTS.findall(text):
            if part[0].isalnum():
                self.begin_word()
                self._word, self._gap = self._word + self._gap + part, ""
                self._written += self.source
            elif unicodedata.category(part)[0] == "M":  # an accent, or a vowel sign
                if self._word and not self._gap and len(self._word) < 4 * MAX_WORD_CHARS:
                    self._word += part
                    self._written += self.source
            else:
                self._add_mark(" " if part.isspace() else part)

    def restyle(self, origin: int, style: Style) -> None:
        """For the words that begin from there on. A reading such as "5 °C" is never parted."""
        self._styles.append((origin, style))

    def begin_word(self) -> None:
        if not self._word:
            self._style = self._next_style()
            return
        cut = self._gap.rfind(" ")
        if cut < 0 and ("、" in self._gap or len(self._word) >= MAX_WORD_CHARS):
            cut = len(self._gap)
        if cut >= 0:
            text, self._word, self._gap = self._word + self._gap[:cut], "", self._gap[cut:]
            self._sentence_chars += len(text)
            limit = LONG_SENTENCE_CHARS if text[-1] in _CLAUSE_MARKS else MAX_SENTENCE_CHARS
            style = self._next_style()
            self._release(text, ends=self._sentence_chars >= limit or style != self._style)
            self._style = style

    def end_sentence(self, stop: str = "") -> None:
        """`stop` is added if the sentence has none, so that a list is not read in one breath."""
        marks = self._gap.rstrip(" ,;-–—(")
        self._end_with(marks if any(mark in STOPS + ":" for mark in marks) else marks + stop)

    def pause(self, seconds: float) -> None:
        """A comma before it stays, so that the text reads the same with and without the pause."""
        self._end_with(self._gap.rstrip(" ("))
        self._gap = " "
        if (seconds := min(seconds, MAX_PAUSES_S - self._paused_s)) > 0:
            self._paused_s += seconds
            self._ready.append(Pause(seconds))

    def play(self, sound: Pause) -> None:
        self.pause(0)
        self._ready.append(sound)

    def _next_style(self) -> Style:
        style = self._style
        while self._styles and self._styles[0][0] <= self.origin:
            style = self._styles.popleft()[1]
        return style

    def _end_with(self, marks: str) -> None:
        if self._word:
            self._release(self._word + marks, ends=True)
            self._word, self._gap = "", " " if self._gap.endswith(" ") else ""

    def _add_mark(self, mark: str) -> None:
        if mark in _CLAUSE_MARKS + STOPS:
            kept = self._gap.rstrip(" ")
            if self._word and not (mark == "," and kept.endswith(tuple(_CLAUSE_MARKS + STOPS))):
                self._gap = kept[:_MAX_MARKS] + mark
        elif mark != " " or not self._gap.endswith(" "):
            self._gap = self._gap[:_MAX_MARKS] + mark

    def _release(self, text: str, *, ends: bool) -> None:
        written, self._written = self._written, ()
        text = unicodedata.normalize("NFC", text)
        self._ready.append(Piece(text, ends, self.origin, self._style, written))
        if ends:
            self._sentence_chars = 0
