"""Starting and stopping background tasks."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from typing import Any, Generic, TypeVar

Result = TypeVar("Result")


def spawn(work: Awaitable[Result]) -> asyncio.Task[Result]:
    """A task whose failure matters only to those still waiting for it."""
    task = asyncio.ensure_future(work)
    task.add_done_callback(lambda done: done.cancelled() or done.exception())
    return task


class SharedCalls(Generic[Result]):
    """Runs a blocking function on a thread, once for all who ask the same together.

    Who asks while it runs shares the next run, so that no answer is older than its question.
    """

    def __init__(self, function: Callable[..., Result]) -> None:
        self._function = function
        self._running: dict[Hashable, asyncio.Task[Result]] = {}
        self._next: dict[Hashable, asyncio.Task[Result]] = {}

    async def __call__(self, *arguments: Hashable) -> Result:
        if arguments not in self._next:
            self._next[arguments] = spawn(self._run(arguments))
        return await asyncio.shield(self._next[arguments])

    async def _run(self, arguments: tuple[Hashable, ...]) -> Result:
        if earlier := self._running.get(arguments):
            await asyncio.wait([earlier])
        self._running[arguments] = self._next.pop(arguments)
        try:
            return await asyncio.to_thread(self._function, *arguments)
        finally:
            del self._running[arguments]


class Change:
    """Wakes all who wait for it, each time it is announced."""

    def __init__(self) -> None:
        self._waiting: dict[asyncio.Future[None], None] = {}

    def announce(self) -> None:
        for woken in self._waiting:
            if not woken.done():
                woken.set_result(None)

    async def until(self, condition: Callable[[], object], timeout_s: float | None = None) -> bool:
        """Whether the condition came true in time."""
        if timeout_s is None:
            while not condition():
                self._waiting[woken := asyncio.get_running_loop().create_future()] = None
                try:
                    await woken
                finally:
                    del self._waiting[woken]
            return True
        if condition():
            return True
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                return await self.until(condition)
        return bool(condition())


async def first_of(*works: Awaitable[Result], timeout_s: float | None = None) -> Result | None:
    """Run them until one ends or the time is up, and cancel the rest. Its outcome is passed on."""
    tasks = [spawn(work) for work in works]
    try:
        done, _ = await asyncio.wait(tasks, timeout=timeout_s, return_when=asyncio.FIRST_COMPLETED)
    finally:
        await cancel(*tasks)
    results = []
    tasks.clear()  # or a failure's traceback would lead back to it, through this frame
    while done:
        results.append(done.pop().result())
    return results[0] if results else None


async def cancel(*tasks: asyncio.Task[Any] | None) -> None:
    """Cancel the tasks and wait until they have cleaned up."""
    running = [task for task in tasks if task and task.cancel()]
    if running:
        await asyncio.wait(running)
