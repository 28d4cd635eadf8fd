"""The text of one reply: a front door writes it as it arrives, and the reply reads it."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator

from wyoming_vibevoice.errors import LimitError
from wyoming_vibevoice.text import Piece
from wyoming_vibevoice.text.sentences import SentenceCutter

MAX_REPLY_CHARS = 100_000
_SLICE_CHARS = 1000  # prepared in one turn of the event loop


def check_length(chars: int) -> None:
    if chars > MAX_REPLY_CHARS:
        raise LimitError(f"the text is longer than the limit of {MAX_REPLY_CHARS:,} characters")


class TextFeed:
    def __init__(self) -> None:
        self.chars = 0
        self.ended = False
        self._unread: deque[str] = deque()
        self._changed = asyncio.Event()
        self._written_at = 0.0
        self._failure: Exception | None = None

    @classmethod
    def whole(cls, text: str) -> "TextFeed":
        feed = cls()
        feed.write(text)
        feed.end()
        return feed

    def write(self, text: str) -> None:
        self.chars += len(text)
        check_length(self.chars)
        if text:
            self._unread += (text[i : i + _SLICE_CHARS] for i in range(0, len(text), _SLICE_CHARS))
            self._written_at = asyncio.get_running_loop().time()
            self._changed.set()

    def end(self, failure: Exception | None = None) -> None:
        """With a `failure`, the reply raises it in place of going on."""
        self.ended, self._failure = True, failure
        if failure:
            self._unread.clear()
        self._changed.set()

    async def pieces(self) -> AsyncGenerator[Piece]:
        """The prepared text. A pause in the writing ends the sentence, so that it gets heard."""
        cutter = SentenceCutter()
        while self._unread or not self.ended:
            if self._unread:
                pieces = cutter.push(self._unread.popleft())
            else:
                pieces = [] if await self._more_within(cutter.patience_s) else cutter.flush()
            for piece in pieces:
                yield piece
            if self._unread:
                await asyncio.sleep(0)
        if self._failure:
            raise self._failure
        for piece in cutter.flush():
            yield piece

    async def _more_within(self, patience_s: float | None) -> bool:
        self._changed.clear()
        try:
            async with asyncio.timeout_at(patience_s and self._written_at + patience_s):
                await self._changed.wait()
        except TimeoutError:
            pass
        return self._changed.is_set()
