"""A client's events, held to limits of size and time, and the fields in them."""

import asyncio
from typing import Any

import voluptuous as vol
from wyoming.event import Event

from wyoming_vibevoice.errors import LimitError, RequestError
from wyoming_vibevoice.events import read_limited

MAX_MESSAGE_BYTES = 1 << 20
MAX_NAME_CHARS = 256
SILENCE_S = 120.0  # from a client in mid-request or mid-message

_NAME = vol.Maybe(vol.All(str, vol.Length(max=MAX_NAME_CHARS)))
_TEXT = vol.Schema({vol.Required("text"): str}, extra=vol.ALLOW_EXTRA)
_VOICE = vol.Schema({"voice": vol.Maybe({"name": _NAME, "language": _NAME})}, extra=vol.ALLOW_EXTRA)


async def read_event(reader: asyncio.StreamReader, *, mid_request: bool) -> Event | None:
    """The next event, or None when the client has closed its side."""
    now = asyncio.get_running_loop().time
    try:
        async with asyncio.timeout(SILENCE_S if mid_request else None) as deadline:
            return await read_limited(
                reader, MAX_MESSAGE_BYTES, lambda: deadline.reschedule(now() + SILENCE_S)
            )
    except TimeoutError:
        raise LimitError(f"the client was silent for {SILENCE_S:g} s in mid-request") from None


def text_of(event: Event) -> str:
    return str(_checked(_TEXT, event)["text"])


def voice_of(event: Event) -> tuple[str | None, str | None]:
    """Its name and its language."""
    voice = _checked(_VOICE, event).get("voice") or {}
    return voice.get("name"), voice.get("language")


def _checked(schema: vol.Schema, event: Event) -> Any:
    try:
        return schema(event.data)
    except vol.Invalid as error:
        raise RequestError(f"bad {event.type}: {error}") from None
