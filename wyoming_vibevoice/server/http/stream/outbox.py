"""Where a session's messages go: its socket, and for a numbered session the next one too."""

import asyncio
import json
import struct
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

from aiohttp import web

from wyoming_vibevoice.audio.playback import Playback
from wyoming_vibevoice.errors import LimitError, ResumeError
from wyoming_vibevoice.server.limits import ServerLimits
from wyoming_vibevoice.tasks import Change

_MESSAGE_BYTES = 64  # what Python needs for one, besides its content
_NUMBERS = struct.Struct("<IIQ")

Message = str | bytes


async def write(socket: web.WebSocketResponse, message: Message, unread_s: float) -> None:
    """Waits while the client's socket is full."""
    try:
        async with asyncio.timeout(unread_s):
            await (
                socket.send_str(message) if isinstance(message, str) else socket.send_bytes(message)
            )
    except TimeoutError:
        raise LimitError(f"the client read nothing for {unread_s:g} s") from None


class Outbox:
    """Messages are queued at once, so their order is certain, and one task sends them.

    Who may queue many, waits for `sent` after each.
    """

    def __init__(self, limits: ServerLimits, *, numbered: bool) -> None:
        self._limits = limits
        self.numbered = numbered
        self.playback = Playback()  # of all replies' audio, one after another
        self.speaks_demo = False  # its client may be Microsoft's demo page
        self._messages: deque[Message] = deque()  # those that are kept, then the unsent
        self._last = 0  # the seq of the newest
        self._sent = 0  # and of the newest that has been written to the socket
        self._kept_bytes = 0
        self._changed = Change()

    def event(self, kind: str, fields: Mapping[str, Any]) -> None:
        numbers = {"seq": self._last + 1} if self.numbered else {}
        self._queue(json.dumps({"type": kind, **fields, **numbers}))

    def demo_log(self, event: str, **data: object) -> None:
        if self.speaks_demo:
            timestamp = datetime.now().isoformat(" ", "milliseconds")
            self.event("log", {"event": event, "data": data, "timestamp": timestamp})

    def audio(self, data: bytes, reply: int, sample: int) -> None:
        self._queue(_NUMBERS.pack(self._last + 1, reply, sample) + data if self.numbered else data)

    @property
    def unsent(self) -> int:
        return self._last - self._sent

    async def sent(self, at_most_unsent: int = 0) -> None:
        await self._changed.until(lambda: self.unsent <= at_most_unsent)

    def check_holds(self, after: int) -> None:
        oldest = self._last - len(self._messages)
        if not oldest <= after <= self._last:
            raise ResumeError(f"after must be from {oldest} to {self._last} for this session")

    def rewind(self, after: int) -> None:
        self.check_holds(after)
        self._sent = after
        self._changed.announce()

    async def send_to(self, socket: web.WebSocketResponse) -> None:
        """Until the connection is gone."""
        with suppress(ConnectionError):
            while await self._changed.until(lambda: self.unsent):
                message = self._messages[-self.unsent]
                self._sent += 1  # even if the wait for room is cut short
                await write(socket, message, self._limits.unread_s)
                self._forget_the_oldest()
                self._changed.announce()

    def _queue(self, message: Message) -> None:
        self._messages.append(message)
        self._last += 1
        self._kept_bytes += len(message) + _MESSAGE_BYTES
        self._changed.announce()

    def _forget_the_oldest(self) -> None:
        limit = self._limits.resume_bytes if self.numbered else 0
        while self._kept_bytes > limit and len(self._messages) > self.unsent:
            self._kept_bytes -= len(self._messages.popleft()) + _MESSAGE_BYTES
