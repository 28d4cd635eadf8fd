"""OpenAI's speech API. It has no list of voices, and each server adds to it in its own way."""

import asyncio
from dataclasses import replace
from http import HTTPStatus
from typing import Any

import aiohttp

from wyoming_vibevoice.engines.remote.endpoint import Answer, Api, Endpoint, shortened
from wyoming_vibevoice.engines.remote.voices import (
    CHATTERBOX_CUES,
    KOKORO_LANGUAGES,
    MAX_VOICES,
    Listed,
    Listing,
    Traits,
    digest,
    listed,
    objects,
    unnamed_voice,
)
from wyoming_vibevoice.files.voices import Voice, base_language
from wyoming_vibevoice.settings import Remote
from wyoming_vibevoice.tasks import cancel, spawn

OUR_OWNER = "wyoming-vibevoice"  # of the model that we list
USUAL_MODEL = "tts-1"
# Where a server has one of these, it is the one that its makers use: any, Kokoro, Qwen3-TTS.
_USUAL_VOICES = ("default", "af_heart", "vivian")
_ROUTES = ("audio/voices", "voices", "models")
_QWEN_LANGUAGES = {
    **{"zh": "Chinese", "en": "English", "ja": "Japanese", "ko": "Korean", "de": "German"},
    **{"fr": "French", "ru": "Russian", "pt": "Portuguese", "es": "Spanish", "it": "Italian"},
}
_KOKORO_CODES = {base_language(tag): code for code, tag in reversed(KOKORO_LANGUAGES.items())}
# What each kind of server takes. Some refuse a field that they do not know.
_TAKES = {
    "other": ("instructions",),
    "kokoro": ("language",),
    "chatterbox": ("seed",),
    "localai": ("instructions", "language"),
    "vllm": ("instructions", "seed"),
    "qwen": ("instructions", "seed", "language"),  # on vLLM, whose other models may refuse one
    "ours": (),  # each voice tells
}


async def survey(endpoint: Endpoint, session: aiohttp.ClientSession, remote: Remote) -> Api:
    asking = [spawn(endpoint.get(session, f"{endpoint.base}/{route}")) for route in _ROUTES]
    try:
        answers = await asyncio.gather(*asking)
    finally:
        await cancel(*asking)
    own, other, models = (answer.json for answer in answers)
    model = _model(objects(_field(models, "data")), remote.model)
    # speaches lists the voices of all its models together, but each model also has its own.
    voices = _voices(model) or _voices(own) or _voices(other)
    kind, facts, cues = "other", [model.get("id"), model.get("root")], frozenset[str]()
    if _field(own, "uploaded_voices") is not None:
        kind = "qwen" if "qwen3-tts" in str(facts).lower() else "vllm"
        voices = _uploads_last(voices, objects(own["uploaded_voices"]))
    elif model.get("owned_by") in ("kokoro", OUR_OWNER):
        kind = "kokoro" if model["owned_by"] == "kokoro" else "ours"
    elif _field(own, "status") == "ok":
        loaded = (await endpoint.get(session, f"{endpoint.root}/api/model-info")).json
        if variant := _field(loaded, "class_name"):
            kind, facts = "chatterbox", [variant]
    elif not voices:
        _check_health(answers)
        able = (await endpoint.get(session, f"{endpoint.base}/models/capabilities")).json
        able = objects(_field(able, "data"))
        if able := [entry for entry in able if isinstance(entry.get("capabilities"), list)]:
            speaking = (entry for entry in able if "tts" in entry["capabilities"])
            model = model if remote.model else next(speaking, {})
            kind, facts = "localai", [model.get("id")]
    if all(word in str(facts).lower() for word in ("chatterbox", "turbo")):
        cues = CHATTERBOX_CUES
    traits = Traits(digest(facts), frozenset(_TAKES[kind]), cues)
    if kind != "ours":
        voices = [
            replace(voice, traits=replace(traits, model=traits.model + voice.traits.model))
            for voice in voices
        ]
    names, unnamed = {voice.name for voice in voices}, unnamed_voice(remote)
    guess = next((name for name in _USUAL_VOICES if name in names), None)

    def body(text: str, voice: Voice, passed: dict[str, Any]) -> dict[str, Any]:
        fields = {
            "input": text,
            "model": model.get("id"),
            "voice": None if voice.name == unnamed else voice.name,
            "response_format": "wav",  # bare PCM does not tell its rate, and not all offer it
            "stream_format": "audio",  # without it, vLLM sends nothing until it has all
            **_in_its_words(kind, passed, voice.languages[0] if remote.languages else None),
        }
        return {name: value for name, value in fields.items() if value is not None}

    return Api(
        Listing(voices or [Listed(unnamed, "default", (), traits)], None, guess, traits),
        f"{endpoint.base}/audio/speech",
        body,
        may_stream=kind == "localai",
        advice="" if voices or remote.voices else " (it may need a name in `voices`)",
    )


