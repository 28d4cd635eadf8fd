"""The settings that say who may use the server: their values and their validators."""

import hashlib
import hmac
import ipaddress
import re
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import voluptuous as vol

from wyoming_vibevoice.settings.addresses import Address, is_loopback
from wyoming_vibevoice.settings.checks import names

TOKEN_VARIABLE = "WYOMING_VIBEVOICE_TOKEN"
MIN_TOKEN_CHARS, MAX_TOKEN_CHARS = 16, 256
_USUAL_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True, repr=False)
class Token:
    """Only digests are kept, so it cannot be shown by accident."""

    digest: bytes
    cut_digests: frozenset[bytes] = field(compare=False)  # of its starts that pass for a token

    @classmethod
    def of(cls, text: str) -> "Token":
        cuts = (text[:length] for length in range(MIN_TOKEN_CHARS, len(text)))
        return cls(_digest(text), frozenset(map(_digest, cuts)))

    def matches(self, offered: str) -> bool:
        return hmac.compare_digest(self.digest, _digest(offered))

    def is_cut_from(self, other: "Token") -> bool:
        return self.digest in other.cut_digests

    def __repr__(self) -> str:
        return "***"


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="replace")).digest()


class Allowed(tuple[str, ...]):
    """A list that prints as it is typed."""

    def __str__(self) -> str:
        return ",".join(self) or "not set"


def token(value: object) -> Token | None:
    if value is None:
        return None
    length = f"{MIN_TOKEN_CHARS},{MAX_TOKEN_CHARS}"
    if not isinstance(value, str) or not re.fullmatch(rf"[!-~]{{{length}}}", value):
        raise vol.Invalid(
            f"must be text of {MIN_TOKEN_CHARS} to {MAX_TOKEN_CHARS} ASCII characters, "
            "without spaces; `openssl rand -hex 16` makes one"
        )
    return Token.of(value)


def peer(value: object) -> str | None:
    if value is None:
        return None
    with suppress(ValueError):
        if isinstance(value, str):  # a number would pass for an address
            return str(ipaddress.ip_address(value))
    raise vol.Invalid("must be one IP address")


def check_guarded(http: Address, token: Token | None, ingress: str | None) -> None:
    if not (token or ingress or is_loopback(http.host)):
        raise vol.Invalid("must be a loopback address, unless --token is set", ["http"])


def origin(text: str) -> str | None:
    """As a browser writes it; None if it is not the origin of a web site."""
    with suppress(ValueError):
        parts = urlsplit(text.removesuffix("/"))
        host, usual = parts.hostname or "", _USUAL_PORTS.get(parts.scheme)
        if usual and re.fullmatch(r"[a-z0-9_.:-]+", host) and "@" not in parts.netloc:
            address = Address(host, usual if parts.port is None else parts.port)
            if not (parts.path or parts.query or parts.fragment):
                return f"{parts.scheme}://{address}".removesuffix(f":{usual}")
    return None


def origins(value: object) -> Allowed:
    found = [origin(name) for name in names(() if value is None else value)]
    if not all(found):
        raise vol.Invalid("must be origins, each http://HOST:PORT or https://HOST:PORT")
    return Allowed(filter(None, found))


def networks(value: object) -> Allowed:
    found = Allowed(names(() if value is None else value))
    try:
        for name in found:
            ipaddress.ip_network(name, strict=False)
    except ValueError:
        raise vol.Invalid("must be IP addresses, or networks like 192.168.1.0/24") from None
    return found


def admits(allowed: Allowed, host: str) -> bool:
    """An empty list admits all."""
    address = ipaddress.ip_address(host)
    address = getattr(address, "ipv4_mapped", None) or address
    return not allowed or any(address in ipaddress.ip_network(n, strict=False) for n in allowed)
