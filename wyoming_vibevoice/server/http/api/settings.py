"""Reading and changing the settings file, as far as a client may."""

import asyncio
from typing import Any

import voluptuous as vol
from aiohttp import web

from wyoming_vibevoice.errors import SettingsError
from wyoming_vibevoice.server.http.api.remotes import check_not_itself, check_reachable, unmasked
from wyoming_vibevoice.server.http.api.workable import unworkable
from wyoming_vibevoice.server.http.context import CONTEXT, Context
from wyoming_vibevoice.server.http.errors import Refusal
from wyoming_vibevoice.server.http.routes import REVISION, Route, Values, shown
from wyoming_vibevoice.settings import NEEDS_RESTART, SCHEMA, BadSetting, Settings, SettingsSource
from wyoming_vibevoice.settings.json_schema import Described, json_schema
from wyoming_vibevoice.settings.plain import MASK, shown_values
from wyoming_vibevoice.settings.schema import COMMON, LOCKED, NAMES, check

_FORM = json_schema(SCHEMA)


async def _get(request: web.Request, _: Values) -> web.Response:
    context = request.app[CONTEXT]
    described = await asyncio.to_thread(_described, context.source, context.service.settings)
    return web.json_response(described)


def _described(source: SettingsSource, running: Settings) -> Values:
    saved, revision, mistake = running, None, None
    stored: Values = {}
    waiting = frozenset[str]()
    try:
        revision = source.revision()  # first: if the file changes meanwhile, it is then stale
        stored = source.stored()
        waiting = source.reread(running).waiting
        saved = source.read()
    except SettingsError as error:
        mistake = str(error)
    origins = source.origins(stored)
    settings = {
        name: {
            "value": value,
            "origin": origins[name],
            "writable": not _why_locked(source, name),
            "common": name in COMMON,
            "needs_restart": name in NEEDS_RESTART,
            "pending_restart": name in waiting,
        }
        for name, value in shown_values(saved).items()
    }
    return {
        "revision": revision,
        "file": str(source.path),
        "mistake": mistake,
        "settings": settings,
        "schema": _FORM,
    }


def _why_locked(source: SettingsSource, name: str) -> str | None:
    if name in LOCKED:
        return "cannot be changed over HTTP"
    return "is fixed by a flag" if name in source.fixed else None


async def _patch(request: web.Request, values: Values) -> web.Response:
    context, asked = request.app[CONTEXT], values["values"]
    changes, saved = await asyncio.to_thread(_changes, context, asked)
    try:
        await check_not_itself(request.app, changes.get("remotes", []), saved.remotes)
        unset = asked.keys() - changes.keys()
        await asyncio.to_thread(context.source.update, changes, unset, values["revision"])
    except BadSetting as error:  # also if wrong only together with another, or so in the file
        raise Refusal("bad-setting", str(error), _problem(error)) from None
    await context.reload()
    return await _get(request, {})


def _changes(context: Context, values: Values) -> tuple[Values, Settings]:
    """Checked, and the settings that they are to change."""
    source = context.source
    if locked := {name: why for name in values if (why := _why_locked(source, name))}:
        raise _refusal("forbidden", locked)
    saved = source.read_or(context.service.settings)
    changes, problems = {}, dict[str, str]()
    for name, value in list(values.items())[: len(NAMES) + 1]:  # one more is sure to be wrong
        try:
            if value is not None or name not in NAMES:
                changes[name] = _checked(name, value, saved)
        except BadSetting as error:
            problems |= _problem(error)
    if problems := problems or unworkable(values, saved):
        raise _refusal("bad-setting", problems)
    return changes, saved


def _checked(name: str, value: Any, saved: Settings) -> Any:
    if name == "remotes":
        return unmasked(value, saved.remotes)
    if (checked := check(name, value)) and name == "stt" and checked != saved.stt:
        check_reachable(checked, [name])
        if MASK in checked:
            raise BadSetting(name, f"must have the part shown as {MASK} written out", [name])
    return value


def _problem(error: BadSetting) -> dict[str, str]:
    return {".".join(shown(str(key)) for key in error.path): error.problem}


def _refusal(code: str, problems: dict[str, str]) -> Refusal:
    return Refusal(code, "; ".join(f"{name} {why}" for name, why in problems.items()), problems)


_WRITABLE = {
    name: {"anyOf": [schema, {"type": "null"}]}
    for name, schema in _FORM["properties"].items()
    if name not in LOCKED
}
_CHANGE = vol.Schema(
    {
        **REVISION,
        vol.Required("values", description="those to change; null unsets one"): Described(
            vol.All(dict, msg="must be an object"), _FORM | {"properties": _WRITABLE}
        ),
    }
)
ROUTES = [
    Route("GET", "/api/settings", "The settings, and a JSON Schema for a form", _get),
    Route("PATCH", "/api/settings", "Save and apply some settings", _patch, body=_CHANGE),
]
