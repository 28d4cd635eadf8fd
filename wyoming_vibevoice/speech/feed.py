"""The text of one reply: a front door writes it as it arrives, and the reply reads it."""

import asyncio
import io
from collections import deque
from collections.abc import AsyncGenerator

from wyoming_vibevoice.errors import LimitError
from wyoming_vibevoice.speech.limits import ReplyLimits
from wyoming_vibevoice.text import Pause, Piece
from wyoming_vibevoice.text.preparer import Preparer

MAX_REPLY_CHARS = 100_000
_SLICE_CHARS = 300  # prepared in one turn of the event loop
_PACE_WRITES = 8  # by which the writer's pace is judged


def check_length(chars: int) -> None:
    if chars > MAX_REPLY_CHARS:
        raise LimitError(f"the text is longer than the limit of {MAX_REPLY_CHARS:,} characters")


async def _prepare(preparer: Preparer, text: str, *, final: bool = False) -> list[Piece | Pause]:
    reads_files = preparer.write(text, final=final)
    return await asyncio.to_thread(preparer.read) if reads_files else preparer.read()


async def _stall(preparer: Preparer) -> list[Piece | Pause]:
    return await asyncio.to_thread(preparer.stall) if preparer.reads_files else preparer.stall()


class TextFeed:
    def __init__(self) -> None:
        self.chars = 0
        self.ended = False
        self.began_at: float | None = None  # when the first text came
        self.written_at = 0.0  # when the latest came
        self.drained = False  # the reader has had every word so far
        self.used_up = False  # and has read on past a lull, so it has spoken them too
        self._written = io.StringIO(newline="")
        self._unread: deque[tuple[str, float]] = deque()  # with its time; "" is a flush
        self._first_read: list[tuple[str, float]] | None = []  # kept until the first piece is out
        self._in_sentence = False  # where the latest text ended
        self._gaps_s: deque[float] = deque(maxlen=_PACE_WRITES)  # between writes in mid-sentence
        self._changed = asyncio.Event()
        self._failure: Exception | None = None

    @classmethod
    def whole(cls, text: str) -> "TextFeed":
        feed = cls()
        feed.write(text)
        feed.end()
        return feed

    @property
    def short_and_whole(self) -> bool:
        """Preparing all of it first would not delay its audio."""
        return self.ended and self.chars <= _SLICE_CHARS

    def write(self, text: str) -> None:
        check_length(self.chars + len(text))
        now = asyncio.get_running_loop().time()
        if self._in_sentence:
            self._gaps_s.append(now - self.written_at)
        self.written_at, self._in_sentence = now, text.rstrip()[-1:].isalnum()
        self._written.seek(self.chars)
        self.chars += self._written.write(text)
        self.began_at = self.began_at or (now if text else None)
        for start in range(0, len(text), _SLICE_CHARS):
            self._unread.append((text[start : start + _SLICE_CHARS], now))
            self._changed.set()

    def written(self, start: int, end: int) -> str:
        self._written.seek(start)
        return self._written.read(max(0, end - start))

    def flush(self) -> None:
        """Have the text so far spoken to its end, without waiting for more."""
        if not self._unread or self._unread[-1][0]:
            self._unread.append(("", 0.0))
            self._changed.set()

    def end(self, failure: Exception | None = None) -> None:
        """With a `failure`, the reply raises it in place of going on."""
        self.ended, self._failure = True, failure
        if failure:
            self._unread.clear()
        self._changed.set()

    def rewind(self) -> None:
        """For another preparer. Only while no more than one piece has been taken."""
        assert self._first_read is not None
        if not self._failure:
            self._unread.extendleft(reversed(self._first_read))
        self._first_read = None

    async def ends_within(self, wait_s: float) -> bool:
        """False as soon as more is written. Nothing else may be waiting for the text."""
        if not self.ended:
            await self._more_by(asyncio.get_running_loop().time() + wait_s)
        return self.ended

    async def pieces(
        self, preparer: Preparer, limits: ReplyLimits
    ) -> AsyncGenerator[Piece | Pause]:
        """The prepared text.

        A lull in the writing ends the sentence, so that it gets heard, and a longer one gives a
        `Pause` of no length. Text that is not spoken, such as thinking, counts as a lull.
        """
        words_at, idle, self.used_up = 0.0, True, True
        while self._unread or not self.ended:
            ready: list[Piece | Pause] = []
            if self._unread and not self._unread[0][0]:
                self._next_unread()
                ready, idle = [*await _stall(preparer), Pause(0)], True
            elif self._unread:
                (text, written_at), known = self._next_unread(), preparer.chars_to_speak
                ready = await _prepare(preparer, text)
                if preparer.chars_to_speak > known:
                    words_at, idle = written_at, False
            elif preparer.holding:
                patience_s = self._sentence_s(limits) if preparer.looks_finished else limits.stall_s
                if not await self._more_by(words_at + patience_s):
                    ready = await _stall(preparer)
            else:
                self.drained = True
                if not await self._more_by(None if idle else words_at + limits.idle_s):
                    ready, idle = [Pause(0)], True
                self.drained = False
            for piece in ready:
                self.used_up = False
                yield piece
                self.used_up, self._first_read = isinstance(piece, Pause), None
            if self._unread:
                await asyncio.sleep(0)
        if self._failure:
            raise self._failure
        for piece in await _prepare(preparer, "", final=True):
            self.used_up = False
            yield piece

    def _sentence_s(self, limits: ReplyLimits) -> float:
        """A slow writer takes as long over the dot in "example.com" as over any other token."""
        gap_s = max((gap_s for gap_s in self._gaps_s if gap_s < limits.stall_s), default=0)
        return max(limits.sentence_s, min(2 * gap_s, limits.stall_s))

    def _next_unread(self) -> tuple[str, float]:
        if self._first_read is not None:
            self._first_read.append(self._unread[0])
        return self._unread.popleft()

    async def _more_by(self, deadline: float | None) -> bool:
        self._changed.clear()
        try:
            async with asyncio.timeout_at(deadline):
                await self._changed.wait()
        except TimeoutError:
            pass
        return self._changed.is_set()
