"""A reply's text up to its next pause or style. It is kept, so that another engine can go on."""

import asyncio
import bisect
import time
from collections.abc import AsyncGenerator, AsyncIterator, Collection, Iterator
from contextlib import aclosing
from dataclasses import replace
from typing import Self

from wyoming_vibevoice.engines import Boundary, Output
from wyoming_vibevoice.speech.estimates import expected_s, is_short
from wyoming_vibevoice.tasks import Change, cancel
from wyoming_vibevoice.text import PLAIN, Cue, Pause, Piece, Style
from wyoming_vibevoice.text.cues import with_cues
from wyoming_vibevoice.text.preparer import Preparer, whole_pieces

MAX_PHRASE_CHARS = 2000  # a longer text is neither stored nor shared
SHORT_CHARS = 100  # no few words are longer
# Home Assistant streams even a whole message, whose end follows its text at once.
GATHER_S = 0.003


class Segment:
    """Places in it are counted in characters of the spoken text."""

    def __init__(self, style: Style = PLAIN) -> None:
        self.style = style
        self.chars = 0
        self.sentence_ends = [0]
        self.completed_at: float | None = None
        self.phrase: str | None = None  # the whole text, once known, unless it is too long
        self.cues: list[Cue] = []  # with their places in the phrase
        self.closing_cues: tuple[Cue, ...] = ()  # behind its last sentence
        self.ended_by: Piece | Pause | None = None  # what follows it
        self.failure: Exception | None = None  # of the writer
        self.changed = Change()
        self._sentence_times = [0.0]  # when each end was written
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

    async def fill(
        self, first: Piece, rest: AsyncIterator[Piece | Pause], *, at_once: bool
    ) -> None:
        """Unless `at_once`, it takes what is there, and the rest in the background."""
        self._add(first)
        if at_once:
            await self._fill(rest)
        else:
            self._filling = asyncio.create_task(self._fill(rest))
            await self.changed.until(lambda: self.complete, GATHER_S)

    async def aclose(self) -> None:
        await cancel(self._filling)

    @property
    def complete(self) -> bool:
        return self.completed_at is not None

    def ends_at(self, place: int) -> bool:
        return self.complete and place == self.chars

    def sentence_at(self, place: int) -> float | None:
        """When the sentence that goes on from there was finished, if it has been."""
        index = bisect.bisect_right(self.sentence_ends, place)
        return self._sentence_times[index] if index < len(self._sentence_times) else None

    @property
    def may_be_phrase(self) -> bool:
        return self.chars <= MAX_PHRASE_CHARS

    def pieces(self, start: int, end: int) -> list[Piece]:
        """Those that begin in that range."""
        return self._pieces[self._index(start) : self._index(end)]

    def text(self, start: int, end: int) -> str:
        return "".join(piece.text for piece in self.pieces(start, end))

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
        rest_is_short = self.chars - end < SHORT_CHARS and is_short(self.text(end, self.chars))
        return not (is_short(self.text(start, end)) or (self.complete and rest_is_short))

    async def piece_at(self, place: int) -> Piece | None:
        """None at the end of the text."""
        if place >= self.chars:
            await self.changed.until(lambda: place < self.chars or self.complete)
        if self.failure:
            raise self.failure
        return self._pieces[self._index(place)] if place < self.chars else None

    async def goes_on_at(self, place: int) -> bool:
        return await self.piece_at(place) is not None

    def _index(self, place: int) -> int:
        return bisect.bisect_left(self._starts, place)

    async def _fill(self, rest: AsyncIterator[Piece | Pause]) -> None:
        try:
            async for piece in rest:
                if isinstance(piece, Pause) or piece.style != self.style:
                    self.ended_by = piece
                    break
                self._add(piece)
        except Exception as error:
            self.failure = error
        self._finish()

    def _add(self, piece: Piece) -> None:
        if piece.cues:
            first = (self._pieces or [piece])[0].text
            start = self.chars - (len(first) - len(first.lstrip()))
            self.cues += [(max(0, start + place), name) for place, name in piece.cues]
        if not piece.text:
            self.closing_cues += piece.cues
            return
        self._pieces.append(piece)
        self._starts.append(self.chars)
        self.chars += len(piece.text)
        if piece.ends_sentence:
            self.sentence_ends.append(self.chars)
            self._sentence_times.append(time.monotonic())
        self.changed.announce()

    def _finish(self) -> None:
        self.completed_at = time.monotonic()
        if self.may_be_phrase and not self.failure:
            self.phrase = self.text(0, self.chars).strip()
        self.changed.announce()


class TextSpan:
    """The text that an engine gets in one go: all the rest, or else a sentence."""

    def __init__(
        self, segment: Segment, start: int, *, one_sentence: bool, cues: Collection[str] = ()
    ) -> None:
        """Those `cues` are put into the text."""
        self.segment, self.start, self.one_sentence = segment, start, one_sentence
        self.end: int | None = None  # known once the engine has read that far
        self.gave_closing_cues = False
        self._cues = cues
        self._ends = [(0, 0)]  # of each piece, as the engine counts and without the cues

    async def pieces(self) -> AsyncIterator[Piece]:
        segment, place = self.segment, self.start
        while self.end is None and (piece := await segment.piece_at(place)):
            place += len(piece.text)
            if self.one_sentence and piece.ends_sentence:
                self.end = place if segment.stops_well_at(self.start, place) else None
            yield self._cued(piece, place) if self._cues else piece
        self.end = place
        # Cues may be written after the engine has been given the last sentence.
        late = self._cues and segment.ends_at(place) and not self.gave_closing_cues
        if late and (piece := self._cued(Piece("", ends_sentence=True), place)).text:
            yield piece

    async def counted_without_cues(self, outputs: AsyncGenerator[Output]) -> AsyncGenerator[Output]:
        async with aclosing(outputs):
            async for output in outputs:
                if isinstance(output, Boundary):
                    index = bisect.bisect_right(self._ends, output.chars, key=lambda end: end[0])
                    yield replace(output, chars=self._ends[index - 1][1])
                else:
                    yield output

    def _cued(self, piece: Piece, end: int) -> Piece:
        cues = list(piece.cues)
        if end == self.segment.chars and self.segment.closing_cues:
            cues += [(len(piece.text), name) for _, name in self.segment.closing_cues]
            self.gave_closing_cues = True
        text = with_cues(piece.text, cues, self._cues)
        self._ends.append((self._ends[-1][0] + len(text), end - self.start))
        return replace(piece, text=text, cues=())

    @property
    def expected_s(self) -> float | None:
        return expected_s(self.segment.text(self.start, self.end)) if self.end else None