def _in_its_words(kind: str, passed: dict[str, Any], usual_language: str | None) -> dict[str, Any]:
    """Without a language from the request or the settings, the server's own choice holds."""
    fields = dict(passed)
    asked = fields.pop("language", None)
    code = base_language(asked or usual_language or "")
    if kind in ("vllm", "qwen") and "instructions" in fields:
        fields["instructions"] = shortened(fields["instructions"])
    if kind == "chatterbox" and "seed" in fields:
        fields["seed"] %= 2**31  # it adds to it, and numpy takes 32 bits
    languages = {
        "ours": {"lang": asked},
        "kokoro": {"lang_code": asked and _KOKORO_CODES.get(code)},
        "localai": {"language": code or None},
        "qwen": {"language": _QWEN_LANGUAGES.get(code)},
    }
    return fields | languages.get(kind, {})


def _check_health(answers: list[Answer]) -> None:
    """Routes may be missing, but a server that fails or turns us away will not speak either."""
    missing = (HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED, HTTPStatus.NOT_IMPLEMENTED)
    refused = [answer for answer in answers if answer.refusal and answer.status not in missing]
    for answer in refused:
        grave = answer.status == HTTPStatus.UNAUTHORIZED or answer.status >= 500
        if answer.refusal and (grave or len(refused) == len(answers)):
            raise answer.refusal


def _field(answer: Any, name: str) -> Any:
    return answer.get(name) if isinstance(answer, dict) else None


def _model(entries: list[dict[str, Any]], wanted: str | None) -> dict[str, Any]:
    """Empty if it lists several and none stands out: then the server chooses."""
    models = {
        entry["id"]: entry
        for entry in entries
        if listed(entry.get("id"), None, None) and entry.get("task") in (None, "text-to-speech")
    }
    speaking = [name for name, entry in models.items() if len(models) == 1 or "task" in entry]
    if name := wanted or next(iter(speaking), None):
        return models.get(name, {"id": name})
    # One that lists none requires the field, and ignores it.
    return models.get(USUAL_MODEL, {}) if models else {"id": USUAL_MODEL}


def _uploads_last(voices: list[Listed], uploads: list[dict[str, Any]]) -> list[Listed]:
    """vLLM lists a "default" that a cloning model cannot speak, so that is the last resort."""
    by_name = {voice.name.lower(): voice for voice in voices if voice.name != "default"}
    for entry in uploads:
        if voice := _voice(entry):
            known = by_name.pop(voice.name.lower(), voice)
            by_name[voice.name.lower()] = replace(known, traits=Traits(digest(entry)))
    return list(by_name.values()) or voices


def _voices(answer: Any) -> list[Listed]:
    entries = (answer.get("voices") or answer.get("data")) if isinstance(answer, dict) else answer
    if not isinstance(entries, list):
        return []
    return [voice for entry in entries[:MAX_VOICES] if (voice := _voice(entry))]


def _voice(entry: Any) -> Listed | None:
    if not isinstance(entry, dict):
        return listed(entry, None, None)
    if "traits" in entry and entry.get("preset"):  # of ours; levelling would undo its volume
        return None
    name = entry.get("id") or entry.get("voice_id") or entry.get("name")
    languages = entry.get("language") or entry.get("languages")
    return listed(name, entry.get("name"), languages, Traits.of(entry.get("traits")))
