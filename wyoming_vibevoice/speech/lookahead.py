"""Holds a reply's text back, briefly, while it may turn out to be a pinned phrase."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from typing import Self

from wyoming_vibevoice.audio.recording import Recording
from wyoming_vibevoice.speech.breaks import without_breaks, wording_of
from wyoming_vibevoice.speech.casting import Cast
from wyoming_vibevoice.speech.feed import TextFeed
from wyoming_vibevoice.speech.order import Order
from wyoming_vibevoice.speech.pins import Pins, VoicePins
from wyoming_vibevoice.store.book import MAX_CHARACTERS
from wyoming_vibevoice.tasks import cancel, spawn
from wyoming_vibevoice.text import Pause, Piece

LULL_S = 1.0  # without more text
HOLD_S = 4.0  # in all


class Lookahead:
    """Gives the pieces of `source`, including those that it has read ahead."""

    def __init__(
        self,
        source: AsyncIterator[Piece | Pause],
        feed: TextFeed,
        pins: Pins,
        cast: Cast,
        order: Order,
    ) -> None:
        self._source, self._feed, self._pins = source, feed, pins
        self._cast, self._order = cast, order
        self._held: deque[Piece | Pause] = deque()
        # A task, because a timeout around the source itself would end it.
        self._reading: asyncio.Task[Piece | Pause | None] | None = None
        self._parts: deque[Recording] = deque()  # for the next stretches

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

    async def aclose(self) -> None:
        await cancel(self._reading)

    async def pinned(self, first: Piece) -> Recording | None:
        """The audio for the stretch that begins with `first`, the piece that was given last."""
        if not self._parts:
            among = await asyncio.to_thread(self._pins.of_reply, self._cast, self._order)
            if among:
                await self._match(first, among)
        return self._parts.popleft() if self._parts else None

    async def _match(self, first: Piece, among: list[VoicePins]) -> None:
        """The longest pinned phrase wins."""
        for pieces in reversed(await self._whole_phrases(first, among)):
            written = self._feed.written(0, 2 * MAX_CHARACTERS)
            found = await asyncio.to_thread(self._pins.match, among, wording_of(pieces), written)
            if found:
                self._parts.extend(found.parts)
                if isinstance(pieces[-1], Piece) and not self._at_end:
                    self._held.append(Pause(0))  # what is written later is spoken apart
                return

    async def _whole_phrases(
        self, first: Piece, among: list[VoicePins]
    ) -> list[list[Piece | Pause]]:
        """Each run of pieces that is a pinned phrase, and is followed by a pause or nothing yet."""
        began_at = asyncio.get_running_loop().time()
        possible = [spoken for pins in among for spoken in pins]
        pieces: list[Piece | Pause] = [first]
        whole = []
        while True:
            last, spoken = pieces[-1], without_breaks(wording_of(pieces))
            possible = [each for each in possible if each.startswith(spoken)]
            if isinstance(last, Pause):
                if spoken in possible:
                    whole.append(pieces.copy())
                    possible = [each for each in possible if each != spoken]
                if not last.seconds:  # the writer wants it heard now
                    return whole
            if not possible:
                return whole
            if len(pieces) > len(self._held) and not await self._hold_another(began_at):
                ended = isinstance(last, Piece) and last.ends_sentence and not self._failed
                return [*whole, pieces] if ended and spoken in possible else whole
            pieces.append(self._held[len(pieces) - 1])

    async def _hold_another(self, began_at: float) -> bool:
        """False if the text has ended, or keeps us waiting."""
        reading = self._reading = self._reading or spawn(self._read())
        while not reading.done():
            deadline = min(began_at + HOLD_S, max(began_at, self._feed.written_at) + LULL_S)
            wait_s = deadline - asyncio.get_running_loop().time()
            if wait_s <= 0 and not self._feed.ended:
                return False
            await asyncio.wait([reading], timeout=None if self._feed.ended else wait_s)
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
