"""The voices, and what they would make of a text."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import voluptuous as vol
from aiohttp import web

from wyoming_vibevoice.engines.request import SpeechRequest
from wyoming_vibevoice.errors import VoiceError
from wyoming_vibevoice.files.voices import Voice
from wyoming_vibevoice.server.http.context import CONTEXT
from wyoming_vibevoice.server.http.routes import Fields, Route, Values, text_up_to
from wyoming_vibevoice.settings.plain import entry_of
from wyoming_vibevoice.speech.presets import offered
from wyoming_vibevoice.speech.service import SpeechService
from wyoming_vibevoice.text.library import Library
from wyoming_vibevoice.text.preparer import Preparer, sentences
from wyoming_vibevoice.text.ssml import Lookups

MAX_PREVIEW_CHARS = 20_000  # under a second's work, which an exit would have to wait for
VOICE: Fields = {vol.Optional("voice", description="as /api/voices lists it"): text_up_to(256)}

# One thread of its own, so that long previews never take those that replies wait for.
_PREVIEWS = ThreadPoolExecutor(1, "preview")


async def named_voice(service: SpeechService, name: str | None) -> Voice:
    """The default for no name, and a preset's voice. No other stands in for an unknown one."""
    await service.pool.wait_for_voices()
    voices, name = await service.resolver.voices(), service.settings.real_voice(name)
    default = service.resolver.default_voice(voices)
    if not (voice := service.resolver.find(voices, name) if name else default):
        raise VoiceError("voice is not one that this server has" if name else "there are no voices")
    return voice


async def voices_and_default(service: SpeechService) -> tuple[list[Voice], Voice | None]:
    await service.pool.wait_for_voices()
    return offered(service.settings, service.resolver, await service.resolver.voices())


async def _config(request: web.Request, _: Values) -> web.Response:
    voices, default = await voices_and_default(request.app[CONTEXT].service)
    names = sorted(voice.name for voice in voices)
    return web.json_response({"voices": names, "default_voice": default and default.name})


async def _voices(request: web.Request, _: Values) -> web.Response:
    voices, default = await voices_and_default(service := request.app[CONTEXT].service)
    tunable = {engine.name for engine in service.engines if engine.abilities.seeded}
    listed = [
        _described(v)
        | {"default": v == default, "tunable": v.engine in tunable or "cfg" in v.takes}
        for v in voices
    ]
    for entry in listed:
        preset = service.settings.preset(str(entry["name"]))
        entry["preset"] = preset and entry_of(preset)
    return web.json_response({"voices": listed})


def _described(voice: Voice) -> Values:
    return {
        "name": voice.name,
        "label": voice.label,
        "engine": voice.engine,
        "languages": voice.languages,
        "experimental": voice.experimental,
        "downloaded": voice.downloaded,
    }


async def _preview(request: web.Request, values: Values) -> web.Response:
    service = request.app[CONTEXT].service
    named = service.settings.real_voice(values.get("voice"))
    voice = (await named_voice(service, values["voice"])).name if named else None
    await service.pool.wait_for_voices()
    asked = values.get("lang") or None
    candidates = await service.resolver.resolve(voice, asked)
    speaking = SpeechRequest.of(service.settings, voice=voice, language=asked)
    text, lookups = values["text"], service.lookups(speaking, candidates)
    return await asyncio.get_running_loop().run_in_executor(
        _PREVIEWS, _read_out, service.library, lookups, text, candidates.language, bool(asked)
    )


def _read_out(
    library: Library, lookups: Lookups, text: str, tag: str | None, asked: bool
) -> web.Response:
    language, pronunciations = library.rules(tag, asked=asked)
    pairs = sentences(text, Preparer(language, pronunciations, lookups))
    found = [{"written": written, "spoken": spoken} for written, spoken in pairs]
    return web.json_response({"lang": tag, "has_rules": language is not None, "sentences": found})


_PREVIEW = vol.Schema(
    {
        vol.Required("text", description="as it is written"): text_up_to(MAX_PREVIEW_CHARS),
        vol.Optional("lang", description="of the text; else the voice's"): text_up_to(256),
        **VOICE,
    }
)
ROUTES = [
    Route("GET", "/config", "The voices' names, as Microsoft's demo gives them", _config),
    Route("GET", "/api/voices", "The voices", _voices),
    Route("POST", "/api/text", "Each sentence, as written and as spoken", _preview, body=_PREVIEW),
]
