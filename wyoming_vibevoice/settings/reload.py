"""Which saved settings a running server takes, and which wait for a restart.

A file that was emptied, cut short or lost looks like one whose guards were loosened on purpose.
So a reload may tighten or replace a guard, but never removes one or takes a weaker stump of it.
Only values are compared, since the next save of any setting makes a cut file look whole.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from ipaddress import ip_network
from typing import Any

from wyoming_vibevoice.settings.access import Allowed
from wyoming_vibevoice.settings.schema import NEEDS_RESTART
from wyoming_vibevoice.settings.values import Settings

GUARDS = ("token", "allow_clients", "cache")  # the cache, when it is off


@dataclass(frozen=True)
class Reload:
    settings: Settings  # to run with
    waiting: frozenset[str]  # saved with another value, which takes a restart
    cut_short: frozenset[str]  # the guards among those that are still set


def reload_of(running: Settings, saved: Settings, meant: Collection[str]) -> Reload:
    """`meant` names the settings that are not merely missing from the file."""
    kept: dict[str, Any] = {name: getattr(running, name) for name in NEEDS_RESTART}
    if not saved.token or (running.token and saved.token.is_cut_from(running.token)):
        kept["token"] = running.token
    if "cache" not in meant:
        kept["cache"] = running.cache
    uncut = (_uncut(name, running.allow_clients) for name in saved.allow_clients)
    kept["allow_clients"] = Allowed(uncut) or running.allow_clients
    waiting = frozenset(name for name, value in kept.items() if value != getattr(saved, name))
    cut_short = waiting & {name for name in ("token", "allow_clients") if getattr(saved, name)}
    return Reload(replace(saved, **kept), waiting, cut_short)


def _uncut(name: str, running: Allowed) -> str:
    """Cut short by one character, 192.168.1.0/24 admits a quarter of all addresses.

    Each entry is judged alone, so that a client who was taken off the list is out at once.
    """
    wholes = [whole for whole in running if whole.startswith(name)]
    return min([name, *wholes], key=_size) if name not in running else name


def _size(network: str) -> int:
    return ip_network(network, strict=False).num_addresses
