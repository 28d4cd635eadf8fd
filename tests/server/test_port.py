import asyncio
import socket
from contextlib import ExitStack

from wyoming_vibevoice.server.port import Port
from wyoming_vibevoice.settings import Address


async def test_a_burst_of_clients_is_accepted_within_a_few_turns_of_the_loop():
    transports = []

    class Recording(asyncio.Protocol):
        def connection_made(self, transport):
            transports.append(transport)

    port = Port(Recording)
    await port.open(Address("127.0.0.1", 0), 100, "--uri", "here")
    with ExitStack() as clients:
        for _ in range(60):
            clients.enter_context(socket.create_connection(("127.0.0.1", port.number)))
        for _ in range(10):
            await asyncio.sleep(0)
        accepted = len(transports)
        await port.close()
        for transport in transports:
            transport.abort()
    assert accepted == 60
