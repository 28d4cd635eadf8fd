"""One connection to a Wyoming server, on which anything but a proper answer is a `Fault`."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

from wyoming.event import Event, Eventable

from wyoming_vibevoice.engines.remote.faults import CONNECT_S, Fault, reason
from wyoming_vibevoice.errors import SpeechError
from wyoming_vibevoice.events import EventParser, encode_event
from wyoming_vibevoice.tasks import cancel, spawn

MAX_MESSAGE_BYTES = 8 << 20  # some servers send a whole sentence as one chunk
_READ_BYTES = 1 << 16
_EVENTS_IN_A_TURN = 32  # a flood of buffered events would never yield
_GATHER_S = 0.04  # a tenth of the lead that it takes


class Link:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._parser, self._received = EventParser(MAX_MESSAGE_BYTES), 0
        self._following: Event | None = None
        self._caught_up = False
        self._sender: asyncio.Task[None] | None = None
        self._sender_error: Exception | None = None

    async def send(self, *messages: Eventable | Event) -> None:
        """Never fails: `receive` tells why the server has gone, often in its own words."""
        if not self._writer.is_closing():
            events = (each if isinstance(each, Event) else each.event() for each in messages)
            self._writer.write(b"".join(map(encode_event, events)))
            with suppress(OSError):
                await self._writer.drain()

    def send_meanwhile(self, sending: Coroutine[Any, Any, None]) -> None:
        """If `sending` fails, `receive` raises that error as it is."""
        self._sender = spawn(sending)
        self._sender.add_done_callback(self._sender_ended)

    async def receive(self, *, gather: bool = False) -> Event:
        """Audio chunks that have come together are joined, since each has a cost on its way.

        With `gather`, it waits a moment for more of them.
        """
        self._received += 1
        if not self._received % _EVENTS_IN_A_TURN:
            await asyncio.sleep(0)
        try:
            while not (event := self._next()):
                if gather and self._caught_up:
                    await asyncio.sleep(_GATHER_S)
                if not (data := await self._reader.read(_READ_BYTES)):
                    cut = self._parser.mid_message
                    where = "in the middle of a message" if cut else "before the end of its answer"
                    raise Fault(f"it closed the connection {where}")
                self._parser.feed(data)
                self._caught_up = len(data) < _READ_BYTES
        except OSError as error:
            raise Fault(f"the connection was lost: {reason(error)}") from None
        except SpeechError as error:
            raise Fault(str(error)) from None
        finally:
            if self._sender_error:
                raise self._sender_error
        if event.type == "error":
            raise Fault("it answered with an error", str(event.data.get("text") or ""))
        return event

    async def close(self) -> None:
        self._writer.transport.abort()
        await cancel(self._sender)

    def _next(self) -> Event | None:
        event, self._following = self._following or self._parser.next(), None
        if event and event.type == "audio-chunk":
            payloads = [event.payload or b""]
            while (more := self._parser.next()) and (more.type, more.data) == (
                event.type,
                event.data,
            ):
                payloads.append(more.payload or b"")
            event.payload, self._following = b"".join(payloads), more
        return event

    def _sender_ended(self, sender: asyncio.Task[None]) -> None:
        if not sender.cancelled() and isinstance(error := sender.exception(), Exception):
            self._sender_error = error
            self._writer.transport.abort()  # which wakes `receive`


@asynccontextmanager
async def connect(uri: str) -> AsyncIterator[Link]:
    try:
        async with asyncio.timeout(CONNECT_S):
            link = Link(*await _open(uri))
    except TimeoutError:
        raise Fault(f"cannot connect to {address(uri)}: no answer") from None
    except OSError as error:
        raise Fault(f"cannot connect to {address(uri)}: {reason(error)}") from None
    except ValueError:
        raise Fault("its address must be tcp://HOST:PORT or unix://PATH") from None
    try:
        yield link
    finally:
        await link.close()


def address(uri: str) -> str:
    """Without the scheme, and without a login or a query, for which Wyoming has no use."""
    scheme, _, place = uri.partition("://")
    return place if scheme.lower() == "unix" else urlsplit(uri).netloc.rpartition("@")[2]


async def _open(uri: str) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    parts = urlsplit(uri)
    if parts.scheme == "unix":
        return await asyncio.open_unix_connection(address(uri))
    if parts.scheme != "tcp" or not parts.hostname or not parts.port:
        raise ValueError
    return await asyncio.open_connection(parts.hostname, parts.port)
