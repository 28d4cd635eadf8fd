"""One session's messages in both directions, each once and in order, over however many sockets."""

import asyncio
import json
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NoReturn

from aiohttp import WSCloseCode, WSMsgType

from wyoming_vibevoice.client.change import Change
from wyoming_vibevoice.client.server import BROKEN, Server, Socket, abandon
from wyoming_vibevoice.client.values import Message, SpeechError, error_of, unreachable

LAST_RETRY_S = 2.0
MAX_HELD_CHARS = 8 << 20  # more than the longest reply, sent a character at a time
_HEADER_BYTES = 16

Deliver = Callable[[Message | bytes], Awaitable[None]]


class Link:
    def __init__(self, server: Server, socket: Socket, ready: Message) -> None:
        self._server, self._socket = server, socket
        self._session = ready["session"] if "seq" in ready else None
        self._seq: int = ready.get("seq", 0)
        self._unsent: deque[str] = deque()
        self._unconfirmed: deque[str] = deque()
        self._confirmed = self._held_chars = 0
        self._changed = Change()

    @classmethod
    async def open(cls, server: Server) -> "Link":
        try:
            return cls(server, *await server.connect(numbered="true"))
        except SpeechError as error:
            if error.code not in ("busy", "limit"):
                raise
        # The server has room for fewer sessions that can be resumed than for plain ones.
        return cls(server, *await server.connect())

    async def close(self) -> None:
        await self._socket.close()

    def send(self, message: Message) -> int:
        """Gives the count of messages so far."""
        self._unsent.append(text := json.dumps(message))
        self._held_chars += len(text)
        self._changed.announce()
        return self._confirmed + len(self._unconfirmed) + len(self._unsent)

    async def wait_for_room(self) -> None:
        await self._changed.until(lambda: not self._unsent and self._held_chars < MAX_HELD_CHARS)

    def confirm(self, count: int) -> None:
        """The server has that many messages, so they need not be kept."""
        while self._confirmed < count:
            self._held_chars -= len((self._unconfirmed or self._unsent).popleft())
            self._confirmed += 1
        self._changed.announce()

    async def run(self, deliver: Deliver, needed: Callable[[], bool]) -> NoReturn:
        """Raises why the session ended. While `deliver` waits, nothing is read."""
        while True:
            writing = asyncio.create_task(self._write(self._socket))
            try:
                await self._read(deliver)
            finally:
                writing.cancel()
            await abandon(self._socket)
            await self._resume(needed)

    async def _write(self, socket: Socket) -> None:
        with suppress(*BROKEN):  # the reader learns of it too
            while True:
                await self._changed.until(lambda: self._unsent)
                self._unconfirmed.append(self._unsent.popleft())
                await socket.send_str(self._unconfirmed[-1])
                self._changed.announce()

    async def _read(self, deliver: Deliver) -> None:
        """Returns when the connection breaks."""
        while True:
            try:
                kind, data, _ = await self._socket.receive()
            except BROKEN:
                return
            if kind == WSMsgType.BINARY:
                await deliver(self._audio(data))
            elif kind == WSMsgType.TEXT:
                await deliver(self._event(data))
            elif kind == WSMsgType.CLOSE and data == WSCloseCode.SERVICE_RESTART:
                raise SpeechError("the server is shutting down", "unavailable", "Try again later.")
            else:
                return

    def _audio(self, data: bytes) -> bytes:
        if not self._session:
            return data
        self._seq = int.from_bytes(data[:4], "little")
        return data[_HEADER_BYTES:]

    def _event(self, text: str) -> Message:
        event: Message = json.loads(text)
        self._seq = event.get("seq", self._seq)
        if event["type"] == "error" and event["fatal"] and event.get("id") is None:
            raise error_of(event)
        return event

    async def _resume(self, needed: Callable[[], bool]) -> None:
        if not self._session:
            raise unreachable("the connection broke")
        deadline, delay_s = time.monotonic() + self._server.resume_s, self._server.first_retry_s
        while True:
            try:
                self._socket, resumed = await self._server.connect(
                    resume=self._session, after=self._seq
                )
            except SpeechError as error:
                if error.code != "unreachable" or not needed() or time.monotonic() > deadline:
                    raise
                await asyncio.sleep(delay_s)
                delay_s = min(2 * delay_s, LAST_RETRY_S)
            else:
                self._unsent, self._unconfirmed = self._unconfirmed + self._unsent, deque()
                return self.confirm(resumed["received"])
