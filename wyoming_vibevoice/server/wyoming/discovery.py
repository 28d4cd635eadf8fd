"""Announces the server by zeroconf, so that Home Assistant offers to add it."""

import asyncio
import ipaddress
import logging
import re
import socket

import psutil
from zeroconf import Error as ZeroconfError
from zeroconf.asyncio import AsyncServiceInfo, AsyncZeroconf

from wyoming_vibevoice.errors import explain
from wyoming_vibevoice.settings import Address

_LOGGER = logging.getLogger(__name__)

SERVICE_TYPE = "_wyoming._tcp.local."
# Of containers and virtual machines, by the start of the interface's name.
_INNER_NETWORKS = (
    *("docker", "br-", "podman", "hassio", "cni", "flannel", "cilium"),
    *("virbr", "lxcbr", "lxdbr", "incusbr", "vmnet", "vboxnet"),
)


async def announce(address: Address) -> None:
    """Runs until cancelled, then withdraws the announcement. A failure is only logged."""
    try:
        if not (hosts := await asyncio.to_thread(reachable_hosts, address.host)):
            _LOGGER.info(
                "Home Assistant cannot discover this server, as no IPv4 network reaches %s", address
            )
            return
        # Home Assistant recognises the server by this name, so it must survive a restart.
        machine = re.sub(r"[^a-z0-9]+", "-", socket.gethostname().split(".")[0].lower())[:40]
        name = f"vibevoice-{machine}-{address.port}"
        service = AsyncServiceInfo(
            SERVICE_TYPE,
            f"{name}.{SERVICE_TYPE}",
            address.port,
            server=f"{name}.local.",
            parsed_addresses=hosts,
        )
        async with AsyncZeroconf(interfaces=hosts) as zeroconf:
            await (await zeroconf.async_register_service(service, allow_name_change=True))
            _LOGGER.info(
                "Home Assistant can discover this server as %s on %s", name, ", ".join(hosts)
            )
            await asyncio.Future()
    except (OSError, ZeroconfError) as error:
        _LOGGER.warning(
            "Home Assistant cannot discover this server (%s). Add the Wyoming Protocol "
            "integration by hand, under Settings › Devices & services",
            explain(error),
        )


def reachable_hosts(bound_host: str) -> list[str]:
    """The IPv4 addresses at which the local network reaches a socket bound to `bound_host`.

    Home Assistant tries only one of those announced, so that of a VPN's tunnel must not be there.
    """
    bound = {
        str(found[4][0])
        for found in socket.getaddrinfo(bound_host, None)
        if found[0] == socket.AF_INET
    }
    if "0.0.0.0" in bound:
        states = psutil.net_if_stats()
        bound = {
            entry.address
            for interface, entries in psutil.net_if_addrs().items()
            if interface in states and states[interface].isup
            if "pointopoint" not in states[interface].flags
            if not interface.startswith(_INNER_NETWORKS)
            for entry in entries
            if entry.family == socket.AF_INET
        }
    addresses = map(ipaddress.ip_address, sorted(bound))
    return [str(ip) for ip in addresses if not ip.is_loopback and not ip.is_link_local]
