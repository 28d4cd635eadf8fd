"""Announces a server and prints what a browser sees. Runs in a network namespace of its own."""

import asyncio
import fcntl
import socket
import struct

from zeroconf import ServiceStateChange
from zeroconf.asyncio import AsyncServiceBrowser, AsyncZeroconf

from wyoming_vibevoice.server.wyoming import discovery
from wyoming_vibevoice.settings import Address
from wyoming_vibevoice.tasks import cancel

SIOCSIFFLAGS, IFF_UP = 0x8914, 1


async def main():
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    discovery.reachable_hosts = lambda host: [host]  # loopback is all there is in here
    changes = asyncio.Queue()

    def note(name, state_change, **_):
        if state_change != ServiceStateChange.Updated:
            changes.put_nowait((name, state_change.name))

    async with (
        AsyncZeroconf(interfaces=["127.0.0.1"]) as zeroconf,
        AsyncServiceBrowser(zeroconf.zeroconf, discovery.SERVICE_TYPE, [note]),
    ):
        announcing = asyncio.create_task(discovery.announce(Address("127.0.0.1", 10200)))
        name, change = await changes.get()
        service = await zeroconf.async_get_service_info(discovery.SERVICE_TYPE, name)
        print(name, change, *service.parsed_addresses(), service.port)
        await cancel(announcing)
        print(*await changes.get())


if __name__ == "__main__":
    asyncio.run(main())
