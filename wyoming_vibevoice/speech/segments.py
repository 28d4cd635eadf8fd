"""A reply's text up to its next pause. It is kept, so that another engine can take it up."""

import asyncio
import bisect
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from typing import Self

from wyoming_vibevoice.speech.estimates import is_short
from wyoming_vibevoice.tasks import Change, cancel
from wyoming_vibevoice.text import Pause, Piece
from wyoming_vibevoice.text.preparer import Preparer, whole_pieces

MAX_PHRASE_CHARS = 2000  # a longer text is neither stored nor shared
_SHORT_CHARS = 100  # no few words are longer


class Segment:
    """Places in it are counted in characters of the spoken text."""

    def __init__(self) -> None:
        self.chars = 0
        self.sentence_ends = [0]
        self.complete = False
        self.phrase: str | None = None  # the whole text, once known, unless it is too long
        self.pause: Pause | None = None  # that ended it
        self.failure: Exception | None = None  # of the writer
        self.changed = Change()
        self.on_sentence: Callable[[], None] | None = None
        self._pieces: list[Piece] = []
        self._starts: list[int] = []
        self._filling: asyncio.Task[None] | None = None

    @classmethod
    def of(cls, phrase: str) -> Self:
        """Of a short text that is in its spoken form already."""
        segment = cls()
        for piece in whole_pieces(phrase, Preparer(None)):
            segment._add(piece)
        segment._finish()
        return segment

    def fill(self, first: Piece, rest: AsyncIterator[Piece | Pause]) -> None:
        """In the background, until `aclose`."""
        self._add(first)
        self._filling = asyncio.create_task(self._fill(rest))

    async def aclose(self) -> None:
        await cancel(self._filling)

    @property
    def may_be_phrase(self) -> bool:
        return self.chars <= MAX_PHRASE_CHARS

    def text(self, start: int, end: int) -> str:
        return "".join(piece.text for piece in self._pieces[self._index(start) : self._index(end)])

    def sentences(self, start: int) -> Iterator[tuple[int, str]]:
        """The finished ones from there on, each with the place where it ends."""
        for index in range(bisect.bisect_right(self.sentence_ends, start), len(self.sentence_ends)):
            end = self.sentence_ends[index]
            yield end, self.text(start, end)
            start = end

    def sentences_before(self, place: int) -> int:
        return bisect.bisect_right(self.sentence_ends, place) - 1

    def written_end(self, place: int) -> int:
        """Where the last sentence up to that place ends in the client's text."""
        end = self.sentence_ends[self.sentences_before(place)]
        return self._pieces[self._index(end) - 1].written_end if end else 0

    def stops_well_at(self, start: int, end: int) -> bool:
        """Stopping at that sentence end would leave no few words to be spoken on their own."""
        if end == self.chars:
            return True
        rest_is_short = self.chars - end < _SHORT_CHARS and is_short(self.text(end, self.chars))
        return not (is_short(self.text(start, end)) or (self.complete and rest_is_short))

    async def read(self, start: int) -> AsyncGenerator[Piece]:
        index = self._index(start)
        while await self._has_piece(index):
            yield self._pieces[index]
            index += 1

    async def goes_on_at(self, place: int) -> bool:
        return await self._has_piece(self._index(place))

    async def _has_piece(self, index: int) -> bool:
        await self.changed.until(lambda: index < len(self._pieces) or self.complete)
        if self.failure:
            raise self.failure
        return index < len(self._pieces)

    def _index(self, place: int) -> int:
        return bisect.bisect_left(self._starts, place)

    async def _fill(self, rest: AsyncIterator[Piece | Pause]) -> None:
        try:
            async for piece in rest:
                if isinstance(piece, Pause):
                    self.pause = piece
                    break
                self._add(piece)
        except Exception as error:
            self.failure = error
        self._finish()

    def _add(self, piece: Piece) -> None:
        self._pieces.append(piece)
        self._starts.append(self.chars)
        self.chars += len(piece.text)
        if piece.ends_sentence:
            self.sentence_ends.append(self.chars)
            if self.on_sentence:
                self.on_sentence()
        self.changed.announce()

    def _finish(self) -> None:
        self.complete = True
        if self.may_be_phrase and not self.failure:
            self.phrase = self.text(0, self.chars).strip()
        self.changed.announce()
