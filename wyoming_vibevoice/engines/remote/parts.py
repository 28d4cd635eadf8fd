"""Cuts a text into the parts that a server is asked for: sentences, or clauses of the first."""

import math
import time
from bisect import bisect_right
from collections import deque
from collections.abc import AsyncIterator
from itertools import accumulate

from wyoming_vibevoice.text import Piece

MIN_PART_CHARS = 15
_PHRASE_LIMITS = 3  # a phrase is cut only if it is so many times too long
_CLAUSE_MARKS = tuple(",;:–—、")


class Parts:
    def __init__(self, text: AsyncIterator[Piece], limit_chars: float = math.inf) -> None:
        self.number = 0  # of this part
        self.chars = 0  # given out
        self.words: list[str] = []  # of this part, so far
        self.whole_at = math.inf  # when the last of this part was given out
        self.cut = False  # this part is less than its sentence
        self.mid_sentence = False  # this part ends at a cut
        self._text, self._limit_chars = text, limit_chars
        self._held: deque[Piece] = deque()

    async def begin(self) -> bool:
        """Whether there is another. Servers answer mere punctuation with an error, or nothing."""
        self.number, self.whole_at, self.cut = self.number + 1, math.inf, self.mid_sentence
        if self.mid_sentence:
            return True
        async for piece in self._text:
            worded = any(map(str.isalnum, piece.text))
            self._held.append(piece if worded else Piece(piece.text))  # which ends no sentence
            if worded:
                return True
        self.chars += sum(len(piece.text) for piece in self._held)
        return False

    async def pieces(self, *, to_the_end: bool = False) -> AsyncIterator[Piece]:
        """Of this part, as they are written."""
        limit = math.inf if to_the_end else self._limit_chars
        self._limit_chars, self.mid_sentence = math.inf, False
        start, count = self.chars, math.inf
        words = self.words = []
        while len(words) < count and (piece := await self._next()):
            too_long = self.chars - start + len(piece.text) > limit
            if too_long or (limit < math.inf and _ends_clause(piece.text)):  # it may end about here
                self._held.appendleft(piece)
                count, limit = await self._cut(words, limit), math.inf
                continue
            self.chars += len(piece.text)
            words.append(piece.text)
            yield piece
            if piece.ends_sentence and not to_the_end:
                break
        self.whole_at = time.monotonic()

    async def whole(self) -> str:
        return "".join([piece.text async for piece in self.pieces()]).strip()

    async def _cut(self, given: list[str], limit_chars: float) -> int:
        while not self._held[-1].ends_sentence and (piece := await anext(self._text, None)):
            self._held.append(piece)
        words = [*given, *(piece.text for piece in self._held)]
        if (count := first_part(words, limit_chars)) < len(words):
            # The next part is made while this one plays.
            self._limit_chars = 2 * limit_chars
            self.cut = self.mid_sentence = True
        return count

    async def _next(self) -> Piece | None:
        return self._held.popleft() if self._held else await anext(self._text, None)


def _ends_clause(word: str) -> bool:
    return word.rstrip("\"')").endswith(_CLAUSE_MARKS)


def first_part(words: list[str], limit_chars: float) -> int:
    """How many of a sentence's words to ask for first."""
    ends = list(accumulate(map(len, words)))
    if ends[-1] <= limit_chars:
        return len(words)
    longest = _PHRASE_LIMITS * limit_chars
    allowed = [
        at
        for at, end in enumerate(ends)
        if MIN_PART_CHARS <= end <= min(longest, ends[-1] - MIN_PART_CHARS)
    ]
    clauses = [at for at in allowed if _ends_clause(words[at])]
    if not (places := clauses or allowed * (ends[-1] > longest)):
        return len(words)
    fitting = bisect_right(places, limit_chars, key=ends.__getitem__)
    return places[max(0, fitting - 1)] + 1
