"""Requests for a server that has no queue, and goes on working for a client that has left."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from aiohttp import ClientResponse

from wyoming_vibevoice.engines.remote.endpoint import Endpoint
from wyoming_vibevoice.tasks import cancel, spawn


class Turns:
    abandoned_s = 60.0  # enough to load a model, which a second request would load again

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._lock = asyncio.Lock()
        self._asking: asyncio.Task[ClientResponse] | None = None
        self._ending: asyncio.Task[None] | None = None

    @asynccontextmanager
    async def request(self, url: str, body: dict[str, Any]) -> AsyncIterator[ClientResponse]:
        """The next is sent once this one is answered, even if nobody waits for it any more."""
        await self._lock.acquire()
        stack = AsyncExitStack()
        asking = self._asking = spawn(self._ask(stack, url, body))
        try:
            await asyncio.wait([asking])
        except asyncio.CancelledError:
            self._ending = spawn(self._end(asking, stack))
            raise
        self._lock.release()
        async with stack:
            yield asking.result()

    async def close(self) -> None:
        await cancel(self._asking)
        if self._ending:
            await asyncio.wait([self._ending])

    async def _ask(self, stack: AsyncExitStack, url: str, body: dict[str, Any]) -> ClientResponse:
        session = await stack.enter_async_context(self._endpoint.session())
        return await stack.enter_async_context(self._endpoint.request(session, url, body))

    async def _end(self, asking: asyncio.Task[ClientResponse], stack: AsyncExitStack) -> None:
        try:
            await asyncio.wait([asking], timeout=self.abandoned_s)
        finally:
            await cancel(asking)
            await stack.aclose()
            self._lock.release()
