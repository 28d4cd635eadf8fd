"""Starting and stopping background tasks."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

Result = TypeVar("Result")


def spawn(work: Coroutine[Any, Any, Result]) -> asyncio.Task[Result]:
    """A task whose failure matters only to those still waiting for it."""
    task = asyncio.create_task(work)
    task.add_done_callback(lambda done: done.cancelled() or done.exception())
    return task


async def cancel(*tasks: asyncio.Task[Any] | None) -> None:
    """Cancel the tasks and wait until they have cleaned up."""
    running = [task for task in tasks if task and task.cancel()]
    if running:
        await asyncio.wait(running)
