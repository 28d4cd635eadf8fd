"""The voices that work by name, and adding them to those on offer."""

import asyncio

import voluptuous as vol
from aiohttp import web

from wyoming_vibevoice.engines import Engine
from wyoming_vibevoice.errors import RequestError, VoiceError
from wyoming_vibevoice.files.catalogue import CatalogueEntry
from wyoming_vibevoice.files.voices import Voice
from wyoming_vibevoice.server.http.context import CONTEXT
from wyoming_vibevoice.server.http.routes import Route, Values, text_up_to


async def _catalogue(request: web.Request, _: Values) -> web.Response:
    service = request.app[CONTEXT].service
    engines = service.engines
    entries = await asyncio.to_thread(lambda: [e for each in engines for e in each.catalogue()])
    return web.json_response({"voices": [_described(entry) for entry in entries]})


def _described(entry: CatalogueEntry) -> Values:
    return {
        "name": entry.voice.name,
        "engine": entry.voice.engine,
        "languages": entry.voice.languages,
        "speakers": entry.speakers,
        "bytes": entry.size,
        "licence": entry.licence,
        "trained_from": entry.trained_from,
        "model_card": entry.card,
        "downloaded": entry.voice.downloaded,
        "permanent": entry.permanent,
        "problem": entry.voice.damage or None,
    }


async def _named(request: web.Request, name: str) -> tuple[Engine, Voice]:
    service = request.app[CONTEXT].service
    await service.resolver.all_voices()
    for engine in service.engines:
        if voice := engine.find_voice(name):
            return engine, voice
    raise VoiceError("voice is not in the catalogue")


async def _add(request: web.Request, values: Values) -> web.Response:
    engine, voice = await _named(request, values["voice"])
    with request.app[CONTEXT].service.resolver.noting_failure(voice):
        await engine.add_voice(voice)
    return await _catalogue(request, values)


async def _remove(request: web.Request, values: Values) -> web.Response:
    engine, voice = await _named(request, values["voice"])
    resolver = request.app[CONTEXT].service.resolver
    default = engine.find_voice(resolver.default or "")
    if voice.name in engine.usual_voices or (voice.version and ":" not in voice.name):
        raise RequestError(f"{voice.name} was not added, so it cannot be removed")
    if default and voice.name in (default.name, default.name.partition(":")[0]):
        raise RequestError(f"{default.name} is the default voice; choose another one first")
    await engine.remove_voice(voice)
    return await _catalogue(request, values)


_VOICE = vol.Schema({vol.Required("voice", description="NAME, or NAME:SPEAKER"): text_up_to(256)})
ROUTES = [
    Route("GET", "/api/catalogue", "The voices that can be added", _catalogue),
    Route("POST", "/api/catalogue", "Download a voice, and offer it", _add, body=_VOICE),
    Route("DELETE", "/api/catalogue", "Remove an added voice", _remove, query=_VOICE),
]
