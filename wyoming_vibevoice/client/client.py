"""The door to this package."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Self, Unpack
from weakref import WeakSet

from wyoming_vibevoice.client.inbox import Inbox
from wyoming_vibevoice.client.link import Link
from wyoming_vibevoice.client.reply import Reply
from wyoming_vibevoice.client.server import Server, base_of
from wyoming_vibevoice.client.session import Session
from wyoming_vibevoice.client.values import Message, Options, SpeechError, Voice, build
from wyoming_vibevoice.client.writer import Writer


class Client:
    """Use it with `async with`. It connects when first asked to speak, and again when it must."""

    def __init__(self, url: str, *, token: str | None = None, **options: Unpack[Options]) -> None:
        """The `options` are those of every reply that does not give its own."""
        self._base, self._token, self._options = base_of(url), token, _checked(options)
        self._server: Server | None = None
        self._session: Session | None = None
        self._writing = asyncio.Lock()  # a session takes one reply's text at a time
        self._writers: WeakSet[Writer] = WeakSet()  # of replies that run or can still be read
        self._tasks: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> Self:
        self._server = self._server or Server(self._base, self._token)
        return self

    async def __aexit__(self, *_: object) -> None:
        server, self._server = self._entered(), None
        for writer in list(self._writers):
            writer.stop(_closed())
        session, self._session = self._session, None
        try:
            if session:
                await session.close(_closed())
            if self._tasks:
                await asyncio.wait(self._tasks)
        finally:
            await server.close()

    def speak(self, text: str | AsyncIterable[str], **options: Unpack[Options]) -> Reply:
        """Begins at once. Replies are spoken in the order of these calls."""
        writer = Writer(text, partial(self._turn, self._entered(), _checked(options)))
        self._writers.add(writer)
        self._tasks.add(writer.task)
        writer.task.add_done_callback(self._tasks.discard)
        return Reply(writer)

    def interrupt(self) -> None:
        """Interrupts every reply."""
        for writer in list(self._writers):
            writer.interrupt()

    def update(
        self,
        *,
        cfg: float | None = None,
        steps: int | None = None,
        speed: float | None = None,
        bitrate: int | None = None,
    ) -> None:
        """Changes the running reply and later ones. A refusal shows in `Reply.warnings`."""
        given = {"cfg": cfg, "steps": steps, "speed": speed, "bitrate": bitrate}
        for name, value in given.items():
            if value is not None:
                self._options[name] = value
                if self._session:
                    self._session.update(name, value)

    async def voices(self) -> list[Voice]:
        listed = (await self._entered().get("/api/voices"))["voices"]
        return [build(Voice, each | {"languages": tuple(each["languages"])}) for each in listed]

    def _entered(self) -> Server:
        if not self._server:
            raise _closed()
        return self._server

    @asynccontextmanager
    async def _turn(self, server: Server, options: Message, inbox: Inbox) -> AsyncIterator[Session]:
        async with self._writing:
            yield await self._prepared(server, options, inbox)

    async def _prepared(self, server: Server, options: Message, inbox: Inbox) -> Session:
        """No text is taken before the server has answered, so a dead session costs no reply."""
        while True:
            session = old = self._session
            if not session or session.failure:
                session = self._session = Session(await Link.open(server))
            if not (refusal := await session.prepare(inbox, self._options | options)):
                return session
            if not (session.failure and session is old):
                raise refusal


def _checked(options: Options) -> Message:
    if unknown := options.keys() - Options.__optional_keys__:
        raise TypeError(f"{min(unknown)!r} is not an option")
    return dict(options)


def _closed() -> SpeechError:
    return SpeechError("the client is closed", "closed", "Use it within `async with`.")
