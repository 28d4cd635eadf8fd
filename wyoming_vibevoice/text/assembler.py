"""Gathers what is to be said into pieces: one word each, with the punctuation behind it."""

import re
import unicodedata
from collections import deque

from wyoming_vibevoice.text import PLAIN, Cue, Pause, Piece, Span, Style
from wyoming_vibevoice.text.characters import STOPS, is_unspaced, is_wide

MAX_WORD_CHARS = 64  # a longer run without spaces is released in parts
LONG_SENTENCE_CHARS = 250  # past this a comma ends the sentence
MAX_SENTENCE_CHARS = 400  # past this any word does
MAX_PAUSES_S = 120.0  # in one text, all together
_MAX_MARKS = 6  # in a row
_MAX_CUES = 3  # likewise
_UNSPACED_CHARS = 6  # in a piece of Japanese or Chinese, if no word is seen to end before

_PARTS = re.compile(rf"[^\W_]{{1,{MAX_WORD_CHARS}}}|.", re.DOTALL)
_WIDE_CLAUSE_MARKS = "、，；："
_CLAUSE_MARKS = ",;:" + _WIDE_CLAUSE_MARKS
# Where a word most likely ends: behind the kana of an ending, or behind a Chinese particle.
_UNSPACED_JOINT = re.compile(r".(?![おご])[ぁ-ゟ][^ぁ-ゟー]|.[的了是在和][^ぁ-ゟ]")
_NO_START = "ぁぃぅぇぉっゃゅょんァィゥェォッャュョンー々"


class Assembler:
    """A word is held until the next begins, since only then is it known to end no sentence."""

    def __init__(self) -> None:
        self.origin = 0  # where the reader is in the client's text
        self.source: tuple[Span, ...] = ()  # the written words of what is being added
        self.punctuation: dict[int, str] = {}  # the language's own forms of marks
        self._written: tuple[Span, ...] = ()  # those of the word that is held
        self._ready: list[Piece | Pause] = []
        self._word = ""
        self._gap = ""  # spaces and marks since the last letter
        self._sentence_chars = 0
        self._paused_s = 0.0
        self._style = PLAIN  # of the word that is held
        self._styles: deque[tuple[int, Style]] = deque()  # to come, each from its origin on
        self._cues: deque[Cue] = deque()  # to come, each at its origin
        self._word_cues: tuple[Cue, ...] = ()
        self._has_spoken = False  # since the last pause

    @property
    def holding(self) -> bool:
        return bool(self._word)

    def take(self) -> list[Piece | Pause]:
        ready, self._ready = self._ready, []
        return ready

    def add(self, text: str, *, apart: bool = False) -> None:
        """With `apart`, the text does not run into a word directly before it."""
        touching = apart and self._word and not self._gap.strip(",.:;") and text[:1].isalnum()
        if touching and not is_wide(text[0]):
            self._gap += " "
        for part in _PARTS.findall(text):
            if part[0].isalnum():
                self.begin_word(part[0])
                self._add_letters(part)
            elif (
                part > "\u02ff" and unicodedata.category(part)[0] == "M"
            ):  # an accent, or a vowel sign
                if self._word and not self._gap and len(self._word) < 4 * MAX_WORD_CHARS:
                    self._word += part
                    self._written += self.source
            else:
                self._add_mark(" " if part.isspace() else part)

    def add_word(self, word: str, origin: Span) -> None:
        """Letters whose first `begin_word` has seen, and perhaps a space behind them."""
        self.source = (origin,)
        self._add_letters(letters := word.rstrip(" "))
        self._gap = word[len(letters) :]

    def restyle(self, origin: int, style: Style) -> None:
        """For the words that begin from there on. A reading such as "5 °C" is never parted."""
        self._styles.append((origin, style))

    def cue(self, origin: int, name: str) -> None:
        self._cues.append((origin, name))

    def close_cues(self, origin: float) -> None:
        """Those that no word has followed."""
        if self._has_spoken:
            self._take_cues(origin)
            if self._word_cues:
                self._release("", ends=True)

    def begin_word(self, letter: str) -> None:
        if not self._word:
            self._style = self._next_style()
            return
        cut = self._gap.rfind(" ")
        if cut < 0 and self._ends_without_space(letter):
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
        marks = self._gap.rstrip(" ,，;-–—(")
        self._end_with(marks if any(mark in STOPS + ":" for mark in marks) else marks + stop)

    def pause(self, seconds: float) -> None:
        """A comma before it stays, so that the text reads the same with and without the pause."""
        self._end_with(self._gap.rstrip(" ("))
        self.close_cues(self.origin)
        self._gap, self._has_spoken = " ", False
        if (seconds := min(seconds, MAX_PAUSES_S - self._paused_s)) > 0:
            self._paused_s += seconds
            self._ready.append(Pause(seconds))

    def play(self, sound: Pause) -> None:
        self.pause(0)
        self._ready.append(sound)

    def _add_letters(self, letters: str) -> None:
        if self._cues:
            self._take_cues(self.origin)
        self._word, self._gap = self._word + self._gap + letters, ""
        self._written += self.source

    def _ends_without_space(self, letter: str) -> bool:
        word, gap = self._word, self._gap
        if len(word) >= MAX_WORD_CHARS or (gap and any(mark in _WIDE_CLAUSE_MARKS for mark in gap)):
            return True
        if not is_unspaced(letter) or letter in _NO_START or gap not in ("", ","):
            return False
        joint = _UNSPACED_JOINT.fullmatch(word[-2:] + letter)
        return bool(gap or joint) or len(word) >= _UNSPACED_CHARS

    def _take_cues(self, origin: float, marks: str = "") -> None:
        """Those before that origin go behind the word so far, and those marks."""
        if self._cues and self._cues[0][0] < origin:
            place, names = len(unicodedata.normalize("NFC", self._word + marks)), []
            while self._cues and self._cues[0][0] < origin:
                names.append(self._cues.popleft()[1])
            self._word_cues += tuple((place, name) for name in names[:_MAX_CUES])

    def _next_style(self) -> Style:
        style = self._style
        while self._styles and self._styles[0][0] <= self.origin:
            style = self._styles.popleft()[1]
        return style

    def _end_with(self, marks: str) -> None:
        if self._word:
            self._take_cues(self.origin, marks)
            self._release(self._word + marks, ends=True)
            self._word, self._gap = "", " " if self._gap.endswith(" ") else ""

    def _add_mark(self, mark: str) -> None:
        if mark in _CLAUSE_MARKS + STOPS:
            kept = self._gap.rstrip(" ")
            if self._word and not kept:
                self._take_cues(self.origin)
            if self._word and not (mark in ",，" and kept.endswith(tuple(_CLAUSE_MARKS + STOPS))):
                self._gap = kept[:_MAX_MARKS] + mark
        elif mark != " " or not self._gap.endswith(" "):
            self._gap = self._gap[:_MAX_MARKS] + mark

    def _release(self, text: str, *, ends: bool) -> None:
        written, self._written = self._written, ()
        text = unicodedata.normalize("NFC", text)
        text = text.translate(self.punctuation) if self.punctuation else text
        cues, self._word_cues, self._has_spoken = self._word_cues, (), True
        self._ready.append(Piece(text, ends, self.origin, self._style, written, cues))
        if ends:
            self._sentence_chars = 0
