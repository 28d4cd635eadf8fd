"""Puts a reply's `Word` events among its others.

A *part* is the audio up to a boundary. Its words are timed best once all of it is known, so the
timer looks at the audio that is still waiting. A word that the listener is about to hear is told
by what is known then.
"""

import time
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import accumulate, chain

import numpy as np

from wyoming_vibevoice.audio import SAMPLE_RATE
from wyoming_vibevoice.audio.chain import Chain
from wyoming_vibevoice.audio.pauses import Pauses
from wyoming_vibevoice.audio.placement import Placement
from wyoming_vibevoice.engines import Boundary
from wyoming_vibevoice.engines.request import SpeechRequest
from wyoming_vibevoice.speech.channel import Message, Subscription
from wyoming_vibevoice.speech.events import Event, Progress, Word
from wyoming_vibevoice.speech.feed import TextFeed
from wyoming_vibevoice.speech.report import Stopwatch
from wyoming_vibevoice.speech.segments import Segment
from wyoming_vibevoice.speech.words.estimate import Estimate, reach_chars
from wyoming_vibevoice.speech.words.written import first_pieces, reading_end, written_words
from wyoming_vibevoice.text import Piece, Span
from wyoming_vibevoice.text.language import Language
from wyoming_vibevoice.text.preparer import Preparer, spoken_form

NOTICE_S = 0.5  # before a listener who plays at once hears a word
AHEAD_S = 15.0  # of waiting audio is looked at, which bounds the work in one turn
_MAX_READING_CHARS = 2000


class _Part:
    def __init__(self, place: int, pace: float) -> None:
        self.place = place  # in the segment
        self.estimate = Estimate(Pauses(), pace)
        self.placement: Placement | None = None
        self.pieces: list[Piece] = []
        self.starts: list[int] = []  # of each piece, in the part's samples
        self.read = self.seen = 0  # samples: that went into the chain, and that have arrived
        self.arrivals = 0  # how often more had arrived
        self.closed = self.exact = False


