"""Accepts Wyoming clients on a TCP or unix socket, and sees them off at shutdown."""

import asyncio
import errno
import socket
import time
from contextlib import suppress
from pathlib import Path
from typing import Self

from wyoming_vibevoice.errors import LimitError, RequestError, ShutdownError
from wyoming_vibevoice.server import cannot_listen, hold_little, reloaded
from wyoming_vibevoice.server.descriptors import ACCEPTS_AT_ONCE, lengthen_queue
from wyoming_vibevoice.server.wyoming.connection import FAREWELL_S, Connection, IdleError
from wyoming_vibevoice.server.wyoming.counts import ConnectionCounts, Reason
from wyoming_vibevoice.server.wyoming.reading import MAX_MESSAGE_BYTES
from wyoming_vibevoice.settings import Address
from wyoming_vibevoice.settings.access import admits
from wyoming_vibevoice.speech.service import SpeechService
from wyoming_vibevoice.tasks import cancel

MAX_CONNECTIONS = 256
MAX_LEAVING = 64  # further ones, that have only their error left to read
STALLED_S = 3.0  # after which a request that gets no text gives way to a new connection


class WyomingServer:
    def __init__(self, service: SpeechService, address: Address | Path) -> None:
        self.address = address
        self.counts = ConnectionCounts()
        self._service = service
        self._connections: dict[Connection, asyncio.Task[None]] = {}

    @property
    def uri(self) -> str:
        return f"{'unix' if isinstance(self.address, Path) else 'tcp'}://{self.address}"

    async def __aenter__(self) -> Self:
        try:
            if isinstance(self.address, Path):
                await _refuse_live_socket(self.address)
                self._server = await asyncio.start_unix_server(
                    self._accept, self.address, limit=MAX_MESSAGE_BYTES, backlog=ACCEPTS_AT_ONCE
                )
            else:
                self._server = await asyncio.start_server(
                    self._accept, *self.address, limit=MAX_MESSAGE_BYTES, backlog=ACCEPTS_AT_ONCE
                )
                self.address = Address(self.address.host, self._server.sockets[0].getsockname()[1])
            lengthen_queue(self._server, MAX_CONNECTIONS)
        except OSError as error:
            raise cannot_listen("--uri", self.uri, error) from error
        self._guarding = asyncio.create_task(self._guard())
        return self

    async def wait_for_clients(self) -> None:
        """Until those that are connected now have hung up. Some may have yet to ask."""
        if self._connections:
            await asyncio.wait(self._connections.values())

    def dismiss_idle(self) -> None:
        """All of them, or if there is none, the stalled requests."""
        idle = [other for other in self._connections if other.idle]
        for connection in idle or self._stalled():
            self._dismiss(connection, "idle")

    async def drain(self) -> None:
        """Take no more clients, and see each one off once its reply is finished."""
        self._server.close()
        await asyncio.sleep(0)

        async def see_off(connection: Connection) -> None:
            await connection.finish()
            connection.end(ShutdownError())

        await asyncio.gather(*map(see_off, self._connections))

    async def __aexit__(self, *_: object) -> None:
        self._server.close()
        await cancel(self._guarding)
        await asyncio.sleep(0)  # let clients that were already accepted register
        for connection in self._connections:
            connection.end(ShutdownError())
        if self._connections:
            await asyncio.wait(self._connections.values(), timeout=FAREWELL_S + 0.5)
        await cancel(*self._connections.values())
        if isinstance(self.address, Path):
            await asyncio.to_thread(self.address.unlink, missing_ok=True)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError):  # the client may be gone already
            raw = writer.get_extra_info("socket")
            raw.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        hold_little(writer.transport)
        connection = Connection(self._service, reader, writer)
        if not self._admits(connection.peer):
            self._dismiss(connection, "not-allowed")
        elif sum(not other.leaving for other in self._connections) >= MAX_CONNECTIONS:
            if spare := self._easiest_to_spare():
                self._dismiss(spare, "idle")
            else:
                self._dismiss(connection, "full")
        task = self._connections[connection] = asyncio.create_task(connection.run())
        task.add_done_callback(lambda _: self._forget(connection))
        self.counts.open = len(self._connections)
        leaving = [other for other in self._connections if other.leaving]
        for other in sorted(leaving, key=lambda other: other.ended_at)[:-MAX_LEAVING]:
            other.drop()

    def _easiest_to_spare(self) -> Connection | None:
        """A stalled request goes after the idle, but before a client that may be about to ask."""
        idle = [other for other in self._connections if other.idle]
        long_idle = [other for other in idle if time.monotonic() - other.active_at >= STALLED_S]
        spare = long_idle or self._stalled() or idle
        return min(spare, key=lambda other: other.active_at, default=None)

    def _stalled(self) -> list[Connection]:
        return [other for other in self._connections if other.stalled_s >= STALLED_S]

    def _forget(self, connection: Connection) -> None:
        del self._connections[connection]
        self.counts.open = len(self._connections)

    def _dismiss(self, connection: Connection, reason: Reason) -> None:
        errors = {
            "not-allowed": RequestError("this client's address is not in --allow-clients"),
            "idle": IdleError("this connection was idle, and another client needed its place"),
            "full": LimitError(f"the limit of {MAX_CONNECTIONS} connections is reached"),
        }
        connection.end(errors[reason])
        self.counts.dismissed[reason] += 1

    async def _guard(self) -> None:
        """A narrower `allow_clients` also applies to those who are connected."""
        while True:
            self._dismiss_unwelcome()
            await reloaded(self._service)

    def _dismiss_unwelcome(self) -> None:
        for connection in self._connections:
            if not (connection.leaving or self._admits(connection.peer)):
                self._dismiss(connection, "not-allowed")

    def _admits(self, peer: tuple[str, int] | None) -> bool:
        allowed = self._service.settings.allow_clients
        # A unix socket is guarded by its file's permissions.
        if not allowed or isinstance(self.address, Path):
            return True
        return peer is not None and admits(allowed, peer[0])


async def _refuse_live_socket(path: Path) -> None:
    """asyncio replaces any socket file it finds, even that of a running server."""
    try:
        _, writer = await asyncio.open_unix_connection(path)
    except OSError:
        return
    writer.close()
    raise OSError(errno.EADDRINUSE, "in use")
