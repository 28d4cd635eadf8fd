"""A thread that does one job at a time, the most urgent first."""

import asyncio
import itertools
import traceback
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from queue import PriorityQueue
from typing import Any, TypeVar

from wyoming_vibevoice.priority import Priority

Result = TypeVar("Result")


class Worker:
    def __init__(self, name: str) -> None:
        self._thread = ThreadPoolExecutor(1, name)
        self._arrivals = itertools.count()
        self._jobs: PriorityQueue[tuple[Priority, int, Callable[[], Any], Future[Any]]] = (
            PriorityQueue()
        )

    async def run(self, priority: Priority, job: Callable[[], Result]) -> Result:
        outcome: Future[Result] = Future()
        self._jobs.put((priority, next(self._arrivals), job, outcome))
        self._thread.submit(self._run_most_urgent)
        return await asyncio.wrap_future(outcome)

    async def close(self) -> None:
        await asyncio.to_thread(self._thread.shutdown, cancel_futures=True)

    def _run_most_urgent(self) -> None:
        *_, job, outcome = self._jobs.get()
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(job())
            except Exception as error:
                traceback.clear_frames(error.__traceback__)  # which may hold a whole model
                outcome.set_exception(error)
