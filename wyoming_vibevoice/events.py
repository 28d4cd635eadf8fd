"""Reads events with the `wyoming` package, which by itself has no limits and hides bad input."""

import asyncio
import operator
from collections.abc import Callable
from typing import cast

from wyoming.event import Event, async_read_event

from wyoming_vibevoice.errors import LimitError, RequestError


async def read_limited(
    reader: asyncio.StreamReader, max_bytes: int, begun: Callable[[], object] = lambda: None
) -> Event | None:
    """The next event, or None when the peer has closed its side. Calls `begun` at its first byte.

    The reader's own limit on a line must be `max_bytes` too.
    """
    message = _Message(reader, max_bytes, begun)
    try:
        event = await async_read_event(cast(asyncio.StreamReader, message))
    except asyncio.IncompleteReadError:
        event, message.cut = None, True
    except (KeyError, TypeError, AttributeError, RecursionError):
        event = None
    if not message.size:
        return None
    if event is None and message.cut:
        raise RequestError("the connection closed in the middle of a message")
    if event is None or not isinstance(event.type, str) or not isinstance(event.data, dict):
        raise RequestError("not a Wyoming message: expected a line of JSON with a type")
    return event


class _Message:
    """The part of a stream reader that `async_read_event` uses, held to one message's limit."""

    def __init__(
        self, reader: asyncio.StreamReader, max_bytes: int, begun: Callable[[], object]
    ) -> None:
        self._reader = reader
        self._max_bytes = max_bytes
        self._begun = begun
        self.size = 0
        self.cut = False

    async def readline(self) -> bytes:
        line = await self._reader.read(1)
        self._begun()
        try:
            line += await self._reader.readline() if line.strip(b"\n") else b""
        except ValueError:  # longer than the reader's own limit
            self._count(self._max_bytes + 1)
        self._count(len(line))
        self.cut = not line.endswith(b"\n")
        return line

    async def readexactly(self, size: int) -> bytes:
        self._count(size)
        # Given a fraction, the reader would wait for that many bytes before it failed.
        return await self._reader.readexactly(operator.index(size))

    def _count(self, size: int) -> None:
        self.size += size
        if self.size > self._max_bytes:
            raise LimitError(f"a message is larger than the limit of {self._max_bytes >> 20} MiB")
