"""List the settings, or change the settings file."""

import argparse
from pathlib import Path
from typing import Any

from wyoming_vibevoice.cli.terminal import print_table
from wyoming_vibevoice.errors import SettingsError
from wyoming_vibevoice.settings import (
    NEEDS_RESTART,
    BadSetting,
    Remote,
    Settings,
    SettingsSource,
    flag,
    masked,
)
from wyoming_vibevoice.settings.addresses import anchored, leads_to
from wyoming_vibevoice.settings.checks import did_you_mean
from wyoming_vibevoice.settings.plain import MASK, value_of
from wyoming_vibevoice.settings.reload import GUARDS, reload_of
from wyoming_vibevoice.settings.schema import NAMES, check
from wyoming_vibevoice.settings.source import VARIABLES
from wyoming_vibevoice.store.cache import TakeCache

_FOLDERS = ("model", "voices_dir", "sounds_dir")


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "action", nargs="?", choices=["set", "unset"], help="set NAME VALUE, or unset NAME..."
    )
    parser.add_argument("words", nargs="*", default=[], metavar="WORD", help="names and values")


async def run(settings: Settings, options: argparse.Namespace) -> int:
    source: SettingsSource = options.source
    match options.action, options.words:
        case None, _ if options.settings_error:
            raise options.settings_error
        case None, _:
            _list(settings, source)
        case "set", [name, *values] if values:
            _set(source, settings, _name(name), values)
        case "unset", names if names:
            _unset(source, names)
        case _:
            raise SettingsError("use `settings set NAME VALUE` or `settings unset NAME`")
    return 0


def _list(settings: Settings, source: SettingsSource) -> None:
    origins = source.origins(source.stored())
    rows = [(name, origins[name], _shown(settings, name)) for name in NAMES]
    print_table([("setting", "from", "value"), *rows])
    print(f"\nThe file is {source.path}")


def _set(source: SettingsSource, before: Settings, name: str, words: list[str]) -> None:
    if len(words) > 1 and name in NAMES and name not in ("engine", "remotes"):
        raise SettingsError(f"{name} takes one value; put one with spaces in quotes")
    # Paths in the file start at its folder, and those typed here at the current one.
    value: object = ",".join(anchored(word, Path.cwd()) for word in words)
    try:
        if name in _FOLDERS:
            value = str(check(name, value).absolute())
        elif name == "remotes":
            stored = source.stored().get(name)
            value = [_entry(remote, stored) for remote in check(name, words)]
    except BadSetting as error:
        raise error.about(name) from None
    settings = source.update({name: value})
    _report(source, settings, name, unguarded=name in reload_of(before, settings, [name]).waiting)
    if name in ("remotes", "uri", "http"):
        for remote in settings.remotes:
            if any(leads_to(remote.url, own) for own in (settings.uri, settings.http)):
                # No error, since flags may give the running server other ports.
                print(f"warning: {remote.name} has this server's own address, so it cannot be used")
    if name == "cache" and not settings.cache and name not in source.fixed:
        TakeCache(settings.data_dir, 0).clear()  # no server may be running to do it


def _entry(remote: Remote, stored: object) -> dict[str, Any]:
    """A remote that keeps its name keeps its key and voices, and its model unless one is typed."""
    entries = stored if isinstance(stored, list) else []
    old = next((e for e in entries if isinstance(e, dict) and e.get("name") == remote.name), {})
    typed = {"name": remote.name, "url": anchored(remote.url, Path.cwd())}
    return old | typed | ({"model": remote.model} if remote.model else {})


def _unset(source: SettingsSource, words: list[str]) -> None:
    stored = source.stored()  # a misspelt name in the file can be removed too
    names = [word if word in stored else _name(word) for word in words]
    for name in names:
        if name not in NAMES and name not in stored:
            raise SettingsError(f"{name} is not a setting{did_you_mean(name, NAMES)}")
    settings = source.update({}, remove=names)
    for name in names:
        was_a_guard = name in GUARDS and name in stored and stored[name] not in (True, "on", "yes")
        _report(source, settings, name, unguarded=was_a_guard)


def _name(word: str) -> str:
    return word.replace("-", "_")


def _report(source: SettingsSource, settings: Settings, name: str, *, unguarded: bool) -> None:
    if name not in NAMES or name == "data_dir":
        print(f"{name} is removed")
    elif name in source.fixed:
        rival = flag(name) if source.origins({})[name] == "flag" else f"${VARIABLES[name]}"
        print(f"{name} is saved, but {rival} overrides the file")
    else:
        restart = "; restart the server to apply this" if unguarded or name in NEEDS_RESTART else ""
        print(f"{name} is {_shown(settings, name)}{restart}")


def _shown(settings: Settings, name: str) -> str:
    value = value_of(settings, name)
    if name == "remotes":
        return " ".join(map(_shown_remote, value)) or "none"
    if name == "presets":
        return "; ".join(preset.name for preset in value) or "none"
    if name.startswith("home_assistant"):
        return "not set" if not value else MASK if name in VARIABLES else str(value)
    if name == "uri":
        return f"unix://{value}" if isinstance(value, Path) else f"tcp://{value}"
    if value is None:
        return "not set" if name in (*_FOLDERS, "voice", "cfg") else "off"
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, float):
        return f"{value:g}"
    return masked(value) if name == "stt" else str(value)


def _shown_remote(remote: Remote) -> str:
    return f"{remote.name}={masked(remote.url)}" + (" (api_key ***)" if remote.api_key else "")
