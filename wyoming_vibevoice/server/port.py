"""A port that accepts all waiting clients at once, and gets by when descriptors run out.

asyncio's own server can do only one of the two. It sets a timer for every try that finds no
descriptor, and each timer leads to as many tries again, until they take a whole core.
"""

import asyncio
import errno
import os
import socket
from collections.abc import Callable
from pathlib import Path

from wyoming_vibevoice.errors import SettingsError
from wyoming_vibevoice.settings import Address
from wyoming_vibevoice.tasks import spawn

_ACCEPTS_AT_ONCE = 128  # so that a flood leaves the event loop time for replies
_RETRY_S = 1.0


class Port:
    def __init__(self, new_protocol: Callable[[], asyncio.Protocol]) -> None:
        self._new_protocol = new_protocol
        self._loop = asyncio.get_running_loop()
        self._server: asyncio.Server | None = None
        self._sockets: list[socket.socket] = []
        self._arriving: set[asyncio.Task[object]] = set()

    @property
    def number(self) -> int:
        return int(self._sockets[0].getsockname()[1])

    async def open(self, address: Address | Path, queue: int, flag: str, shown: object) -> None:
        """`queue` clients may wait to be accepted. A failure names `shown` and its `flag`."""
        loop, new = self._loop, self._new_protocol
        try:
            if isinstance(address, Path):
                await _refuse_live_socket(address)
                self._server = await loop.create_unix_server(new, address, start_serving=False)
            else:
                self._server = await loop.create_server(new, *address, start_serving=False)
            self._sockets = [bound.dup() for bound in self._server.sockets]
            for listening in self._sockets:
                listening.setblocking(False)
                listening.listen(queue)
                self._watch(listening)
        except OSError as error:
            await self.close()
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error
            problem = f"cannot listen on {shown}: {cause}; choose another {flag}"
            raise SettingsError(problem) from error

    async def close(self) -> None:
        """Clients that were accepted already have their protocols when this returns."""
        while self._sockets:
            self._loop.remove_reader(listening := self._sockets.pop())
            listening.close()
        if self._server:
            self._server.close()
        if self._arriving:
            await asyncio.wait(self._arriving)

    def _watch(self, listening: socket.socket) -> None:
        if listening in self._sockets:
            self._loop.add_reader(listening, self._accept, listening)

    def _accept(self, listening: socket.socket) -> None:
        try:
            for _ in range(_ACCEPTS_AT_ONCE):
                client, _address = listening.accept()
                arriving = spawn(self._loop.connect_accepted_socket(self._new_protocol, client))
                self._arriving.add(arriving)
                arriving.add_done_callback(self._arriving.discard)
        except (BlockingIOError, ConnectionAbortedError):
            pass
        except OSError as error:
            self._loop.remove_reader(listening)
            self._loop.call_later(_RETRY_S, self._watch, listening)
            failure = {"message": "Cannot accept a client", "exception": error, "socket": listening}
            self._loop.call_exception_handler(failure)


async def _refuse_live_socket(path: Path) -> None:
    """asyncio replaces any socket file it finds, even that of a running server."""
    try:
        _, writer = await asyncio.open_unix_connection(path)
    except OSError:
        return
    writer.close()
    raise OSError(errno.EADDRINUSE, "in use")
