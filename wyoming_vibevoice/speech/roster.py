"""Brings the engines up, tries again when that fails, and knows which one speaks now."""

import asyncio
import logging
from dataclasses import dataclass
from typing import Literal

from wyoming_vibevoice.engines import Engine
from wyoming_vibevoice.errors import DownloadError, UnavailableError, explain
from wyoming_vibevoice.speech.casting import Casting
from wyoming_vibevoice.tasks import cancel

_LOGGER = logging.getLogger(__name__)

FIRST_RETRY_S = 10.0  # after a failed download; doubles each time
LAST_RETRY_S = 900.0

# "retrying" waits to try a download again; "failed" needs the user.
State = Literal["standby", "loading", "downloading", "ready", "retrying", "failed"]


@dataclass
class Status:
    engine: Engine
    state: State = "standby"
    detail: str = ""

    @property
    def down(self) -> bool:
        return self.state in ("retrying", "failed")

    def __str__(self) -> str:
        if self.down:
            return f"{self.engine.title} is unavailable: {self.detail}"
        return f"{self.engine.title} is {self.state} {self.detail}".rstrip()


class Roster:
    """The first engine is the chosen one; a second stands in while it downloads or is down.

    An ordinary start does not wake the stand-in: to save a wait of seconds, Home Assistant would
    cache takes in the wrong voice for good.
    """

    def __init__(self, engines: list[Engine], casting: Casting) -> None:
        self.statuses = [Status(engine) for engine in engines]
        self._casting = casting
        self._tasks: list[asyncio.Task[None]] = []
        self._changed = asyncio.Event()
        self._told: set[tuple[str, State]] = set()

    @property
    def speaking(self) -> Engine | None:
        return next((status.engine for status in self.statuses if status.state == "ready"), None)

    def start(self) -> None:
        self._wake(self.statuses[0])

    async def close(self) -> None:
        await cancel(*self._tasks)
        for status in self.statuses:
            await status.engine.close()

    async def wait_for_engine(self) -> Engine:
        while not (engine := self.speaking):
            if all(status.down for status in self.statuses):
                raise UnavailableError(str(self))
            await self._changed.wait()
        return engine

    async def wait_until_hopeless(self) -> None:
        while not all(status.state == "failed" for status in self.statuses):
            await self._changed.wait()

    def __str__(self) -> str:
        return "; ".join(str(status) for status in self.statuses if status.state != "standby")

    def _wake(self, status: Status) -> None:
        if status.state == "standby":
            status.state = "loading"
            self._tasks.append(asyncio.create_task(self._keep_trying(status)))

    async def _keep_trying(self, status: Status) -> None:
        delay_s = FIRST_RETRY_S
        while True:
            await self._try(status)
            if status.state != "retrying":
                return
            await asyncio.sleep(delay_s)
            delay_s = min(2 * delay_s, LAST_RETRY_S)

    async def _try(self, status: Status) -> None:
        def report(done: str) -> None:
            if done or not status.down:  # a further try is no news until bytes arrive
                self._set(status, "downloading", done)

        try:
            await status.engine.download(report)
            if status.state == "downloading":
                self._set(status, "loading")
            await status.engine.load()
            await self._casting.cast(status.engine, wait_s=None)
        except Exception as error:
            _LOGGER.debug("%s did not start", status.engine.title, exc_info=True)
            state: State = "retrying" if isinstance(error, DownloadError) else "failed"
            self._set(status, state, explain(error))
        else:
            self._set(status, "ready")
            await status.engine.stock_up()

    def _set(self, status: Status, state: State, detail: str = "") -> None:
        status.state, status.detail = state, detail
        chosen, *stand_ins = self.statuses
        for stand_in in stand_ins:
            if chosen.down or chosen.state == "downloading":
                self._wake(stand_in)
            elif chosen.state == "ready" and status.state == "ready":
                stand_in.engine.unload_voices()
        self._tell()
        self._changed.set()
        self._changed = asyncio.Event()

    def _tell(self) -> None:
        """Log each turn of events once, however often a download is tried."""
        chosen, speaking = self.statuses[0], self.speaking
        if speaking is None:
            # When all have failed for good, whoever waits for an engine reports it.
            states = {status.state for status in self.statuses}
            if all(status.down for status in self.statuses) and "retrying" in states:
                self._tell_once("none", "retrying", f"Nothing can speak yet. {self}")
        elif speaking is chosen.engine:
            self._tell_once(speaking.name, "ready", f"{speaking.title} is ready")
        elif chosen.state != "loading":
            self._tell_once(
                speaking.name, chosen.state, f"{speaking.title} speaks for now. {chosen}"
            )

    def _tell_once(self, speaker: str, state: State, message: str) -> None:
        if (speaker, state) not in self._told:
            self._told.add((speaker, state))
            _LOGGER.log(logging.INFO if state == "ready" else logging.WARNING, "%s", message)
