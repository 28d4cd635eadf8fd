"""JSON Schema from the validators themselves, for forms and for OpenAPI."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, cast

import voluptuous as vol

from wyoming_vibevoice.settings import access, checks, engines, home_assistant, presets

Json = dict[str, Any]

_TEXT: Json = {"type": "string"}
_TEXTS: Json = {"type": "array", "items": _TEXT}
_TYPES: dict[object, str] = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    list: "array",
    dict: "object",
}


@dataclass(frozen=True)
class Described:
    """A validator that brings its own description."""

    check: Callable[[Any], object]
    schema: Json

    def __call__(self, value: object) -> object:
        return self.check(value)


def json_schema(check: object) -> Json:
    """It allows more than the validator does where that cannot be told."""
    match check:
        case Described():
            return check.schema
        case vol.Schema():
            closed = isinstance(check.schema, dict) and check.extra == vol.PREVENT_EXTRA
            return json_schema(check.schema) | ({"additionalProperties": False} if closed else {})
        case dict():
            required = [str(key) for key in check if isinstance(key, vol.Required)]
            properties = {str(key): _property(key, value) for key, value in check.items()}
            return _given(type="object", properties=properties, required=required or None)
        case [item]:
            return {"type": "array", "items": json_schema(item)}
        case checks.Between():
            return {"type": _TYPES[check.kind], "minimum": check.low, "maximum": check.high}
        case checks.OrOff():
            return {"anyOf": [json_schema(check.check), {"const": "off"}]}
        case vol.In():
            choices = list(cast(Iterable[object], check.container))
            return json_schema(type(choices[0])) | {"enum": choices}
        case vol.Length():
            return _given(minLength=check.min, maxLength=check.max)
        case vol.Match():
            return _TEXT | {"pattern": "^" + check.pattern.pattern.replace(r"\Z", "$")}
        case vol.All():
            return {k: v for part in check.validators for k, v in json_schema(part).items()}
        case vol.Any():
            return {"anyOf": [json_schema(choice) for choice in check.validators]}
        case None:
            return {"type": "null"}
        case str() | int():
            return {"const": check}
    return _of_function(check)


def _of_function(check: object) -> Json:
    if check is engines.remote_list:
        items = json_schema(engines.REMOTE)
        return {"type": "array", "maxItems": engines.MAX_REMOTES, "items": items}
    if check is presets.preset_list:
        items = json_schema(presets.PRESET)
        return {"type": "array", "maxItems": presets.MAX_PRESETS, "items": items}
    if check in (home_assistant.address, home_assistant.token):
        return _TEXT
    if check in (checks.names, access.origins, access.networks):
        return _TEXTS
    if check in (
        checks.folder,
        checks.optional_text,
        checks.web_folder,
        checks.region,
        access.peer,
        access.token,
    ):
        return _TEXT
    # These validators give what they take.
    kind = check if check in _TYPES else getattr(check, "__annotations__", {}).get("return")
    return _given(type=_TYPES.get(kind))


def _property(key: object, check: object) -> Json:
    make_default = getattr(key, "default", None)
    default = make_default() if callable(make_default) else None
    default = list(default) if isinstance(default, tuple) else default
    if default is None and callable(make_default) and isinstance(check, checks.OrOff):
        default = "off"
    about = _given(description=getattr(key, "description", None), default=default)
    return json_schema(check) | about


def _given(**values: object) -> Json:
    return {key: value for key, value in values.items() if value is not None}
