"""Checked settings, back in the form that the file and JSON have."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from wyoming_vibevoice.settings.addresses import Address, masked
from wyoming_vibevoice.settings.checks import OrOff
from wyoming_vibevoice.settings.schema import NAMES, SCHEMA
from wyoming_vibevoice.settings.values import Preset, Remote, Settings

MASK = "***"


def value_of(settings: Settings, name: str) -> Any:
    return getattr(settings.sound if hasattr(settings.sound, name) else settings, name)


def plain_value(settings: Settings, name: str) -> Any:
    """With secrets. Our own token is not known, so its mask stands for it."""
    return plain(name, value_of(settings, name))


def plain(name: str, value: Any) -> Any:
    if name in ("remotes", "presets"):
        return [entry_of(entry) for entry in value]
    if name == "uri":
        return f"{'tcp' if isinstance(value, Address) else 'unix'}://{value}"
    if name == "token":
        return value and MASK
    if isinstance(value, Address | Path):
        return str(value)
    if value is None and isinstance(SCHEMA.schema[name], OrOff):
        return "off"
    return list(value) if isinstance(value, tuple) else value


def shown_values(settings: Settings) -> dict[str, Any]:
    """Every setting, without secrets."""
    values = {name: plain_value(settings, name) for name in NAMES}
    for entry in values["remotes"]:
        entry["url"] = masked(entry["url"])
        if "api_key" in entry:
            entry["api_key"] = MASK
    token = values["home_assistant_token"] and MASK
    return values | {"stt": masked(values["stt"]), "home_assistant_token": token}


def entry_of(entry: Remote | Preset) -> dict[str, Any]:
    given = {key: value for key, value in asdict(entry).items() if value}
    return {key: list(value) if isinstance(value, tuple) else value for key, value in given.items()}
