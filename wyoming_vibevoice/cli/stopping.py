"""The signals that stop a server, and the steps from the first of them to its end."""

import asyncio
import logging
import signal

from wyoming_vibevoice.server.agent import Agent
from wyoming_vibevoice.server.http.app import drain_http, hand_over_http
from wyoming_vibevoice.server.http.context import Context
from wyoming_vibevoice.server.wyoming.listener import WyomingServer
from wyoming_vibevoice.tasks import Change, first_of

_LOGGER = logging.getLogger(__name__)

GRACE_S = 3.5  # for replies to finish; their errors and the exit must fit into 8 s too
LONG_GRACE_S = 120.0  # after SIGUSR2; the files in deploy/ wait a little longer


class Stopper:
    """It takes the signals from the moment it is made."""

    def __init__(self) -> None:
        self.asked = False
        self._urgings = 0
        self._changed = Change()
        loop = asyncio.get_running_loop()
        for number, urgings in ((signal.SIGTERM, 1), (signal.SIGINT, 1), (signal.SIGUSR2, 0)):
            loop.add_signal_handler(number, self._ask, urgings)

    async def wait(self) -> None:
        await self._changed.until(lambda: self.asked)

    async def stop(self, agent: Agent, wyoming: WyomingServer, context: Context) -> None:
        if self._urgings:
            _LOGGER.info("Stopping")
        else:
            _LOGGER.info("Stopping once the replies are finished, in %g s at most", LONG_GRACE_S)
        await first_of(_drain(agent, wyoming, context), self._grace())
        context.closing.set()

    def _ask(self, urgings: int) -> None:
        self.asked = True
        self._urgings += urgings
        self._changed.announce()

    async def _grace(self) -> None:
        """An urgent signal shortens the wait, and a second one ends it."""
        if await self._changed.until(lambda: self._urgings, LONG_GRACE_S):
            await self._changed.until(lambda: self._urgings > 1, GRACE_S)


async def _drain(agent: Agent, wyoming: WyomingServer, context: Context) -> None:
    if agent.address:
        await agent.withdraw()
        await asyncio.gather(wyoming.wait_for_clients(), hand_over_http(context))
    await asyncio.gather(wyoming.drain(), drain_http(context))
