"""Accepts Wyoming clients on a TCP or unix socket, and ends their connections at shutdown."""

import asyncio
import socket
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Self, get_args

from wyoming_vibevoice.errors import LimitError, RequestError, ShutdownError
from wyoming_vibevoice.server import limit_send_buffer, reloaded, set_option
from wyoming_vibevoice.server.limits import ServerLimits
from wyoming_vibevoice.server.port import Port
from wyoming_vibevoice.server.wyoming.connection import Connection, IdleError
from wyoming_vibevoice.settings import Address
from wyoming_vibevoice.settings.access import admits
from wyoming_vibevoice.speech.service import SpeechService
from wyoming_vibevoice.tasks import cancel

Reason = Literal["not-allowed", "idle", "full"]


@dataclass
class ConnectionCounts:
    open: int = 0
    dismissed: dict[Reason, int] = field(default_factory=lambda: dict.fromkeys(get_args(Reason), 0))


class WyomingServer:
    def __init__(
        self, service: SpeechService, address: Address | Path, limits: ServerLimits | None = None
    ) -> None:
        self.address, self.limits = address, limits or ServerLimits()
        self.counts = ConnectionCounts()
        self._service = service
        self._connections: dict[Connection, asyncio.Task[None]] = {}
        self._leaving: dict[Connection, None] = {}  # with only an error left to read, oldest first

    @property
    def uri(self) -> str:
        return f"{'unix' if isinstance(self.address, Path) else 'tcp'}://{self.address}"

    async def __aenter__(self) -> Self:
        self._port = Port(
            lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader(), self._accept)
        )
        await self._port.open(self.address, self.limits.max_connections, "--uri", self.uri)
        if isinstance(self.address, Address):
            self.address = Address(self.address.host, self._port.number)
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
        """Take no more clients, and end each connection once its reply is finished."""
        await self._port.close()

        async def end_when_done(connection: Connection) -> None:
            await connection.finish()
            connection.end(ShutdownError())

        await asyncio.gather(*map(end_when_done, self._connections))

    async def __aexit__(self, *_: object) -> None:
        await self._port.close()
        await cancel(self._guarding)
        for connection in self._connections:
            connection.end(ShutdownError())
        if self._connections:
            await asyncio.wait(self._connections.values(), timeout=self.limits.refused_s + 0.5)
        await cancel(*self._connections.values())
        if isinstance(self.address, Path):
            await asyncio.to_thread(self.address.unlink, missing_ok=True)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        set_option(writer.transport, socket.SO_KEEPALIVE, 1)
        limit_send_buffer(writer.transport)
        connection = Connection(
            self._service, reader, writer, self.limits, self._leaving.setdefault
        )
        if not self._admits(connection.peer):
            self._dismiss(connection, "not-allowed")
        elif len(self._connections) - len(self._leaving) >= self.limits.max_connections:
            if spare := self._least_needed():
                self._dismiss(spare, "idle")
            else:
                self._dismiss(connection, "full")
        task = self._connections[connection] = asyncio.create_task(connection.run())
        task.add_done_callback(lambda _: self._forget(connection))
        self.counts.open = len(self._connections)
        for other in list(self._leaving)[: -self.limits.max_refused]:
            other.drop()

    def _least_needed(self) -> Connection | None:
        """A stalled request goes after the idle, but before a client that may be about to ask."""
        idle = [other for other in self._connections if other.idle]
        long_idle = [
            other for other in idle if time.monotonic() - other.active_at >= self.limits.stalled_s
        ]
        spare = long_idle or self._stalled() or idle
        return min(spare, key=lambda other: other.active_at, default=None)

    def _stalled(self) -> list[Connection]:
        return [other for other in self._connections if other.stalled_s >= self.limits.stalled_s]

    def _forget(self, connection: Connection) -> None:
        del self._connections[connection]
        self._leaving.pop(connection, None)
        self.counts.open = len(self._connections)

    def _dismiss(self, connection: Connection, reason: Reason) -> None:
        errors = {
            "not-allowed": RequestError("this client's address is not in --allow-clients"),
            "idle": IdleError("this connection was idle, and another client needed its place"),
            "full": LimitError(
                f"the limit of {self.limits.max_connections} connections is reached"
            ),
        }
        connection.end(errors[reason])
        self.counts.dismissed[reason] += 1

    async def _guard(self) -> None:
        """A narrower `allow_clients` also applies to those who are connected."""
        while True:
            self._dismiss_disallowed()
            await reloaded(self._service)

    def _dismiss_disallowed(self) -> None:
        for connection in self._connections:
            if not (connection in self._leaving or self._admits(connection.peer)):
                self._dismiss(connection, "not-allowed")

    def _admits(self, peer: tuple[str, int] | None) -> bool:
        allowed = self._service.settings.allow_clients
        # A unix socket is guarded by its file's permissions.
        if not allowed or isinstance(self.address, Path):
            return True
        return peer is not None and admits(allowed, peer[0])
