"""One trip to a thread for all the lookups of a burst, since a trip costs more than a lookup."""

import asyncio
from collections.abc import Callable
from typing import Generic, TypeVar

from wyoming_vibevoice.tasks import spawn

Result = TypeVar("Result")


class BatchedCalls(Generic[Result]):
    """Calls that come while others run go together in the next trip."""

    def __init__(self) -> None:
        self._calls: list[Callable[[], Result]] = []
        self._running: asyncio.Task[list[Result | Exception]] | None = None
        self._next: asyncio.Task[list[Result | Exception]] | None = None

    async def __call__(self, call: Callable[[], Result]) -> Result:
        place, self._next = len(self._calls), self._next or spawn(self._run())
        self._calls.append(call)
        if isinstance(result := (await asyncio.shield(self._next))[place], Exception):
            raise result
        return result

    async def _run(self) -> list[Result | Exception]:
        if self._running:
            await asyncio.wait([self._running])
        calls, self._calls, self._running, self._next = self._calls, [], self._next, None
        try:
            return await asyncio.to_thread(lambda: list(map(_result_of, calls)))
        finally:
            self._running = None


def _result_of(call: Callable[[], Result]) -> Result | Exception:
    try:
        return call()
    except Exception as error:
        return error
