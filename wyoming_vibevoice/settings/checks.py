"""Validators for single values. Each takes a flag's text as well as a file's typed value."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import voluptuous as vol
from babel.core import get_global

from wyoming_vibevoice.settings.addresses import path_of, wyoming_uri

_SWITCH_WORDS = {"true": True, "on": True, "yes": True, "false": False, "off": False, "no": False}


@dataclass(frozen=True)
class Between:
    kind: type[int] | type[float]
    low: float
    high: float
    optional: bool = False

    def __call__(self, value: Any) -> float | None:
        if value is None and self.optional:
            return None
        with suppress(TypeError, ValueError, OverflowError):
            number = self.kind(value)
            # int() would take true for 1, 2.5 for 2, and a German 1.000 for 1.
            if type(value) in (str, int, self.kind) and self.low <= number <= self.high:
                return number
        noun = "a whole number" if self.kind is int else "a number"
        raise vol.Invalid(f"must be {noun} from {self.low} to {self.high}")


@dataclass(frozen=True)
class OrOff:
    """`off` gives None."""

    check: Callable[[Any], object]

    def __call__(self, value: object) -> object:
        if value is None or _as_switch(value) is False:
            return None
        try:
            return self.check(value)
        except vol.Invalid as error:
            raise vol.Invalid(f"{error.msg}, or off") from None


def _as_switch(value: object) -> bool | None:
    return _SWITCH_WORDS.get(str(value).lower()) if isinstance(value, str | bool) else None


def switch(value: object) -> bool:
    if (state := _as_switch(value)) is None:
        raise vol.Invalid("must be true or false")
    return state


def one_of(*choices: str) -> vol.In:
    return vol.In(choices, msg=f"must be one of {', '.join(choices)}")


def text(value: object) -> str:
    if not isinstance(value, str):
        raise vol.Invalid("must be text; put it in quotes")
    if not value.isprintable():
        raise vol.Invalid("must be one line of visible characters")
    return value


def optional_text(value: object) -> str | None:
    return None if value is None else text(value)


def region(value: object) -> str | None:
    """From "GB", "gb", "UK" or "en-GB"."""
    if value is None or value == "":
        return None
    country = re.sub(r"\A[A-Z]{2,3}[-_]", "", text(value).strip().upper()).replace("UK", "GB")
    if country not in get_global("territory_zones"):
        raise vol.Invalid("must be a country's code of two letters, such as GB")
    return country


def names(value: object) -> tuple[str, ...]:
    """From a list, or from one text with commas."""
    items = value if isinstance(value, list | tuple) else text(value).split(",")
    return tuple(name for item in items if (name := text(item).strip()))


def folder(value: object) -> Path:
    if isinstance(value, str):
        # The first is for the home of a user who does not exist.
        with suppress(RuntimeError, ValueError):
            return path_of(value).expanduser()
    raise vol.Invalid("is no path")


def web_folder(value: object) -> str | None:
    """Without a login or a query, since the setting is shown, and file names are appended."""
    if not (url := optional_text(value)):
        return None
    with suppress(ValueError):
        parts = urlsplit(url)
        plain = not any(mark in url for mark in "@?# ")
        if plain and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url.rstrip("/")
    raise vol.Invalid("must be http://HOST/FOLDER or https://HOST/FOLDER, with no login or query")


def wyoming_server(value: object) -> str:
    try:
        wyoming_uri(text(value))
    except (ValueError, vol.Invalid):
        raise vol.Invalid("must be tcp://HOST:PORT or unix://PATH") from None
    return str(value)


def did_you_mean(word: object, known: list[str]) -> str:
    close = get_close_matches(str(word).lower().replace("-", "_"), known, n=1)
    return f"; did you mean {close[0]}?" if close else ""


def shown_name(key: str) -> str:
    """A key from the file, fit for a message. If a space is missing, its value is part of it."""
    return repr(re.split(r"[:=]", key)[0][:40])[1:-1] or "''"