class WordTimer:
    """Tells each written word once, in their order, even if a takeover has it spoken twice."""

    def __init__(
        self, request: SpeechRequest, feed: TextFeed, chain: Chain, stopwatch: Stopwatch
    ) -> None:
        self._feed, self._chain, self._stopwatch = feed, chain, stopwatch
        self._live, self._rate = request.live, request.sound.sample_rate
        self._segment, self._sentences = Segment(), 0
        self._language: Language | None = None
        self._part = _Part(0, 1.0)
        self._next = 0  # the place of the first piece whose written words are not yet known
        self._untold: deque[tuple[int, Span]] = deque()  # with the places of their pieces
        self._written_end = self._sample = 0  # of the last word told

    def begin(self, segment: Segment, sentences_before: int, language: Language | None) -> None:
        self._segment, self._sentences, self._language = segment, sentences_before, language
        self._part, self._next = _Part(0, self._part.estimate.pace), 0
        self._untold.clear()

    def among(
        self, events: Iterator[Event], message: Message, rest: Subscription
    ) -> Iterator[Event]:
        """The `events` that the message gives. The first audio goes before any work on words."""
        held = []
        for event in events:
            if isinstance(event, Progress):
                held.append(event)
                break
            yield event
            if isinstance(event, np.ndarray):
                break
        part = self._part
        if isinstance(message, np.ndarray) and len(message):
            part.placement = self._chain.placement
            if not part.closed:
                self._look_at(chain([message], rest.waiting()))
            part.read += len(message)
            yield from self._due()
        elif isinstance(message, Boundary):
            end = self._close(message)
            yield from self._tell(len(part.starts))
            self._part = _Part(end, 1.0 if message.cut else part.estimate.pace)
        yield from held
        yield from events

    def _look_at(self, messages: Iterable[Message]) -> None:
        part, boundary = self._part, None
        audio, end = [], part.read
        for message in messages:
            if isinstance(message, Boundary):
                boundary = message
                break
            if isinstance(message, np.ndarray):
                audio.append((end, message))
                end += len(message)
        part.arrivals, part.seen = part.arrivals + (end > part.seen), end
        if boundary and self._is_timed(boundary):
            self._close(boundary)
            return
        pauses, most = part.estimate.pauses, part.read + round(AHEAD_S * SAMPLE_RATE)
        for start, samples in audio:
            if start + len(samples) > pauses.samples and pauses.samples < most:
                pauses.push(samples[pauses.samples - start : most - start])
        if boundary and pauses.samples == end:
            self._close(boundary)

    def _pieces_by(self, boundary: Boundary) -> list[Piece]:
        """A stored take may count a space more or less than this segment does."""
        pieces = self._segment.pieces(self._part.place, boundary.chars)
        over = self._part.place + sum(len(piece.text) for piece in pieces) - boundary.chars
        return pieces[:-1] if pieces and 2 * over > len(pieces[-1].text) else pieces

    def _is_timed(self, boundary: Boundary) -> bool:
        starts = boundary.starts
        return bool(starts) and len(starts) == len(self._pieces_by(boundary))

    def _close(self, boundary: Boundary) -> int:
        """Gives the place at which the next part begins."""
        part = self._part
        if not part.closed:
            pieces, part.exact = self._pieces_by(boundary), self._is_timed(boundary)
            if part.exact:
                starts = list(boundary.starts)
            elif boundary.cut:
                starts = [*self._so_far(), *[part.seen] * len(pieces)][: len(pieces)]
            else:
                starts = part.estimate.whole([piece.text for piece in pieces])
            part.pieces, part.starts, part.closed = pieces, starts, True
        return part.place + sum(len(piece.text) for piece in part.pieces)

    def _so_far(self) -> list[int]:
        part = self._part
        end = part.place + reach_chars(part.estimate.pauses)
        part.pieces = self._segment.pieces(part.place, end)
        return part.estimate.so_far([piece.text for piece in part.pieces])

    def _due(self) -> Iterator[Word]:
        part, stopwatch = self._part, self._stopwatch
        if not (placement := part.placement):
            return
        latest = None
        if not part.closed:
            # Audio that came in one piece, as Piper's does, is about to get its boundary.
            in_one_piece = part.arrivals == 1 and part.estimate.pauses.samples == part.seen
            if in_one_piece or not self._live:
                return
            lead_s = max(0.0, stopwatch.playback.dry_at - time.monotonic())
            latest = stopwatch.samples + (NOTICE_S - lead_s) * self._rate
            if latest < self._sample:
                return
            part.starts = self._so_far()
        count = 0
        for start in part.starts:
            if not placement.has_reached(start) or (
                latest is not None and placement.of(start) > latest
            ):
                break
            count += 1
        yield from self._tell(count)

    def _tell(self, count: int) -> Iterator[Word]:
        """The written words that begin with the part's first `count` pieces."""
        part, place = self._part, self._part.place
        for piece, start in zip(part.pieces[:count], part.starts, strict=False):
            if place >= self._next and not self._read_on(ended=part.closed):
                return
            while self._untold and self._untold[0][0] <= place:
                first, last = self._untold.popleft()[1]
                if first >= self._written_end:
                    sample = part.placement.of(start) if part.placement else self._sample
                    self._written_end, self._sample = last, max(self._sample, sample)
                    sentence = self._sentences + self._segment.sentences_before(place)
                    text = self._feed.written(first, last)
                    yield Word(text, first, last, self._sample, not part.exact, sentence)
            place += len(piece.text)

    def _read_on(self, *, ended: bool) -> bool:
        """Finds the written words of the next reading. False if more of that may yet come."""
        segment, written = self._segment, self._feed.written
        pieces = segment.pieces(self._next, self._next + _MAX_READING_CHARS)
        reading = pieces[: reading_end(pieces)]
        places = list(accumulate((len(piece.text) for piece in reading), initial=self._next))
        if places[-1] == segment.chars and not (ended or reading[-1].ends_sentence):
            return False
        words, firsts = written_words(reading, written), [0]
        if len(words) > 1:
            alone = [spoken_form(written(*word), Preparer(self._language)) for word in words]
            firsts = first_pieces(reading, alone)
        self._untold += [(places[first], word) for first, word in zip(firsts, words, strict=False)]
        self._next = places[-1]
        return True
