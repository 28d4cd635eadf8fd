"""When `auto` on a CPU trades int8 for int4 to keep up, and when it goes back."""

import logging
import time

from wyoming_vibevoice.errors import explain

_LOGGER = logging.getLogger(__name__)

BEYOND_RESCUE = 2.3  # int4 was 1.15 times as fast on AVX2, and may reach 1.35 with slower memory
INT8_KEEPS_UP = 1.2  # if int4's trial is below this, so a steady machine never changes back
FIRST_WAIT_S = 300.0  # before going back to int8, or repeating a failed change; doubles each time
LAST_WAIT_S = 86_400.0


class AutoPrecision:
    """It only chooses. The choice takes effect when the engine is next loaded."""

    def __init__(self, title: str) -> None:
        self.why_int4: str | None = None  # with a reason here, `auto` loads as int4
        self.may_reduce = False  # the engine is loaded, on a CPU, and set to `auto`
        self.changing = False  # the new choice has yet to load and be measured
        self._title = title
        self._only_int4_fits = False
        self._before: str | None = None
        self._int8_keeps_up = False
        self._wait_s, self._waits_until = 0.0, 0.0

    def keep_to_int4(self, why: str) -> None:
        self._only_int4_fits, self.why_int4 = True, why

    def wants_trial(self, factor: float) -> bool:
        """Replies in int4 are quick. Only a trial compares with the one that int8 failed."""
        undecided = self._may_change and bool(self.why_int4) and not self._int8_keeps_up
        return undecided and 0 < factor < INT8_KEEPS_UP

    def note_trial(self, factor: float) -> None:
        self._int8_keeps_up = 0 < factor < INT8_KEEPS_UP
        if not self._int8_keeps_up:
            self._wait()

    def reconsider(self, factor: float, speed: float, *, too_slow: bool) -> bool:
        """Whether the speed of the loaded engine calls for the other precision."""
        if not self._may_change:
            return False
        before = self.why_int4
        if not self.why_int4 and too_slow and factor * speed <= BEYOND_RESCUE:
            took = f"it took {factor * speed:.2f} s for each second of speech"
            self.why_int4 = f"int8 was too slow: {took}"
            _LOGGER.warning(
                "Changing %s to the faster precision int4, as %s", self._title, self.why_int4
            )
            self._wait()
        elif self.why_int4 and self._int8_keeps_up:
            self.why_int4, self._int8_keeps_up = None, False
            _LOGGER.info(
                "Changing %s back to the more exact precision int8, "
                "as int4 takes only %.2f s for each second of speech",
                self._title,
                factor * speed,
            )
        else:
            return False
        self.changing, self._before = True, before
        return True

    def undo(self, error: Exception) -> None:
        tried, kept = ("int4", "int8") if self.why_int4 else ("int8", "int4")
        _LOGGER.warning(
            "%s keeps the precision %s, as %s failed: %s", self._title, kept, tried, explain(error)
        )
        self.changing, self.why_int4 = False, self._before
        self._wait()

    @property
    def _may_change(self) -> bool:
        waiting = time.monotonic() < self._waits_until
        return self.may_reduce and not (self._only_int4_fits or waiting)

    def _wait(self) -> None:
        self._wait_s = min(max(FIRST_WAIT_S, 2 * self._wait_s), LAST_WAIT_S)
        self._waits_until = time.monotonic() + self._wait_s
