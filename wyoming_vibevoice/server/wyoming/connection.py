"""One client: its events in, its replies out, and an `error` before any untimely end.

Home Assistant takes a closed socket for success, and caches the cut-off audio.
"""

import asyncio
import logging
import os
import socket
import time
from collections.abc import Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal

import numpy as np
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.error import Error
from wyoming.event import Event, Eventable
from wyoming.ping import Pong
from wyoming.tts import SynthesizeStopped

from wyoming_vibevoice.audio import SAMPLE_BYTES, to_pcm
from wyoming_vibevoice.errors import LimitError, RequestError, ShutdownError, SpeechError, explain
from wyoming_vibevoice.events import encode_event
from wyoming_vibevoice.server import reset_connection
from wyoming_vibevoice.server.limits import ServerLimits
from wyoming_vibevoice.server.wyoming.info import describe
from wyoming_vibevoice.server.wyoming.reading import (
    EventReader,
    request_of,
    text_of,
    wants_progress,
)
from wyoming_vibevoice.speech.events import Progress
from wyoming_vibevoice.speech.feed import TextFeed
from wyoming_vibevoice.speech.reply import Reply
from wyoming_vibevoice.speech.service import SpeechService
from wyoming_vibevoice.tasks import cancel

_LOGGER = logging.getLogger(__name__)

HANG_UP_POLL_S = 0.02
_ERROR_BUFFER_BYTES = 1 << 20
_STOP, _STOPPED = encode_event(AudioStop().event()), encode_event(SynthesizeStopped().event())


@dataclass
class _Request:
    feed: TextFeed
    streamed: bool
    format: tuple[int, int, int] = field(init=False)
    reply: Reply = field(init=False)
    task: asyncio.Task[None] = field(init=False)
    repeated_text: str = ""
    audio: Literal["to come", "started", "stopped"] = "to come"

    def start(self) -> bytes:
        """The `audio-start` event, unless that has been sent."""
        if self.audio != "to come":
            return b""
        self.audio = "started"
        return _encoded(AudioStart(*self.format))


