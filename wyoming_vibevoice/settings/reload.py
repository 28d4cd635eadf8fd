"""Which saved settings a running server takes, and which wait for a restart.

A file that was emptied, cut short or lost looks like one whose guards were removed on purpose.
So a reload may tighten or replace a guard, but never removes one.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace

from wyoming_vibevoice.settings.access import Allowed
from wyoming_vibevoice.settings.schema import NEEDS_RESTART
from wyoming_vibevoice.settings.values import Settings

GUARDS = ("token", "allow_clients", "cache")  # the cache, when it is off


@dataclass(frozen=True)
class Reload:
    settings: Settings  # to run with
    waiting: frozenset[str]  # saved with another value, which takes a restart


def reload_of(running: Settings, saved: Settings, meant: Collection[str], text: str) -> Reload:
    """`meant` names the settings that are not merely missing from the file, which holds `text`."""
    removed = {
        "token": not saved.token,
        "allow_clients": not saved.allow_clients
        or _ends_in_mid_address(text, saved.allow_clients, running.allow_clients),
        "cache": "cache" not in meant,
    }
    kept = {
        name: getattr(running, name)
        for name in (*NEEDS_RESTART, *(name for name in GUARDS if removed[name]))
        if getattr(running, name) != getattr(saved, name)
    }
    return Reload(replace(saved, **kept), frozenset(kept))


def _ends_in_mid_address(text: str, saved: Allowed, running: Allowed) -> bool:
    """Cut short by one character, 192.168.1.0/24 admits a quarter of all addresses."""
    last = saved[-1]
    return text.endswith(last) and last not in running and any(n.startswith(last) for n in running)
