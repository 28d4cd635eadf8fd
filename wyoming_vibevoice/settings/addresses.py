"""Network addresses as users write them. A malformed one raises ValueError."""

import ipaddress
import os
import re
import socket
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

_MAX_HOST_CHARS = 255  # as in DNS; encoding a name takes quadratic time
_URL = re.compile(r"(?s)([\w=+-]+://)?([^?#]*)([?#]?)(.*)")


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def host_and_port(value: str) -> Address:
    parts = urlsplit(f"//{value}")
    host = parts.hostname or ""
    if not 0 < len(host) <= _MAX_HOST_CHARS or parts.port is None or parts.path.strip("/"):
        raise ValueError(value)
    # Sockets encode a name this way, and what they raise if they cannot is no OSError.
    if b"\0" in host.encode("idna"):
        raise ValueError(value)
    return Address(host, parts.port)


def path_of(value: str) -> Path:
    if not value or b"\0" in os.fsencode(value):
        raise ValueError(value)
    return Path(value)


def wyoming_uri(value: str) -> Address | Path:
    scheme, _, rest = value.partition("://")
    if scheme == "tcp":
        return host_and_port(rest)
    if scheme == "unix":
        return path_of(rest)
    raise ValueError(value)


def anchored(url: str, folder: Path) -> str:
    """The same URL, with a socket's relative path taken from `folder`."""
    path = url.removeprefix("unix://")
    return f"unix://{folder / path}" if path and path != url else url


def leads_to(url: str, listener: Address | Path | None) -> bool:
    """Whether it is that address on this machine, as far as shows without asking the network."""
    if not isinstance(listener, Address):
        return listener is not None and url == f"unix://{listener}"
    parts = urlsplit(url)
    if (parts.port or {"http": 80}.get(parts.scheme)) != listener.port:
        return False
    host, own = ("127.0.0.1" if h == "localhost" else h for h in (parts.hostname, listener.host))
    if host == own or own not in ("0.0.0.0", "::"):
        return host == own
    if str(host).removesuffix(".local") == socket.gethostname().lower():
        return True
    try:
        family = socket.AF_INET6 if ipaddress.ip_address(str(host)).version == 6 else socket.AF_INET
        with socket.socket(family, socket.SOCK_DGRAM) as trial:
            trial.bind((host, 0))  # which works only for an address of this machine
    except (ValueError, OSError):
        return False
    return True


def masked(url: str) -> str:
    """Fit to be shown: without the login, the query and the fragment. The URL may be malformed."""
    scheme, place, mark, rest = next(_URL.finditer(url)).groups("")
    _, at, place = place.rpartition("@")
    # A later @ is part of the query, or it ends a password that has a ? or # in it.
    # Nothing tells which, so what stands on either side of it may be secret.
    if "@" in rest:
        return f"{scheme}***"
    return f"{scheme}{at and '***@'}{place}{mark}{rest and '***'}"
