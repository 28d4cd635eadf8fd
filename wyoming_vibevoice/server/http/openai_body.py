"""The streamed answer to a request for speech: bare audio, or server-sent events."""

import asyncio
import base64
import json
import socket
import struct
from collections.abc import Awaitable
from contextlib import suppress

from aiohttp import HttpVersion11, web

from wyoming_vibevoice.server.http.failures import Failure
from wyoming_vibevoice.server.http.openai_errors import error_fields

UNREAD_S = 120.0
FAREWELL_S = 1.0
# For the kernel and for asyncio each: left alone, they would queue minutes for a deaf client.
SEND_BUFFER_BYTES = 32 << 10


class Body:
    """Holds the status line until the first audio, so that a failure before it has its own."""

    def __init__(self, request: web.Request) -> None:
        # Unless told otherwise, nginx collects an answer before it passes it on.
        self.response = web.StreamResponse(headers={"X-Accel-Buffering": "no"})
        self._request = request

    @property
    def gone(self) -> bool:
        return self._request.transport is None or self._request.transport.is_closing()

    def announce(self, content_type: str) -> None:
        self.response.content_type = content_type

    async def send(self, audio: bytes) -> None:
        if audio:
            await self._write(audio)

    async def end(self) -> None:
        await self._in_time(self.response.write_eof())

    async def fail(self, failure: Failure) -> None:
        """Cuts the connection, since a proper end would pass for success."""
        try:
            with suppress(ConnectionError, TimeoutError):
                async with asyncio.timeout(FAREWELL_S):
                    await self._tell(failure)
        finally:
            # HTTP/1.0 has no final chunk to leave out.
            self._cut(reset=self._request.version < HttpVersion11)

    async def _tell(self, failure: Failure) -> None:
        """Bare audio has no place for it."""

    async def _write(self, data: bytes) -> None:
        if not self.response.prepared:
            self._hold_little()
            await self.response.prepare(self._request)
        await self._in_time(self.response.write(data))

    async def _in_time(self, writing: Awaitable[None]) -> None:
        try:
            async with asyncio.timeout(UNREAD_S):
                await writing
        except TimeoutError:
            self._cut(reset=True)
            raise ConnectionResetError("the client does not read") from None

    def _hold_little(self) -> None:
        self._set_option(socket.SO_SNDBUF, struct.pack("i", SEND_BUFFER_BYTES))
        if transport := self._request.transport:
            transport.set_write_buffer_limits(SEND_BUFFER_BYTES)

    def _cut(self, *, reset: bool) -> None:
        if reset:
            self._set_option(socket.SO_LINGER, struct.pack("ii", 1, 0))
        if transport := self._request.transport:
            transport.abort()

    def _set_option(self, option: int, value: bytes) -> None:
        if raw := self._request.get_extra_info("socket"):
            with suppress(OSError):  # the client may be gone already
                raw.setsockopt(socket.SOL_SOCKET, option, value)


class EventBody(Body):
    CONTENT_TYPE = "text/event-stream"

    def announce(self, content_type: str) -> None:
        super().announce(self.CONTENT_TYPE)

    async def send(self, audio: bytes) -> None:
        if audio:
            await self._event("speech.audio.delta", audio=base64.b64encode(audio).decode())

    async def end(self) -> None:
        # Clients insist on the field, but nothing is billed here.
        usage = dict.fromkeys(("input_tokens", "output_tokens", "total_tokens"), 0)
        await self._event("speech.audio.done", usage=usage)
        await super().end()

    async def _tell(self, failure: Failure) -> None:
        await self._event("error", error=error_fields(failure))
        if transport := self._request.transport:
            transport.set_write_buffer_limits(0)  # so that draining waits for the last byte
            await self._request.writer.drain()

    async def _event(self, kind: str, **fields: object) -> None:
        await self._write(f"data: {json.dumps({'type': kind, **fields})}\n\n".encode())
