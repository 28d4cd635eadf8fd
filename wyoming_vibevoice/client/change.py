"""Waiting for a condition. It repeats `tasks.Change`, since the client stands alone."""

import asyncio
from collections.abc import Callable


class Change:
    """Wakes whoever waits for a condition."""

    def __init__(self) -> None:
        self._event = asyncio.Event()

    def announce(self) -> None:
        self._event.set()
        self._event.clear()

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            await self._event.wait()
