"""Keeps replies that run ahead of their listeners from crowding the event loop."""

import asyncio
import heapq
import itertools
import time

PRESSED_LEAD_S = 0.4


class LeadQueue:
    """A fast model can give more audio than the loop can pass on, and a turn then takes long.

    A new request needs many turns, so those with lead to spare go on one a turn, the least first.
    """

    def __init__(self) -> None:
        self._waiting: list[tuple[float, int, asyncio.Future[None]]] = []  # a heap
        self._numbers = itertools.count()

    async def wait(self, lead_s: float) -> None:
        if lead_s > PRESSED_LEAD_S:
            loop = asyncio.get_running_loop()
            if not self._waiting:
                loop.call_soon(self._release)
            pressed_at, turn = time.monotonic() + lead_s - PRESSED_LEAD_S, loop.create_future()
            heapq.heappush(self._waiting, (pressed_at, next(self._numbers), turn))
            await turn

    def _release(self) -> None:
        now, released = time.monotonic(), False
        while self._waiting and (not released or self._waiting[0][0] <= now):
            if not (turn := heapq.heappop(self._waiting)[2]).cancelled():
                turn.set_result(None)
                released = True
        if self._waiting:
            asyncio.get_running_loop().call_soon(self._release)
