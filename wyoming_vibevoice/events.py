"""Wyoming events to and from bytes.

The `wyoming` package's reader has no limits and hides bad input, and its writer makes three
system calls for each event.
"""

import json
from typing import Any

from wyoming.event import Event
from wyoming.version import __version__

from wyoming_vibevoice.errors import LimitError, RequestError

_MALFORMED = "not a Wyoming message: expected a line of JSON with a type"


def encode_event(event: Event) -> bytes:
    header: dict[str, object] = {"type": event.type, "version": __version__}
    data = json.dumps(event.data, ensure_ascii=False).encode() if event.data else b""
    if data:
        header["data_length"] = len(data)
    if event.payload:
        header["payload_length"] = len(event.payload)
    return b"".join((json.dumps(header).encode(), b"\n", data, event.payload or b""))


class EventParser:
    """Takes bytes as they arrive, cut anywhere."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._buffer = bytearray()
        self._event: Event | None = None  # whose first line has been read
        self._data_at = self._payload_at = self._end = 0
        # The last chunk's bytes before its payload, and their meaning. Most chunks repeat them.
        self._head, self._like = bytearray(), Event("")

    @property
    def mid_message(self) -> bool:
        """Once `next` has given None."""
        return bool(self._buffer)

    def feed(self, data: bytes) -> None:
        self._buffer += data

    def next(self) -> Event | None:
        """None until the next event is whole."""
        buffer, event = self._buffer, self._event or self._begin()
        if not event or len(buffer) < self._end:
            return None
        if not self._head:
            if self._payload_at > self._data_at:
                event.data.update(_object(buffer[self._data_at : self._payload_at]))
            if self._end > self._payload_at:
                self._head, self._like = (
                    buffer[: self._payload_at],
                    Event(event.type, {**event.data}),
                )
        event.payload = bytes(buffer[self._payload_at : self._end]) or None
        del buffer[: self._end]
        self._event = None
        return event

    def _begin(self) -> Event | None:
        if self._head and self._buffer.startswith(self._head):
            self._event = Event(self._like.type, {**self._like.data})
            return self._event
        if self._head.startswith(self._buffer):  # it may yet turn out the same
            return None
        self._head.clear()
        self._data_at = self._buffer.find(b"\n") + 1
        self._check_size(self._data_at or len(self._buffer))
        if not self._data_at:
            return None
        header = _object(self._buffer[: self._data_at])
        kind, data = header.get("type"), header.get("data", {})
        if not isinstance(kind, str) or not isinstance(data, dict):
            raise RequestError(_MALFORMED)
        self._payload_at = self._data_at + self._length(header.get("data_length"))
        self._end = self._payload_at + self._length(header.get("payload_length"))
        self._check_size(self._end)
        self._event = Event(kind, data)
        return self._event

    def _length(self, stated: object) -> int:
        if isinstance(stated, float):
            self._check_size(stated)
        if not isinstance(stated, int | None):
            raise RequestError(_MALFORMED)
        return max(stated or 0, 0)

    def _check_size(self, size: float) -> None:
        if size > self._max_bytes:
            raise LimitError(f"a message is larger than the limit of {self._max_bytes >> 20} MiB")


def _object(text: bytearray) -> dict[str, Any]:
    try:
        value = json.loads(text.decode())
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise RequestError(_MALFORMED)
    return value
