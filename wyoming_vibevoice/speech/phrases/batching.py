"""One trip to a thread for all the lookups of a burst, since a trip costs more than a lookup."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Generic, TypeVar

from wyoming_vibevoice.tasks import SharedCalls

Result = TypeVar("Result")


class BatchedCalls(Generic[Result]):
    """Calls that come while others run go together in the next trip."""

    def __init__(self) -> None:
        self._calls: deque[tuple[Callable[[], Result], Future[Result]]] = deque()
        self._trip = SharedCalls(self._run)

    async def __call__(self, call: Callable[[], Result]) -> Result:
        outcome: Future[Result] = Future()
        self._calls.append((call, outcome))
        await self._trip()
        return outcome.result()

    def _run(self) -> None:
        for _ in range(len(self._calls)):
            call, outcome = self._calls.popleft()
            try:
                outcome.set_result(call())
            except Exception as error:
                outcome.set_exception(error)
