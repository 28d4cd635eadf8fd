"""A proxy on loopback that breaks connections, and serves under a path prefix."""

import asyncio
import math
from contextlib import suppress
from urllib.parse import urlsplit

from wyoming_vibevoice.tasks import first_of

PREFIX = "/api/hassio_ingress/x"


class Proxy:
    def __init__(self, target):
        self.target = target
        self.budgets = lambda: (math.inf, math.inf)  # of a new connection's bytes, up and down
        self.requests = []
        self._writers, self._tasks = set(), set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}{PREFIX}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        self.cut()
        await asyncio.gather(*self._tasks)

    def count(self, words):
        return sum(words in request for request in self.requests)

    def cut(self):
        for writer in self._writers:
            writer.transport.abort()

    async def _serve(self, reader, writer):
        self._tasks.add(asyncio.current_task())
        writers = {writer}
        self._writers |= writers
        with suppress(OSError):
            port = urlsplit(self.target).port
            their_reader, their_writer = await asyncio.open_connection("127.0.0.1", port)
            writers.add(their_writer)
            up, down = self.budgets()
            await first_of(
                self._pipe(reader, their_writer, up, self._up),
                self._pipe(their_reader, writer, down, lambda data: data),
            )
        self._writers -= writers
        for each in writers:
            each.close()

    async def _pipe(self, reader, writer, budget, change):
        with suppress(OSError):
            while budget > 0 and (data := await reader.read(min(budget, 1 << 16))):
                budget -= len(data)
                writer.write(change(data))
                await writer.drain()

    def _up(self, data):
        if not data.startswith(b"GET /"):
            return data
        self.requests.append(data.partition(b"\r")[0].decode())
        prefixed = f"GET {PREFIX}/".encode()
        return b"GET /" + data.removeprefix(prefixed)  # without the prefix, it is a bad request
