"""When `auto` on a CPU trades int8 for int4 to keep up, and when it goes back."""

import logging
import time

from wyoming_vibevoice.engines.vibevoice import VibeVoiceEngine
from wyoming_vibevoice.errors import explain
from wyoming_vibevoice.speech.speedometer import TOO_SLOW

_LOGGER = logging.getLogger(__name__)

BEYOND_RESCUE = 1.6 * TOO_SLOW  # int4 is up to about 1.3 times as fast as int8
INT8_KEEPS_UP = 1.2  # if int4's factor is below this, so a steady machine never changes back
FIRST_WAIT_S = 300.0  # before going back to int8, or repeating a failed change; doubles each time
LAST_WAIT_S = 86_400.0


class AutoPrecision:
    """It only chooses. The choice takes effect when the engine is next loaded."""

    def __init__(self, engine: VibeVoiceEngine) -> None:
        self.changing = False  # the new choice has yet to load and be measured
        self._engine = engine
        self._only_int4_fits = False
        self._before: str | None = None
        self._wait_s, self._waits_until = 0.0, 0.0

    def keep_to_int4(self, why: str) -> None:
        self._only_int4_fits, self._engine.why_int4 = True, why

    def reconsider(self, factor: float, speed: float, *, too_slow: bool) -> bool:
        """Whether the speed of the loaded engine calls for the other precision."""
        engine = self._engine
        if self._only_int4_fits or not engine.may_reduce or time.monotonic() < self._waits_until:
            return False
        before = engine.why_int4
        if not engine.reduced and too_slow and factor * speed <= BEYOND_RESCUE:
            engine.why_int4 = f"int8 was too slow: it took {factor:.2f} s for each second of speech"
            _LOGGER.warning("Changing VibeVoice to int4, as %s", engine.why_int4)
            self._wait()
        elif engine.reduced and 0 < factor * speed < INT8_KEEPS_UP:
            engine.why_int4 = None
            _LOGGER.info(
                "Changing VibeVoice back to int8, as int4 takes only %.2f s for each second "
                "of speech",
                factor,
            )
        else:
            return False
        self.changing, self._before = True, before
        return True

    def undo(self, error: Exception) -> None:
        tried, kept = ("int4", "int8") if self._engine.reduced else ("int8", "int4")
        _LOGGER.warning("VibeVoice stays in %s, as %s failed: %s", kept, tried, explain(error))
        self.changing, self._engine.why_int4 = False, self._before
        self._wait()

    def _wait(self) -> None:
        self._wait_s = min(max(FIRST_WAIT_S, 2 * self._wait_s), LAST_WAIT_S)
        self._waits_until = time.monotonic() + self._wait_s
