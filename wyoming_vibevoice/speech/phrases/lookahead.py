"""Holds a reply's text back, briefly, while it may turn out to be a pinned phrase."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from itertools import pairwise
from typing import Self

from wyoming_vibevoice.audio.recording import Recording
from wyoming_vibevoice.speech.feed import TextFeed
from wyoming_vibevoice.speech.limits import ReplyLimits
from wyoming_vibevoice.speech.phrases.breaks import wording_of
from wyoming_vibevoice.speech.phrases.pins import Pins, VoicePins, likeness
from wyoming_vibevoice.store.book import MAX_CHARACTERS
from wyoming_vibevoice.tasks import cancel, spawn
from wyoming_vibevoice.text import Pause, Piece

_PACE_S = 0.5  # until the writer's pace can be told
_SLOWING = 1.15  # allowed for, so that a close call is given up early and not at the end
_GLANCE_S = 0.02  # between looks at whether the feed has drained


def too_slow(arrivals: list[float], words: int, hold_s: float) -> bool:
    """Whether a phrase of so many words would outlast `hold_s`, given when those so far came."""
    gaps = sorted(later - earlier for earlier, later in pairwise(arrivals))
    elapsed_s, usual = sum(gaps), gaps[:-1]  # one hitch says nothing about the pace
    to_come = words - len(arrivals) - 1  # the preparer has the next one already
    if elapsed_s < _PACE_S or not usual or to_come <= 0:
        return False
    return elapsed_s + to_come * _SLOWING * sum(usual) / len(usual) > hold_s


class Lookahead:
    """Gives the pieces of `source`, including those that it has read ahead."""

    def __init__(
        self,
        source: AsyncIterator[Piece | Pause],
        feed: TextFeed,
        pins: Pins,
        limits: ReplyLimits,
    ) -> None:
        self._source, self._feed, self._pins = source, feed, pins
        self._limits = limits
        self._held: deque[Piece | Pause] = deque()
        # A task, because a timeout around the source itself would end it.
        self._reading: asyncio.Task[Piece | Pause | None] | None = None
        self._parts: deque[Recording] = deque()  # for the next segments

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Piece | Pause:
        if self._held:
            return self._held.popleft()
        piece = await (self._reading or self._read())
        self._reading = None
        if piece is None:
            raise StopAsyncIteration
        return piece

    def put_back(self, piece: Piece | Pause) -> None:
        self._held.appendleft(piece)

    async def aclose(self) -> None:
        await cancel(self._reading)

    async def pinned(self, first: Piece, among: list[VoicePins]) -> Recording | None:
        """The audio for the segment that begins with `first`, the piece that was given last."""
        if among and not self._parts:
            await self._match(first, among)
        return self._parts.popleft() if self._parts else None

    async def _match(self, first: Piece, among: list[VoicePins]) -> None:
        """The longest pinned phrase wins."""
        for pieces in reversed(await self._whole_phrases(first, among)):
            written = self._feed.written(0, 2 * MAX_CHARACTERS)
            found = await asyncio.to_thread(self._pins.match, among, wording_of(pieces), written)
            if found:
                self._parts.extend(found.parts)
                last_read = len(pieces) > len(self._held)
                if isinstance(pieces[-1], Piece) and last_read and not self._at_end:
                    self._held.append(Pause(0))  # what is written later is spoken apart
                return

    async def _whole_phrases(
        self, first: Piece, among: list[VoicePins]
    ) -> list[list[Piece | Pause]]:
        """Each run of pieces that is a pinned phrase, up to a pause, a style or the last so far."""
        now = asyncio.get_running_loop().time
        arrivals = [now()]
        words = {spoken: alike[0].words for pins in among for spoken, alike in pins.items()}
        possible = list(words)
        pieces: list[Piece | Pause] = [first]
        whole, speaker = [], first.style.speaker
        while True:
            last, spoken = pieces[-1], likeness(wording_of(pieces))
            before = pieces[-2] if len(pieces) > 1 else last
            restyled = (
                isinstance(last, Piece) and isinstance(before, Piece) and last.style != before.style
            )
            if restyled and likeness(wording_of(pieces[:-1])) in possible:
                whole.append(pieces[:-1])
            possible = [each for each in possible if each.startswith(spoken)]
            if isinstance(last, Pause):
                if spoken in possible:
                    whole.append(pieces.copy())
                    possible = [each for each in possible if each != spoken]
                if not last.seconds and last.sound is None:  # the writer wants it heard now
                    return whole
            if not possible or (isinstance(last, Piece) and last.style.speaker != speaker):
                return whole
            fewest = min(words[each] for each in possible)
            if not self._feed.ended and too_slow(arrivals, fewest, self._limits.pin_hold_s):
                return whole
            all_written = len(arrivals) + 1 >= fewest
            if len(pieces) > len(self._held) and not await self._hold_another(
                arrivals[0], all_written
            ):
                ended = isinstance(last, Piece) and last.ends_sentence and not self._failed
                return [*whole, pieces] if ended and spoken in possible else whole
            pieces.append(self._held[len(pieces) - 1])
            if isinstance(pieces[-1], Piece):
                arrivals.append(now())

    async def _hold_another(self, began_at: float, all_written: bool) -> bool:
        """False if the text has ended, or keeps us waiting."""
        reading = self._reading = self._reading or spawn(self._read())
        feed = self._feed
        while not reading.done():
            now = asyncio.get_running_loop().time()
            hold_s, lull_s = (
                began_at + self._limits.pin_hold_s - now,
                max(began_at, feed.written_at) + self._limits.pin_lull_s - now,
            )
            if feed.ended:
                await asyncio.wait([reading])
            elif hold_s > 0 and (lull_s > 0 or not feed.drained):
                await asyncio.wait([reading], timeout=min(hold_s, max(lull_s, _GLANCE_S)))
            elif (
                all_written
                and not feed.drained
                and now - feed.written_at >= self._limits.pin_quiet_s
            ):
                feed.flush()  # time is up, and only the preparer's patience is in the way
                await asyncio.wait([reading])
            else:
                return False
        if self._failed or (piece := reading.result()) is None:
            return False
        self._held.append(piece)
        self._reading = None
        return True

    async def _read(self) -> Piece | Pause | None:
        return await anext(self._source, None)

    @property
    def _failed(self) -> bool:
        return bool(self._reading and self._reading.done() and self._reading.exception())

    @property
    def _at_end(self) -> bool:
        reading = self._reading
        return bool(reading and reading.done() and not self._failed and not reading.result())
