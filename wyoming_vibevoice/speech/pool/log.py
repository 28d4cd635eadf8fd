"""Tells the log who speaks and why: each turn of events once, however often a start is tried."""

import logging
from collections.abc import Sequence

from wyoming_vibevoice.engines import Engine
from wyoming_vibevoice.speech.pool.state import EngineState

_LOGGER = logging.getLogger(__name__)


def summary(states: Sequence[EngineState]) -> str:
    return "; ".join(str(state) for state in states if state.phase != "standby")


class EngineLog:
    def __init__(self) -> None:
        self._ready: Engine | None = None  # as last told
        self._troubles: set[str] = set()  # told since then
        self._missed: set[EngineState] = set()  # the fallbacks that are known to be down

    def tell(self, states: Sequence[EngineState], speaking: Engine | None) -> None:
        if all(state.down for state in states):
            self._warn("none", f"Nothing can speak yet. {summary(states)}")
            self._missed = set(states)
            return
        self._tell_of_fallbacks(states[1:])
        if speaking:
            self._tell_who_speaks(states[0], speaking)

    def _tell_of_fallbacks(self, states: Sequence[EngineState]) -> None:
        self._missed &= {state for state in states if state.phase != "ready"}
        for state in states:
            if state.down and state not in self._missed:
                self._missed.add(state)
                _LOGGER.warning(
                    "%s cannot take over if another engine fails: %s",
                    state.engine.title,
                    state.detail,
                )

    def _tell_who_speaks(self, chosen: EngineState, speaking: Engine) -> None:
        if speaking is not chosen.engine or chosen.too_slow:
            if chosen.phase != "loading":
                trouble = f"{speaking.name} for {chosen.phase}"
                self._warn(trouble, f"{speaking.title} speaks for now. {chosen}")
        elif chosen.phase == "ready" and speaking is not self._ready:
            self._ready, self._troubles = speaking, set()
            _LOGGER.info("%s is ready", speaking.title)

    def _warn(self, trouble: str, message: str) -> None:
        if trouble not in self._troubles:
            self._ready = None
            self._troubles.add(trouble)
            _LOGGER.warning("%s", message)
