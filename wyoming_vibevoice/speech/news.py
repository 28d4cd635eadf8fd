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
        self._missed: set[Member] = set()  # the stand-ins that are known to be down

    def tell(self, members: Sequence[Member], speaking: Engine | None) -> None:
        if all(member.down for member in members):
            self._warn("none", f"Nothing can speak yet. {summary(members)}")
            self._missed = set(members)
            return
        self._tell_of_stand_ins(members[1:])
        if speaking:
            self._tell_who_speaks(members[0], speaking)

    def _tell_of_stand_ins(self, members: Sequence[Member]) -> None:
        self._missed &= {member for member in members if member.state != "ready"}
        for member in members:
            if member.down and member not in self._missed:
                self._missed.add(member)
                _LOGGER.warning("%s cannot stand in: %s", member.engine.title, member.detail)

    def _tell_who_speaks(self, chosen: Member, speaking: Engine) -> None:
        if speaking is not chosen.engine or chosen.too_slow:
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
