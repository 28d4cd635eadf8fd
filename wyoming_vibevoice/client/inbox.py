"""What has arrived of one reply and has not been read."""

from collections import deque
from dataclasses import replace

from wyoming_vibevoice.client.change import Change
from wyoming_vibevoice.client.values import Done, Event, SpeechError

MAX_UNREAD_BYTES = 256 << 10


class Inbox:
    def __init__(self) -> None:
        self.warnings: list[SpeechError] = []
        self.end: Done | Exception | None = None
        self.muted = False
        self.changed = Change()
        self._items: deque[bytes | Event] = deque()
        self._bytes = 0

    async def put(self, item: bytes | Event) -> None:
        """Waits while the reader is behind."""
        if self.muted or self.end:
            return
        self._items.append(item)
        self._bytes += len(item) if isinstance(item, bytes) else 0
        self.changed.announce()
        await self.changed.until(lambda: self._bytes < MAX_UNREAD_BYTES or self.end)

    def finish(self, end: Done | Exception) -> None:
        self.end = self.end or end
        self.changed.announce()

    def mute(self) -> None:
        self.muted, self._bytes = True, 0
        self._items.clear()
        self.changed.announce()

    async def get(self) -> bytes | Event:
        await self.changed.until(lambda: self._items or self.end)
        if self._items:
            item = self._items.popleft()
            self._bytes -= len(item) if isinstance(item, bytes) else 0
            self.changed.announce()
            return item
        if isinstance(self.end, Exception):
            raise self.end
        assert self.end
        # The server may have sent it all before it heard of the interruption.
        return replace(self.end, interrupted="client") if self.muted else self.end
