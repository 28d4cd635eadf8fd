"""OpenAI's speech API, and the lists that clients of compatible servers ask for."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace

import numpy as np
import voluptuous as vol
from aiohttp import web

from wyoming_vibevoice.audio import SAMPLE_RATE
from wyoming_vibevoice.audio.encoders import FORMATS, Encoder, make_encoder
from wyoming_vibevoice.audio.tempo import Tempo
from wyoming_vibevoice.engines.remote.openai import OUR_OWNER
from wyoming_vibevoice.engines.request import MAX_INSTRUCTIONS_CHARS, SpeechRequest, sampling_of
from wyoming_vibevoice.errors import VoiceError
from wyoming_vibevoice.priority import Priority
from wyoming_vibevoice.server.http.api.voices import voices_and_default
from wyoming_vibevoice.server.http.context import CONTEXT
from wyoming_vibevoice.server.http.errors import Failure
from wyoming_vibevoice.server.http.openai.body import Body, EventBody
from wyoming_vibevoice.server.http.openai.errors import error_response as error_response
from wyoming_vibevoice.server.http.openai.voices import voice_for
from wyoming_vibevoice.server.http.parameters import COMMON, NAME, SETTING, about
from wyoming_vibevoice.server.http.routes import BadParameter, Route, Values, body_of, checked
from wyoming_vibevoice.server.traits import traits_of
from wyoming_vibevoice.settings import Settings
from wyoming_vibevoice.settings.checks import Between, one_of
from wyoming_vibevoice.speech.feed import TextFeed
from wyoming_vibevoice.speech.reply import Reply
from wyoming_vibevoice.tasks import first_of

MODEL = "vibevoice"
_MODEL = {"id": MODEL, "object": "model", "created": 0, "owned_by": OUR_OWNER}
_LONGEST_HELD_S = 150  # the longest pin at the lowest speed, and its padding

SPEECH = vol.Schema(
    {
        vol.Required("input", description="the text to speak"): vol.All(
            str, vol.Length(min=1), msg="must be text, and not empty"
        ),
        about("model", "any name"): NAME,
        about("voice", "one of /v1/audio/voices, or of OpenAI's"): vol.Any(
            NAME, {vol.Required("id"): NAME}, msg="must be a name, or an object with an id"
        ),
        about("response_format", "of the audio", "mp3"): one_of(*FORMATS),
        about("speed", "is kept within 0.5 to 2"): Between(float, 0.25, 4),
        about("stream_format", "sse sends events", "audio"): one_of("audio", "sse"),
        **{name: check for name, check in COMMON.items() if name != "instructions"},
        about("instructions", f"how to say it; {MAX_INSTRUCTIONS_CHARS} characters count"): vol.All(
            str, msg="must be text"
        ),
    },
    extra=vol.REMOVE_EXTRA,  # clients send the fields of other servers too
)


async def _speech(request: web.Request, _: Values) -> web.StreamResponse:
    body = Body(request)
    try:
        given = await body_of(request)
        values = checked(SPEECH, {name: v for name, v in given.items() if v is not None})
        if values["stream_format"] == "sse":
            body = EventBody(request)
        await first_of(_speak(request, values, body), request.app[CONTEXT].fail_when_closing())
    except Exception as error:
        if isinstance(error, ConnectionError) and body.gone:
            return body.response
        if not body.response.prepared:
            return error_response(Failure.of(error), _parameter_of(error))
        await body.fail(Failure.of(error))
    return body.response


async def _speak(request: web.Request, values: Values, body: Body) -> None:
    service, feed = request.app[CONTEXT].service, TextFeed.whole(values["input"])
    name, language = values.get("voice"), values.get("lang") or None
    voice = await voice_for(service, name["id"] if isinstance(name, dict) else name, language)
    asked = _speech_request(values, voice, language, service.settings)
    # On threads, since FFmpeg is slow to import.
    encoder = await asyncio.to_thread(make_encoder, values["response_format"], SAMPLE_RATE)
    if asked.sound.speed != 1:
        await asyncio.to_thread(Tempo, asked.sound.speed)
    body.announce(encoder.content_type)
    reply = service.reply(feed, asked)
    async with aclosing(_encoded(reply, encoder, values["response_format"])) as pieces:
        async for piece in pieces:
            await body.send(piece)
    await body.end()


async def _encoded(reply: Reply, encoder: Encoder, format: str) -> AsyncGenerator[bytes]:
    """A stored reply is all there at once, so its header can wait to state the length."""
    held: list[bytes] = []
    holding = format in ("wav", "flac")
    async with aclosing(reply.events()) as events:
        async for event in events:
            if isinstance(event, np.ndarray):
                held.append(encoder.push(event))
                holding &= reply.report.source == "stored"
                holding &= reply.stopwatch.samples <= _LONGEST_HELD_S * SAMPLE_RATE
                while held and not holding:
                    yield held.pop(0)
    held.append(encoder.flush())
    if holding:
        header = encoder.final_header()
        held[0] = header + held[0][len(header) :]
    for piece in held:
        yield piece


def _speech_request(
    values: Values, voice: str | None, language: str | None, settings: Settings
) -> SpeechRequest:
    sampling = {name: values[name] for name in ("cfg", "steps") if name in values}
    playable = SETTING["speed"]
    speed = min(max(values.get("speed", settings.sound.speed), playable.low), playable.high)
    sound = replace(settings.sound, speed=float(speed), sample_rate=SAMPLE_RATE, chunk_ms=None)
    return SpeechRequest.of(
        settings,
        voice=voice,
        language=language,
        seed=values.get("seed"),
        instructions=values.get("instructions", "")[:MAX_INSTRUCTIONS_CHARS] or None,
        steps_asked="steps" in values,
        sampling=replace(sampling_of(settings), **sampling),
        sound=sound,
        priority=Priority[values.get("priority", "reply").upper()],
        apologises=False,  # a status does better
        door="openai",
    )


def _parameter_of(error: Exception) -> str | None:
    if isinstance(error, BadParameter):
        return error.name
    return "voice" if isinstance(error, VoiceError) else None


async def _models(request: web.Request, _: Values) -> web.Response:
    return web.json_response({"object": "list", "data": [_MODEL]})


async def _model(request: web.Request, _: Values) -> web.Response:
    return web.json_response(_MODEL)


async def _audio_models(request: web.Request, _: Values) -> web.Response:
    return web.json_response({"models": [_MODEL]})


async def _voices(request: web.Request, _: Values) -> web.Response:
    service = request.app[CONTEXT].service
    voices, default = await voices_and_default(service)
    voices.sort(key=lambda voice: voice != default)  # clients take the first if they know none
    traits = await traits_of(service, voices, default)
    listed = [
        {"id": v.name, "name": v.label, "languages": v.languages, "traits": its_traits}
        | {"preset": bool(service.settings.preset(v.name))}
        for v, its_traits in zip(voices, traits, strict=True)
    ]
    return web.json_response({"voices": listed})


ROUTES: list[Route] = [
    Route(
        "POST",
        "/v1/audio/speech",
        "Speak a text, as in OpenAI's API",
        _speech,
        body=SPEECH,
        produces=(
            *(f"audio/{kind}" for kind in ("mpeg", "ogg", "aac", "flac", "wav", "pcm")),
            EventBody.CONTENT_TYPE,
        ),
        checks_itself=True,
    ),
    Route("GET", "/v1/models", "The one model, as in OpenAI's API", _models),
    Route("GET", f"/v1/models/{MODEL}", "That model alone", _model),
    Route("GET", "/v1/audio/models", "The one model, as Open WebUI asks for it", _audio_models),
    Route("GET", "/v1/audio/voices", "The voices, the default first", _voices),
]
