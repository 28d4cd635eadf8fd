"""The validator for the presets."""

import json
import unicodedata
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import voluptuous as vol

from wyoming_vibevoice.priority import Priority
from wyoming_vibevoice.settings import checks
from wyoming_vibevoice.settings.values import Preset

MAX_PRESETS = 64
MAX_NAME_CHARS = 64
MAX_FIELD_CHARS = 256
MAX_INSTRUCTIONS_CHARS = 1000


def preset_list(value: object) -> tuple[Preset, ...]:
    """A flag gives the list as JSON."""
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if not isinstance(value, list | tuple):
        raise vol.Invalid("must be a list, each entry beginning with `- name:`")
    if len(value) > MAX_PRESETS:
        raise vol.Invalid(f"must be at most {MAX_PRESETS}")
    found: dict[str, Preset] = {}
    for index, entry in enumerate(value):
        try:
            preset = _preset(entry)
            if found.setdefault(preset.name.casefold(), preset) is not preset:
                raise vol.Invalid("name is used twice", ["name"])
        except vol.Invalid as error:
            raise vol.Invalid(f"entry {index + 1}: {error.msg}", [index, *error.path]) from None
    for index, preset in enumerate(found.values()):
        if found.get((preset.voice or "").casefold(), preset) is not preset:
            problem = f"entry {index + 1}: voice must be a voice, not another preset"
            raise vol.Invalid(problem, [index, "voice"])
    return tuple(found.values())


def _preset(entry: object) -> Preset:
    if not isinstance(entry, Mapping):
        raise vol.Invalid("must begin with `name:`")
    values = {key: _field(key, value) for key, value in entry.items()}
    values = {key: value for key, value in values.items() if value not in (None, "")}
    if "name" not in values:
        raise vol.Invalid("name is missing")
    return Preset(**values)


def _field(key: str, value: object) -> Any:
    if key not in _FIELDS:
        hint = checks.did_you_mean(key, list(_FIELDS))
        raise vol.Invalid(f"may only have {', '.join(_FIELDS)}{hint}", [key])
    try:
        return None if value is None else _FIELDS[key][0](value)
    except vol.Invalid as error:
        raise vol.Invalid(f"{key} {error.msg}", [key]) from None


def _words(most: int) -> Callable[[object], str]:
    def words(value: object) -> str:
        if isinstance(value, str):  # YAML may have it on several lines
            value = unicodedata.normalize("NFC", " ".join(value.split()))
        if len(text := checks.text(value)) > most:
            raise vol.Invalid(f"must be at most {most} characters")
        return text

    return words


_FIELDS: dict[str, tuple[Callable[[Any], object], str]] = {
    "name": (_words(MAX_NAME_CHARS), "under which it is offered as a voice"),
    "voice": (_words(MAX_FIELD_CHARS), "that speaks; else the default one"),
    "speed": (checks.Between(float, 0.5, 2), "a factor on the usual speed"),
    "volume_db": (checks.Between(float, -40, 12), "above or below the usual loudness"),
    "sound": (_words(MAX_FIELD_CHARS), "the name of one to play first"),
    "priority": (checks.one_of(*(p.name.lower() for p in Priority)), "of its replies"),
    "instructions": (_words(MAX_INSTRUCTIONS_CHARS), "how to speak, for a remote that takes them"),
}
# One entry, by itself.
PRESET = vol.Schema(
    {
        (vol.Required if key == "name" else vol.Optional)(key, description=about): check
        for key, (check, about) in _FIELDS.items()
    }
)
