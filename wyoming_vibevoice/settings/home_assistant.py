"""Validators for the link to Home Assistant."""

import re

import voluptuous as vol

from wyoming_vibevoice.settings.access import origin

TOKEN_VARIABLE = "WYOMING_VIBEVOICE_HOME_ASSISTANT_TOKEN"
MAX_TOKEN_CHARS = 2048


def address(value: object) -> str | None:
    """Without the /api that other programs ask for. The Supervisor's has a path."""
    if value is None:
        return None
    if isinstance(value, str):
        parts = re.fullmatch(r"(\w+://[^/\s]+)((?:/[\w.-]+)*)/?", value.strip(), re.ASCII)
        if parts and (site := origin(parts[1])):
            return site + parts[2].removesuffix("/api")
    raise vol.Invalid("must be an address like http://homeassistant.local:8123, without a login")


def token(value: object) -> str | None:
    if value is None:
        return None
    if isinstance(value, str) and re.fullmatch(rf"[!-~]{{1,{MAX_TOKEN_CHARS}}}", value.strip()):
        return value.strip()
    raise vol.Invalid("must be a long-lived access token, on one line and without spaces")
