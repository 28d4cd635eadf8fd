"""The voices and the model of an OpenAI-compatible server. OpenAI's API has no list of voices."""

import asyncio
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

import aiohttp

from wyoming_vibevoice.engines.remote.endpoint import Endpoint, read_json, refusal
from wyoming_vibevoice.engines.remote.faults import Fault
from wyoming_vibevoice.engines.remote.voices import MAX_VOICES, Listed, Listing, listed, objects
from wyoming_vibevoice.tasks import cancel, spawn

USUAL_MODEL = "tts-1"
OPENAI_VOICES = ("alloy", "ash", "coral", "echo", "fable", "nova", "onyx", "sage", "shimmer")
# Where a server has one of these, it is the one that its makers use: any, Kokoro, Qwen3-TTS.
_USUAL_VOICES = ("default", "af_heart", "vivian")
_ROUTES = ("audio/voices", "voices", "models")


@dataclass(frozen=True)
class _Answer:
    status: int
    json: Any = None
    refusal: Fault | None = None


async def survey(endpoint: Endpoint, model: str | None) -> tuple[Listing, str]:
    """The voices, and the model to ask for, which is `model` if the user has named one."""
    async with endpoint.session() as session:
        asking = [spawn(_ask(endpoint, session, route)) for route in _ROUTES]
        try:
            *lists, models = answers = await asyncio.gather(*asking)
        finally:
            await cancel(*asking)
    chosen = _model(models.json, model)
    # speaches lists the voices of all its models together, but each model also has its own.
    found = next(filter(None, map(_voices, [chosen, *(answer.json for answer in lists)])), [])
    if not found:
        _check_health(answers)
    voices = found or [Listed(name) for name in OPENAI_VOICES]
    names = {voice.name for voice in voices}
    guess = next((name for name in _USUAL_VOICES if name in names), None)
    return Listing(voices, guess=guess), chosen["id"]


async def _ask(endpoint: Endpoint, session: aiohttp.ClientSession, route: str) -> _Answer:
    async with endpoint.request(session, route) as response:
        if response.status != HTTPStatus.OK:
            return _Answer(response.status, refusal=await refusal(response))
        return _Answer(response.status, await read_json(response))


def _check_health(answers: list[_Answer]) -> None:
    """Routes may be missing, but a server that fails or turns us away will not speak either."""
    missing = (HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED, HTTPStatus.NOT_IMPLEMENTED)
    refused = [answer for answer in answers if answer.refusal and answer.status not in missing]
    for answer in refused:
        grave = answer.status == HTTPStatus.UNAUTHORIZED or answer.status >= 500
        if answer.refusal and (grave or len(refused) == len(answers)):
            raise answer.refusal


def _model(answer: Any, wanted: str | None) -> dict[str, Any]:
    """Most servers take OpenAI's model name or ignore it, but vLLM insists on that of its own."""
    models = {
        entry["id"]: entry
        for entry in objects(answer.get("data") if isinstance(answer, dict) else None)
        if listed(entry.get("id"), None, None) and entry.get("task") in (None, "text-to-speech")
    }
    speaking = [name for name, entry in models.items() if len(models) == 1 or "task" in entry]
    name = wanted or next(iter(speaking), USUAL_MODEL)
    return models.get(name, {"id": name})


def _voices(answer: Any) -> list[Listed]:
    entries = (answer.get("voices") or answer.get("data")) if isinstance(answer, dict) else answer
    if not isinstance(entries, list):
        return []
    return [voice for entry in entries[:MAX_VOICES] if (voice := _voice(entry))]


def _voice(entry: Any) -> Listed | None:
    if not isinstance(entry, dict):
        return listed(entry, None, None)
    name = entry.get("id") or entry.get("voice_id") or entry.get("name")
    return listed(name, entry.get("name"), entry.get("language") or entry.get("languages"))