class Connection:
    def __init__(
        self,
        service: SpeechService,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        limits: ServerLimits,
        on_error: Callable[["Connection"], None],
    ) -> None:
        self._limits, self._on_error = limits, on_error
        self._service = service
        self._reader = reader
        self._writer = writer
        self._socket = writer.get_extra_info("socket")
        self.peer: tuple[str, int] | None = writer.get_extra_info("peername")
        self.active_at = time.monotonic()  # of its last event, or the end of its last reply
        self._request: _Request | None = None
        self._outcome: asyncio.Future[Exception | None] = asyncio.Future()

    @property
    def idle(self) -> bool:
        return not self._outcome.done() and (not self._request or self._request.task.done())

    @property
    def stalled_s(self) -> float:
        """For how long its reply has had nothing to say or to play, and the client sent nothing."""
        request = None if self._outcome.done() else self._open_request
        if not (request and request.streamed and request.feed.used_up):
            return 0
        return time.monotonic() - max(self.active_at, request.reply.stopwatch.playback.dry_at)

    def drop(self) -> None:
        """Cuts short the wait for one that has only its error left to read."""
        reset_connection(self._writer.transport)

    def end(self, error: Exception | None) -> None:
        """Make `run` finish, telling the client of `error`. The first cause counts."""
        if not self._outcome.done():
            self._outcome.set_result(error)
            if error:
                self._on_error(self)

    async def finish(self) -> None:
        """Wait for the reply in progress, if there is one."""
        if self._request:
            await asyncio.wait([self._request.task])

    async def run(self) -> None:
        listening = asyncio.create_task(self._listen())
        try:
            error = await self._outcome
            await cancel(listening, self._request.task if self._request else None)
            if isinstance(error, ConnectionError):
                _LOGGER.debug("A client hung up: %s", explain(error))
            elif error:
                await self._report(error)
        finally:
            await self._close()

    async def _listen(self) -> None:
        events = EventReader(self._reader, self._limits.silence_s)
        try:
            while event := await events.read(mid_request=bool(self._open_request)):
                self.active_at = time.monotonic()
                await self._handle(event)
            await self._after_last_event()
        except Exception as error:
            self.end(error)
        self.end(None)

    async def _after_last_event(self) -> None:
        """Clients like `nc -N` close their sending side after asking, and still listen.

        Only a write tells them from one that has gone, whose system answers with a reset.
        """
        if not (request := self._request) or request.task.done():
            return
        if not request.feed.ended:
            raise _HungUpError("the client closed the connection in mid-reply")
        if request.audio != "stopped":
            await self._write(request.start() or _encoded(AudioChunk(*request.format, audio=b"")))
        while not request.task.done():
            if self._writer.is_closing():
                raise ConnectionResetError
            if number := self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                raise ConnectionResetError(os.strerror(number))
            await asyncio.wait([request.task], timeout=HANG_UP_POLL_S)

    @property
    def _open_request(self) -> _Request | None:
        """The streamed request whose text is still arriving."""
        return self._request if self._request and not self._request.feed.ended else None

    async def _handle(self, event: Event) -> None:
        request = self._open_request
        match event.type:
            case "describe":
                traits = event.data.get("traits") is True
                await self._send(await describe(self._service, self._limits, traits=traits))
            case "ping":
                await self._send(Pong(_echo(event)))
            case "synthesize" if request:
                request.repeated_text = text_of(event)  # sent for servers that do not stream
            case "synthesize":
                await self._begin(_Request(TextFeed.whole(text_of(event)), False), event)
            case "synthesize-start" if not request:
                await self._begin(_Request(TextFeed(), True), event)
            case "synthesize-chunk" if request:
                request.feed.write(text_of(event))
            case "synthesize-stop" if request:
                if not request.feed.chars:
                    request.feed.write(request.repeated_text)
                request.feed.end()
            case "synthesize-start":
                raise RequestError("synthesize-start came before the last request's stop")
            case "synthesize-chunk" | "synthesize-stop":
                raise RequestError(f"{event.type} came without synthesize-start")

    async def _begin(self, request: _Request, event: Event) -> None:
        if self._request:
            request_of(event, self._service.settings)  # a bad one is refused without waiting
            await self._request.task  # replies on one connection go out in turn
        if not self._outcome.done():
            asked = request_of(event, self._service.settings)
            reply = request.reply = self._service.reply(request.feed, asked)
            request.format = (reply.sample_rate, SAMPLE_BYTES, 1)
            request.task = asyncio.create_task(self._speak(request, reply, wants_progress(event)))
            self._request = request

    async def _speak(self, request: _Request, reply: Reply, tell_progress: bool) -> None:
        # In a task of its own, so that text, pings and a hang-up are read meanwhile.
        try:
            async with aclosing(reply.events()) as events:
                async for event in events:
                    if isinstance(event, np.ndarray):
                        header = _chunk_header(request.format, len(event))
                        await self._write(request.start() + header + to_pcm(event))
                    elif tell_progress and isinstance(event, Progress):
                        progress = {"chars": event.chars, "faithful": event.faithful}
                        await self._send(Event("synthesize-progress", progress))
            request.audio = "stopped"
            await self._write(_STOP + _STOPPED if request.streamed else _STOP)
            self.active_at = time.monotonic()
        except Exception as error:
            self.end(error)

    async def _send(self, message: Eventable | Event) -> None:
        await self._write(_encoded(message))

    async def _write(self, data: bytes) -> None:
        transport = self._writer.transport
        transport.write(data)
        if not (transport.get_write_buffer_size() or transport.is_closing()):
            return
        try:
            async with asyncio.timeout(self._limits.unread_s):
                await self._writer.drain()
        except TimeoutError:
            raise LimitError(f"the client read nothing for {self._limits.unread_s:g} s") from None

    async def _report(self, error: Exception) -> None:
        foreseen = isinstance(error, SpeechError)
        ordinary = isinstance(error, _HungUpError | IdleError | ShutdownError)
        level = logging.DEBUG if ordinary else logging.WARNING
        _LOGGER.log(
            level, "Ending a connection: %s", explain(error), exc_info=not foreseen and error
        )
        code = error.code if isinstance(error, SpeechError) else SpeechError.code
        with suppress(OSError):  # which includes the timeout
            # With room for all that is queued, the system delivers it even after we have gone.
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _ERROR_BUFFER_BYTES)
            async with asyncio.timeout(self._limits.refused_s):
                self._writer.write(_encoded(Error(_sendable(explain(error)), code)))
                await self._writer.drain()
                # Closing with unread input would reset the connection, and the event with it.
                self._writer.write_eof()
                while await self._reader.read(1 << 16):
                    pass

    async def _close(self) -> None:
        self._writer.close()
        try:
            async with asyncio.timeout(
                self._limits.refused_s if self._outcome.result() else self._limits.unread_s
            ):
                await self._writer.wait_closed()
        except OSError:
            reset_connection(self._writer.transport)


class IdleError(LimitError):
    """It costs no reply, and may come by the hundred, so it is counted and not logged."""


class _HungUpError(RequestError):
    """Ordinary enough not to be logged."""


def _encoded(message: Eventable | Event) -> bytes:
    return encode_event(message if isinstance(message, Event) else message.event())


@lru_cache(maxsize=64)
def _chunk_header(format: tuple[int, int, int], samples: int) -> bytes:
    """All of an `audio-chunk` but its audio. Most chunks have the same length."""
    audio = bytes(samples * SAMPLE_BYTES)
    return _encoded(AudioChunk(*format, audio=audio)).removesuffix(audio)


def _echo(ping: Event) -> str | None:
    text = ping.data.get("text")
    return _sendable(text) if isinstance(text, str) else None


def _sendable(text: str) -> str:
    """JSON can carry lone surrogates in, but UTF-8 cannot carry them out."""
    return text.encode(errors="replace").decode()
