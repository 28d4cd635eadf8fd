"""Whether an engine is worth its download on this machine, by a forecast of its speed."""

import asyncio
import logging
import math
from collections.abc import Callable

from wyoming_vibevoice.errors import UnavailableError
from wyoming_vibevoice.settings import Settings

_LOGGER = logging.getLogger(__name__)

# Half as much again as live replies allow, so that the forecast's error turns no machine away.
FAR_TOO_SLOW = 2.5
MAX_TIMINGS = 8  # one for each try at starting, which spreads them over twenty minutes


class TooSlowError(UnavailableError):
    pass


class Forecast:
    """The best timing counts, as a busy machine can only make one worse."""

    def __init__(self, title: str, needed: Callable[[], bool], timing: Callable[[], float]) -> None:
        self.factor = math.inf  # the time for each second of speech
        self.limit = FAR_TOO_SLOW
        self.timings = 0
        self._title, self._needed, self._timing = title, needed, timing

    @property
    def too_slow(self) -> bool:
        return self.factor > self.limit

    @staticmethod
    def is_heeded(settings: Settings) -> bool:
        """Naming an engine asks for it at any speed, and so does turning pacing off."""
        return settings.pacing and settings.engine == "auto"

    async def is_needed(self) -> bool:
        return self.too_slow and await asyncio.to_thread(self._needed)

    async def measure(self) -> None:
        self.factor = min(self.factor, await asyncio.to_thread(self._timing))
        self.timings += 1

    async def check(self, engine_order: tuple[str, ...]) -> None:
        if self.timings < MAX_TIMINGS:
            await self.measure()
        if self.too_slow:
            raise TooSlowError(self.refusal(engine_order))
        _LOGGER.info("%s: %s", self._title, self)

    def refusal(self, engine_order: tuple[str, ...]) -> str:
        return (
            f"it is not downloaded, because this machine is too slow for it: {self}. "
            "It needs a faster processor or a GPU, here or in another machine. "
            f"To download it anyway, change the engine setting to {','.join(engine_order)}"
        )

    def __str__(self) -> str:
        return (
            f"a short test shows that it would take about {self.factor:.1f} s "
            "for each second of speech, at its fastest precision (int4)"
        )
