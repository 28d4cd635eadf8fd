"""Admission to one engine: who speaks now, who waits, and who is told to come back.

It keeps counts, so no step takes longer with more replies.
"""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from wyoming_vibevoice.engines.request import Listener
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
    listener: Listener | None = None
    parked: bool = False  # its listener is not reading, so it takes memory but no time
    admitted: asyncio.Future[None] = field(default_factory=asyncio.Future)
    # Once it is over: how many equals ran on average, itself included. 0 if it was outranked.
    at_once: int = 0


class AdmissionQueue:
    def __init__(self, capacity: Callable[[], Capacity]) -> None:
        self.turns: set[Turn] = set()  # that were admitted
        self._capacity = capacity
        # The next three are by priority.
        self._waiting: list[dict[Turn, None]] = [{} for _ in Priority]  # oldest first
        self._active = [0 for _ in Priority]
        self._worked_s = [0.0 for _ in Priority]  # by all turns so far, up to `_counted_at`
        self._counted_at = time.monotonic()
        self._usual_s = 2.0  # how long a turn lasts

    @property
    def active(self) -> int:
        """The turns that are not parked."""
        return sum(self._active)

    @property
    def waiting(self) -> int:
        return sum(map(len, self._waiting))

    @property
    def free_share(self) -> float:
        """Of the turns that a new reply could have, which background work does not take."""
        taken = len(self.turns) + self.waiting - len(self._waiting[Priority.BACKGROUND])
        return max(0.0, 1 - (taken - self._active[Priority.BACKGROUND]) / self._capacity().turns)

    @property
    def short_of_slots(self) -> bool:
        return bool(self.waiting) and len(self.turns) >= self._capacity().slots

    def has_room_for(self, priority: Priority) -> bool:
        return not self.waiting and self._fits(priority, self._capacity())

    def park(self, turn: Turn, parked: bool) -> None:
        if turn in self.turns and parked != turn.parked:
            turn.parked = parked
            self._count(turn.priority, -1 if parked else 1)
            self.admit()

    @asynccontextmanager
    async def take(
        self,
        priority: Priority,
        wait_s: float,
        listener: Listener | None = None,
        fallback: asyncio.Task[None] | None = None,
    ) -> AsyncIterator[Turn]:
        """Raises `BusyError`, at once if the queue is full of equal or higher priorities.

        It keeps its place for `wait_s`, and after that until its `fallback` has got ready.
        """
        turn = Turn(priority, listener)
        self._waiting[priority][turn] = None
        try:
            self.admit()
            if not turn.admitted.done():
                await asyncio.wait([turn.admitted], timeout=wait_s)
            if fallback and not turn.admitted.done():
                await asyncio.wait([turn.admitted, fallback], return_when=asyncio.FIRST_COMPLETED)
            if not turn.admitted.done():
                cause = f"other replies kept the engine busy for {wait_s:g} s"
                raise self._refusal(NoTurnInTimeError, cause, priority)
            if turn not in self.turns:
                raise self._refusal(BusyError, "the queue is full", priority)
            before, began_at = self._count(priority, 0), self._counted_at
            try:
                yield turn
            finally:
                worked_s = [b - a for a, b in zip(before, self._count(priority, 0), strict=True)]
                took_s = self._counted_at - began_at
                if took_s and not any(worked_s[:priority]):
                    turn.at_once = math.ceil(worked_s[priority] / took_s - 0.1)
            self._usual_s += _LEARNING_RATE * (took_s - self._usual_s)
        finally:
            self._waiting[priority].pop(turn, None)
            if turn in self.turns:
                self.turns.remove(turn)
                self._count(priority, 0 if turn.parked else -1)
            self.admit()

    def admit(self) -> None:
        """Call it also when the capacity may have changed."""
        if not self.waiting:
            return
        capacity = self._capacity()
        for priority, line in zip(Priority, self._waiting, strict=True):
            while line and self._fits(priority, capacity):
                del line[turn := next(iter(line))]
                self.turns.add(turn)
                self._count(priority, 1)
                turn.admitted.set_result(None)
        for line in reversed(self._waiting):
            while line and self.waiting > capacity.queue:
                line.popitem()[0].admitted.set_result(None)

    def _count(self, priority: Priority, more: int) -> list[float]:
        passed_s = (now := time.monotonic()) - self._counted_at
        worked_s = [s + n * passed_s for s, n in zip(self._worked_s, self._active, strict=True)]
        self._worked_s, self._counted_at = worked_s, now
        self._active[priority] += more
        return worked_s

    def _fits(self, priority: Priority, capacity: Capacity) -> bool:
        if priority == Priority.BACKGROUND and self._active[priority]:
            return False  # more of them could fill the slots that are kept for alerts
        has_slot = len(self.turns) < capacity.slots
        return has_slot and sum(self._active[: priority + 1]) < capacity.turns

    def _refusal(self, kind: type[BusyError], cause: str, priority: Priority) -> BusyError:
        capacity = self._capacity()
        retry_s = math.ceil(self._usual_s * (1 + self.waiting / capacity.turns))
        alone = priority == Priority.BACKGROUND and self._active[priority]
        reason = "background replies go one at a time" if alone else capacity.reason
        return kind(f"{cause} ({reason})", max(1, min(retry_s, MAX_RETRY_AFTER_S)))
