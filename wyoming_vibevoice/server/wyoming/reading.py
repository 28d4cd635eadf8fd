"""Reads events with the `wyoming` package, which by itself has no limits and hides bad input."""

import asyncio
from typing import Any, cast

import voluptuous as vol
from wyoming.event import Event, async_read_event

from wyoming_vibevoice.errors import LimitError, RequestError
from wyoming_vibevoice.speech.casting import Wish

MAX_MESSAGE_BYTES = 1 << 20
SILENCE_S = 120.0  # from a client in mid-request or mid-message

_NAME = vol.Maybe(vol.All(str, vol.Length(max=256)))
_TEXT = vol.Schema({vol.Required("text"): str}, extra=vol.ALLOW_EXTRA)
_VOICE = vol.Schema({"voice": vol.Maybe({"name": _NAME, "language": _NAME})}, extra=vol.ALLOW_EXTRA)


async def read_event(reader: asyncio.StreamReader, *, mid_request: bool) -> Event | None:
    """The next event, or None when the client has closed its side."""
    try:
        async with asyncio.timeout(SILENCE_S if mid_request else None) as deadline:
            message = _Message(reader, deadline)
            event = await async_read_event(cast(asyncio.StreamReader, message))
    except TimeoutError:
        raise LimitError(f"the client was silent for {SILENCE_S:g} s in mid-request") from None
    except asyncio.IncompleteReadError:
        raise RequestError("the connection closed in the middle of a message") from None
    except (KeyError, TypeError, AttributeError, RecursionError):
        event = None
    if not message.size:
        return None
    if event is None or not isinstance(event.type, str) or not isinstance(event.data, dict):
        raise RequestError("not a Wyoming message: expected a line of JSON with a type")
    return event


def text_of(event: Event) -> str:
    return str(_checked(_TEXT, event)["text"])


def wish_of(event: Event) -> Wish:
    voice = _checked(_VOICE, event).get("voice") or {}
    return Wish(voice.get("name"), voice.get("language"))


def _checked(schema: vol.Schema, event: Event) -> Any:
    try:
        return schema(event.data)
    except vol.Invalid as error:
        raise RequestError(f"bad {event.type}: {error}") from None


class _Message:
    """The part of a stream reader that `async_read_event` uses, held to one message's limits."""

    def __init__(self, reader: asyncio.StreamReader, deadline: asyncio.Timeout) -> None:
        self._reader = reader
        self._deadline = deadline
        self.size = 0

    async def readline(self) -> bytes:
        line = await self._reader.read(1)
        self._deadline.reschedule(asyncio.get_running_loop().time() + SILENCE_S)
        try:
            line += await self._reader.readline() if line.strip(b"\n") else b""
        except ValueError:  # longer than the reader's own limit
            self._count(MAX_MESSAGE_BYTES + 1)
        self._count(len(line))
        return line

    async def readexactly(self, size: int) -> bytes:
        self._count(size)
        return await self._reader.readexactly(size)

    def _count(self, size: int) -> None:
        self.size += size
        if self.size > MAX_MESSAGE_BYTES:
            raise LimitError(f"a message is larger than the limit of {MAX_MESSAGE_BYTES >> 20} MiB")
