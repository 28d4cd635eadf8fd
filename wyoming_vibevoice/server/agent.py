"""The agent port: one line for a load balancer, in the words of HAProxy's `agent-check`."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Self, cast

from wyoming_vibevoice.server.port import Port
from wyoming_vibevoice.settings import Address
from wyoming_vibevoice.settings.access import admits
from wyoming_vibevoice.speech.service import SpeechService

ASKED_AGAIN_S = 5.0  # a balancer that has not asked by then is gone
NOTICE_S = 1.0  # for further balancers to ask too, and for clients on their way to arrive
HANG_UP_S = 2.0
_QUEUE = 100
LEAST_PERCENT = 1  # 0 would mean `drain`, and a full fleet would refuse what it can still queue


class Agent:
    """Without an address it does nothing."""

    def __init__(self, service: SpeechService, address: Address | None) -> None:
        self.address = address
        self._service = service
        self._port = Port(lambda: _Question(self._answer))
        self._draining = False
        self._asked = asyncio.Event()

    async def __aenter__(self) -> Self:
        if self.address:
            await self._port.open(self.address, _QUEUE, "--agent", self.address)
            self.address = Address(self.address.host, self._port.number)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._port.close()

    async def withdraw(self) -> None:
        """Say `drain` from now on, and wait until the balancers send nobody new."""
        self._draining = True
        if self._asked.is_set():
            self._asked.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._asked.wait(), ASKED_AGAIN_S)
            await asyncio.sleep(NOTICE_S)

    def _answer(self, host: str) -> str | None:
        if not admits(self._service.settings.allow_clients, host):
            return None
        self._asked.set()
        pool = self._service.pool
        if self._draining:
            return "drain"
        first, speaking = pool.routing[:2]
        if not speaking:
            return "down #no engine can speak"
        # A fallback has another voice, so other instances are better asked.
        free = first.admission.free_share if speaking is first and not first.failing else 0
        # Only these two words undo a `drain` and a `down`, also those of an earlier process.
        return f"ready up {max(LEAST_PERCENT, round(100 * free))}%"


class _Question(asyncio.Protocol):
    """Whatever the client sends is dropped."""

    def __init__(self, answer: Callable[[str], str | None]) -> None:
        self._answer = answer

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        transport = cast(asyncio.Transport, transport)
        # Closing at once could reset the connection, and the line with it.
        self._deadline = asyncio.get_running_loop().call_later(HANG_UP_S, transport.abort)
        if (peer := transport.get_extra_info("peername")) and (line := self._answer(peer[0])):
            transport.write(f"{line}\n".encode())
        with suppress(OSError):  # the client may be gone already
            transport.write_eof()

    def connection_lost(self, exc: Exception | None) -> None:
        self._deadline.cancel()
