"""A client's events, held to limits of size and time, and the fields in them."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from typing import Any

import voluptuous as vol
from wyoming.event import Event

from wyoming_vibevoice.engines.request import INSTRUCTIONS, SEED, SpeechRequest, sampling_of
from wyoming_vibevoice.errors import LimitError, RequestError
from wyoming_vibevoice.events import EventParser
from wyoming_vibevoice.priority import Priority
from wyoming_vibevoice.settings import SCHEMA, Settings

MAX_MESSAGE_BYTES = 1 << 20
MAX_NAME_CHARS = 256

_EVENTS_AT_ONCE = 8  # a flood of buffered events would otherwise never yield
_PRIORITIES = {priority.name.lower(): priority for priority in Priority}
# Not `vol.Maybe`: it tries None first, and each miss leaves a cycle that holds the connection.
_NAME = vol.Any(vol.All(str, vol.Length(max=MAX_NAME_CHARS)), None)
_TEXT = vol.Schema({vol.Required("text"): str}, extra=vol.ALLOW_EXTRA)
_VOICE = vol.Schema(
    {"voice": vol.Any({"name": _NAME, "language": _NAME}, None)}, extra=vol.ALLOW_EXTRA
)
_PASSED = {
    "instructions": INSTRUCTIONS,
    "seed": SEED,
    **{name: SCHEMA.schema[name] for name in ("cfg", "steps")},
}


class EventReader:
    def __init__(self, reader: asyncio.StreamReader, silence_s: float) -> None:
        self._reader, self._silence_s = reader, silence_s
        self._parser = EventParser(MAX_MESSAGE_BYTES)
        self._count = 0

    async def read(self, *, mid_request: bool) -> Event | None:
        """The next event, or None when the client has closed its side."""
        self._count += 1
        if not self._count % _EVENTS_AT_ONCE:
            await asyncio.sleep(0)
        try:
            if not (event := self._parser.next()) and not self._parser.mid_message:
                async with asyncio.timeout(self._silence_s if mid_request else None):
                    if not await self._receive():
                        return None
            return event or self._parser.next() or await self._rest_of_message()
        except TimeoutError:
            problem = f"the client was silent for {self._silence_s:g} s in mid-request"
            raise LimitError(problem) from None

    async def _rest_of_message(self) -> Event:
        async with asyncio.timeout(self._silence_s):
            while await self._receive():
                if event := self._parser.next():
                    return event
        raise RequestError("the connection closed in the middle of a message")

    async def _receive(self) -> bool:
        self._parser.feed(data := await self._reader.read(1 << 16))
        return bool(data)


def text_of(event: Event) -> str:
    return str(_checked(_TEXT, event)["text"])


def request_of(event: Event, settings: Settings) -> SpeechRequest:
    voice = _checked(_VOICE, event).get("voice") or {}
    priority, relays = _asked(event, "priority"), _asked(event, "relays")
    text_format, passed = event.data.get("text_format"), {}
    for name, check in _PASSED.items():
        if (value := _asked(event, name)) is not None:
            with suppress(vol.Invalid):
                passed[name] = check(value)
    sampling = {name: passed.pop(name) for name in ("cfg", "steps") if name in passed}
    return SpeechRequest.of(
        settings,
        voice=_name_of(voice),
        language=voice.get("language"),
        priority=_PRIORITIES.get(priority if isinstance(priority, str) else "", Priority.REPLY),
        fresh=_asked(event, "fresh") is True,
        relays=max(0, relays) if isinstance(relays, int) else 0,
        sampling=replace(sampling_of(settings), **sampling),
        steps_asked="steps" in sampling,
        text_format=text_format if text_format in ("text", "ssml") else None,
        door="wyoming",
        **passed,
    )


def _name_of(voice: dict[str, Any]) -> str | None:
    """Each speaker of a voice is a voice here. An automation may give its number as a number."""
    name, speaker = voice.get("name"), voice.get("speaker")
    if name and isinstance(speaker, str | int) and speaker != "":
        return f"{name}:{speaker}"[:MAX_NAME_CHARS]
    return name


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
