"""The streamed answer to a request for speech: bare audio, or server-sent events."""

import asyncio
import base64
import json
from collections.abc import Awaitable
from contextlib import suppress

from aiohttp import HttpVersion11, web

from wyoming_vibevoice.server import limit_send_buffer, reset_connection
from wyoming_vibevoice.server.http.context import CONTEXT
from wyoming_vibevoice.server.http.errors import Failure
from wyoming_vibevoice.server.http.openai.errors import error_fields

CLOSING_S = 1.0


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
                async with asyncio.timeout(CLOSING_S):
                    await self._tell(failure)
        finally:
            # HTTP/1.0 has no final chunk to leave out.
            self._cut(reset=self._request.version < HttpVersion11)

    async def _tell(self, failure: Failure) -> None:
        """Bare audio has no place for it."""

    async def _write(self, data: bytes) -> None:
        if not self.response.prepared:
            limit_send_buffer(self._request.transport)
            await self.response.prepare(self._request)
        await self._in_time(self.response.write(data))

    async def _in_time(self, writing: Awaitable[None]) -> None:
        try:
            async with asyncio.timeout(self._request.app[CONTEXT].limits.unread_s):
                await writing
        except TimeoutError:
            self._cut(reset=True)
            raise ConnectionResetError("the client does not read") from None

    def _cut(self, *, reset: bool) -> None:
        if transport := self._request.transport:
            if reset:
                reset_connection(transport)
            transport.abort()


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
