"""One reply on its way out."""

import asyncio
import secrets
from collections.abc import AsyncIterable, AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager

from wyoming_vibevoice.client.inbox import Inbox
from wyoming_vibevoice.client.session import Session
from wyoming_vibevoice.client.values import Done

_FRAGMENT_CHARS = 50_000  # as JSON, within the limit of a message

Text = str | AsyncIterable[str]
Turn = Callable[[Inbox], AbstractAsyncContextManager[Session]]


class Writer:
    """Sends the text when its turn comes. Its task lasts as long as the reply."""

    def __init__(self, text: Text, turn: Turn) -> None:
        self.id, self.inbox = secrets.token_hex(6), Inbox()
        self._session: Session | None = None  # once it knows of this reply
        self._open = False
        self._sending = asyncio.create_task(self._send(text, turn))
        self.task = asyncio.create_task(self._stop_at_the_end())

    def flush(self) -> None:
        if self._session and self._open:
            self._session.link.send({"action": "flush", "id": self.id})

    def interrupt(self) -> None:
        if not self.inbox.muted:
            self.inbox.mute()
            self.stop(None if self._session else Done())

    def stop(self, end: Done | Exception | None) -> None:
        """Without an `end`, the server's own is waited for."""
        if self._session and self.id in self._session.inboxes:
            self._session.link.send({"action": "interrupt", "id": self.id})
        if end:
            self.inbox.finish(end)
        self._stop_sending()

    async def _send(self, text: Text, turn: Turn) -> None:
        try:
            async with turn(self.inbox) as session:
                async for fragment in _fragments(text):
                    self._write(session, fragment)
                    await session.link.wait_for_room()
                if not self._session:
                    self._write(session, "")
                if self._open:
                    self._open = False
                    session.link.send({"action": "end", "id": self.id})
        except Exception as error:
            self.stop(error)
        except asyncio.CancelledError:
            if not (self.inbox.muted or self.inbox.end):  # it came from the text's source
                self.interrupt()
            raise

    async def _stop_at_the_end(self) -> None:
        await self.inbox.changed.until(lambda: self.inbox.end)
        self._stop_sending()
        await asyncio.wait([self._sending])

    def _stop_sending(self) -> None:
        self._open = False
        if not self._sending.cancelling():  # twice would cut short the source's own cleanup
            self._sending.cancel()

    def _write(self, session: Session, fragment: str) -> None:
        if session.failure:
            raise session.failure
        if not (self._session or self.inbox.end):
            self._session, self._open = session, True
            session.inboxes[self.id] = self.inbox
        if self._open:
            session.link.send({"action": "text", "id": self.id, "text": fragment})


async def _fragments(text: Text) -> AsyncIterator[str]:
    async def whole(text: str) -> AsyncIterator[str]:
        yield text

    async for fragment in whole(text) if isinstance(text, str) else text:
        if not isinstance(fragment, str):
            raise TypeError(f"text must be str, not {type(fragment).__name__}")
        for start in range(0, len(fragment), _FRAGMENT_CHARS):
            yield fragment[start : start + _FRAGMENT_CHARS]
