"""Tells the log who speaks and why: each turn of events once, however often a start is tried."""

import logging
from collections.abc import Sequence

from wyoming_vibevoice.engines import Engine
from wyoming_vibevoice.speech.member import Member

_LOGGER = logging.getLogger(__name__)


def summary(members: Sequence[Member]) -> str:
    return "; ".join(str(member) for member in members if member.state != "standby")


class News:
    def __init__(self) -> None:
        self._ready: Engine | None = None  # as last told
        self._troubles: set[str] = set()  # told since then

    def tell(self, members: Sequence[Member], speaking: Engine | None) -> None:
        chosen = members[0]
        if speaking is None:
            if all(member.down for member in members):
                self._warn("none", f"Nothing can speak yet. {summary(members)}")
        elif speaking is not chosen.engine or chosen.too_slow:
            if chosen.state != "loading":
                trouble = f"{speaking.name} for {chosen.state}"
                self._warn(trouble, f"{speaking.title} speaks for now. {chosen}")
        elif chosen.state == "ready" and speaking is not self._ready:
            self._ready, self._troubles = speaking, set()
            _LOGGER.info("%s is ready", speaking.title)

    def _warn(self, trouble: str, message: str) -> None:
        if trouble not in self._troubles:
            self._ready = None
            self._troubles.add(trouble)
            _LOGGER.warning("%s", message)
