"""Validators for the remote engines and the order of all engines.

Their messages quote nothing from an entry: after a slip, any part of it may be a secret.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import voluptuous as vol

from wyoming_vibevoice.settings import checks
from wyoming_vibevoice.settings.values import LOCAL_ENGINES, Remote

MAX_REMOTES = 8
MAX_NAME_LENGTH = 32
_RESERVED = ("auto", *LOCAL_ENGINES)


def engine_list(value: object) -> str:
    with suppress(vol.Invalid):
        return ",".join(checks.names(value))
    raise vol.Invalid("must be auto or a list of engines")


def check_order(engine: str, remotes: Sequence[Remote]) -> None:
    order, known = engine.split(","), (*_RESERVED, *(remote.name for remote in remotes))
    if not set(order) <= set(known):
        raise vol.Invalid(f"must be one of {', '.join(known)}", ["engine"])
    if len(order) > 1 and ("auto" in order or len(set(order)) < len(order)):
        raise vol.Invalid("must be auto alone, or name each engine once", ["engine"])


def remote_list(value: object) -> tuple[Remote, ...]:
    entries = [value] if isinstance(value, str) else value
    if not isinstance(entries, list | tuple):
        raise vol.Invalid("must be a list, each entry with a name and a url")
    if len(entries) > MAX_REMOTES:
        raise vol.Invalid(f"must be at most {MAX_REMOTES} servers")
    found: list[Remote] = []
    for index, entry in enumerate(entries):
        try:
            remote = _remote(entry)
            if any(remote.name == other.name for other in found):
                raise vol.Invalid("name is used twice", ["name"])
        except vol.Invalid as error:
            raise vol.Invalid(f"entry {index + 1}: {error.msg}", [index, *error.path]) from None
        found.append(remote)
    return tuple(found)


def _remote(entry: object) -> Remote:
    if isinstance(entry, str):
        named = re.fullmatch(r"([^=:/]*)=(.*)", entry)
        entry = {"name": named[1], "url": named[2]} if named else {"url": entry}
    if not isinstance(entry, Mapping):
        raise vol.Invalid("must have a name and a url")
    values = {key: _field(key, value) for key, value in entry.items()}
    values = {key: value for key, value in values.items() if value}
    if "url" not in values:
        raise vol.Invalid("url is missing")
    # So that a flag can name a model too. With an @ behind it, a # is part of a password.
    if with_model := re.fullmatch(r"(https?://[^#]*)#([^@]+)", values["url"]):
        values = {"model": with_model[2], **values, "url": with_model[1]}
    values.setdefault("name", _name_after(values["url"]))
    return Remote(**values)


def _field(key: str, value: object) -> Any:
    if key not in _FIELDS:
        hint = checks.did_you_mean(key, list(_FIELDS))
        raise vol.Invalid(f"may only have {', '.join(_FIELDS)}{hint}", [key])
    try:
        return None if value is None else _FIELDS[key](value)
    except vol.Invalid as error:
        raise vol.Invalid(f"{key} {error.msg}", [key]) from None


def _name(value: object) -> str:
    name = checks.text(value)
    if not re.fullmatch(rf"[a-z0-9_-]{{1,{MAX_NAME_LENGTH}}}", name):
        raise vol.Invalid(f"must be 1 to {MAX_NAME_LENGTH} of a-z, 0-9, _ and -")
    if name in _RESERVED:
        raise vol.Invalid(f"must be none of {', '.join(_RESERVED)}")
    return name


def _url(value: object) -> str:
    with suppress(ValueError, vol.Invalid):
        url = checks.text(value)
        if not url.startswith(("http://", "https://")):
            return checks.wyoming_server(url)
        parts = urlsplit(url)
        if parts.hostname and parts.port != 0 and " " not in url:
            return url
    raise vol.Invalid("must be tcp://HOST:PORT, unix://PATH, http://HOST or https://HOST")


def _name_after(url: str) -> str:
    if url.startswith("unix://"):
        words = f"unix {Path(url).stem}"
    else:
        parts = urlsplit(url)
        words = f"{parts.hostname} {parts.port or (443 if parts.scheme == 'https' else 80)}"
    # The end is kept, as the port may be all that tells two servers apart.
    return "-".join(re.findall(r"[a-z0-9_]+", words.lower()))[-MAX_NAME_LENGTH:].lstrip("-")


_FIELDS: dict[str, Callable[[object], object]] = {
    "name": _name,
    "url": _url,
    "api_key": checks.text,
    "model": checks.text,
    "voices": checks.names,
    "languages": checks.names,
}
_ABOUT = {
    "name": f"up to {MAX_NAME_LENGTH} of a-z, 0-9, _ and -; else it is named after its address",
    "url": "tcp://HOST:PORT for Wyoming, or http(s)://HOST:PORT for Voicebox or OpenAI's API",
    "api_key": "for OpenAI's speech API",
    "model": "for Voicebox or OpenAI's speech API",
    "voices": "in place of those that it lists",
    "languages": "of voices that do not tell theirs",
}
# One entry, by itself.
REMOTE = vol.Schema(
    {
        (vol.Required if key == "url" else vol.Optional)(key, description=_ABOUT[key]): check
        for key, check in _FIELDS.items()
    }
)
