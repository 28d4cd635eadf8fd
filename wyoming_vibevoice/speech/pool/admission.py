"""Admission to one engine: who speaks now, who waits, and who is told to come back."""

import asyncio
import bisect
import math
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from wyoming_vibevoice.errors import BusyError
from wyoming_vibevoice.priority import Priority

MAX_RETRY_AFTER_S = 60
_LEARNING_RATE = 0.25


class Capacity(NamedTuple):
    turns: int  # for one priority and those above it
    slots: int  # for all together
    queue: int
    reason: str  # for that number of turns


class NoTurnInTimeError(BusyError):
    pass


@dataclass(eq=False)
class Turn:
    priority: Priority
    parked: bool = False  # its listener is not reading, so it takes memory but no time
    admitted: asyncio.Future[None] = field(default_factory=asyncio.Future)


class AdmissionQueue:
    def __init__(self, capacity: Callable[[], Capacity]) -> None:
        self._capacity = capacity
        self._running: list[Turn] = []
        self._waiting: list[Turn] = []  # the next one first
        self._usual_s = 2.0  # how long a turn lasts

    @property
    def running(self) -> list[Priority]:
        return [waiter.priority for waiter in self._running if not waiter.parked]

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    @property
    def free_share(self) -> float:
        """Of the turns that a new reply could have, which background work does not take."""
        taken = sum(w.priority <= Priority.REPLY for w in (*self._running, *self._waiting))
        return max(0.0, 1 - taken / self._capacity().turns)

    @property
    def short_of_slots(self) -> bool:
        return bool(self._waiting) and len(self._running) >= self._capacity().slots

    def has_room_for(self, priority: Priority) -> bool:
        return not self._waiting and self._fits(priority, self._capacity())

    def park(self, turn: Turn, parked: bool) -> None:
        turn.parked = parked
        self.admit()

    @asynccontextmanager
    async def take(self, priority: Priority, wait_s: float) -> AsyncIterator[Turn]:
        """Raises `BusyError`, at once if the queue is full of equal or higher priorities."""
        waiter = Turn(priority)
        bisect.insort(self._waiting, waiter, key=lambda other: other.priority)
        try:
            self.admit()
            if not waiter.admitted.done():
                await asyncio.wait([waiter.admitted], timeout=wait_s)
            if not waiter.admitted.done():
                raise self._refusal(
                    NoTurnInTimeError, f"no turn came free in {wait_s:g} s", priority
                )
            if waiter not in self._running:
                raise self._refusal(BusyError, "the queue is full", priority)
            started = time.monotonic()
            yield waiter
            self._usual_s += _LEARNING_RATE * (time.monotonic() - started - self._usual_s)
        finally:
            for line in (self._running, self._waiting):
                if waiter in line:
                    line.remove(waiter)
            self.admit()

    def admit(self) -> None:
        """Call it also when the room may have changed."""
        if not self._waiting:
            return
        capacity = self._capacity()
        while self._waiting and self._fits(self._waiting[0].priority, capacity):
            self._running.append(waiter := self._waiting.pop(0))
            waiter.admitted.set_result(None)
        while len(self._waiting) > capacity.queue:
            self._waiting.pop().admitted.set_result(None)

    def _fits(self, priority: Priority, capacity: Capacity) -> bool:
        running = self.running
        if priority == Priority.BACKGROUND and priority in running:
            return False  # more of them could fill the slots that are kept for alerts
        return (
            len(self._running) < capacity.slots
            and sum(p <= priority for p in running) < capacity.turns
        )

    def _refusal(self, kind: type[BusyError], cause: str, priority: Priority) -> BusyError:
        capacity = self._capacity()
        retry_s = math.ceil(self._usual_s * (1 + len(self._waiting) / capacity.turns))
        alone = priority == Priority.BACKGROUND and priority in self.running
        reason = "background replies go one at a time" if alone else capacity.reason
        return kind(f"{cause} ({reason})", max(1, min(retry_s, MAX_RETRY_AFTER_S)))
