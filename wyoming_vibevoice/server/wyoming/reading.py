"""A client's events, held to limits of size and time, and the fields in them."""

import asyncio
from typing import Any

import voluptuous as vol
from wyoming.event import Event

from wyoming_vibevoice.engines.request import SpeechRequest
from wyoming_vibevoice.errors import LimitError, RequestError
from wyoming_vibevoice.events import read_limited
from wyoming_vibevoice.priority import Priority
from wyoming_vibevoice.settings import Settings

MAX_MESSAGE_BYTES = 1 << 20
MAX_NAME_CHARS = 256

_PRIORITIES = {priority.name.lower(): priority for priority in Priority}
_NAME = vol.Maybe(vol.All(str, vol.Length(max=MAX_NAME_CHARS)))
_TEXT = vol.Schema({vol.Required("text"): str}, extra=vol.ALLOW_EXTRA)
_VOICE = vol.Schema({"voice": vol.Maybe({"name": _NAME, "language": _NAME})}, extra=vol.ALLOW_EXTRA)


async def read_event(
    reader: asyncio.StreamReader, silence_s: float, *, mid_request: bool
) -> Event | None:
    """The next event, or None when the client has closed its side."""
    now = asyncio.get_running_loop().time
    try:
        async with asyncio.timeout(silence_s if mid_request else None) as deadline:
            return await read_limited(
                reader, MAX_MESSAGE_BYTES, lambda: deadline.reschedule(now() + silence_s)
            )
    except TimeoutError:
        raise LimitError(f"the client was silent for {silence_s:g} s in mid-request") from None


def text_of(event: Event) -> str:
    return str(_checked(_TEXT, event)["text"])


def request_of(event: Event, settings: Settings) -> SpeechRequest:
    voice = _checked(_VOICE, event).get("voice") or {}
    priority, relays = _asked(event, "priority"), _asked(event, "relays")
    return SpeechRequest.of(
        settings,
        voice=voice.get("name"),
        language=voice.get("language"),
        priority=_PRIORITIES.get(priority if isinstance(priority, str) else "", Priority.REPLY),
        fresh=_asked(event, "fresh") is True,
        relays=max(0, relays) if isinstance(relays, int) else 0,
        door="wyoming",
    )


def wants_progress(event: Event) -> bool:
    return _asked(event, "progress") is True


def _asked(event: Event, key: str) -> object:
    """A value of another kind is ignored, not refused: the client may mean something else by it."""
    context = event.data.get("context")
    return context.get(key) if isinstance(context, dict) else None


def _checked(schema: vol.Schema, event: Event) -> Any:
    try:
        return schema(event.data)
    except vol.Invalid as error:
        raise RequestError(f"bad {event.type}: {error}") from None
