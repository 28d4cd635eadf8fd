"""Voicebox (jamiepine/voicebox), whose voice profiles are our voices."""

from http import HTTPStatus
from typing import Any

import aiohttp

from wyoming_vibevoice.engines.remote.endpoint import Api, Endpoint, shortened
from wyoming_vibevoice.engines.remote.faults import Fault
from wyoming_vibevoice.engines.remote.voices import (
    CHATTERBOX_CUES,
    Listing,
    Traits,
    digest,
    listed,
    objects,
)
from wyoming_vibevoice.files.voices import Voice, base_language
from wyoming_vibevoice.settings import Remote

# Its name for each model, and the engine and size that ask for it. The usual size is first.
_MODELS = {
    "qwen-tts-1.7b": ("qwen", "1.7B"),
    "qwen-tts-0.6b": ("qwen", "0.6B"),
    "qwen-custom-voice-1.7b": ("qwen_custom_voice", "1.7B"),
    "qwen-custom-voice-0.6b": ("qwen_custom_voice", "0.6B"),
    "tada-1b": ("tada", "1B"),
    "tada-3b-ml": ("tada", "3B"),
    "luxtts": ("luxtts", None),
    "chatterbox-tts": ("chatterbox", None),
    "chatterbox-turbo": ("chatterbox_turbo", None),
    "kokoro": ("kokoro", None),
}
_PRESETS_ONLY = ("qwen_custom_voice", "kokoro")
_LANGUAGES = "zh en ja ko de fr ru pt es it he ar da el fi hi ms nl no pl sv sw tr"
_QWEN_LANGUAGES = "zh en ja ko de fr ru pt es it"
_MULTILINGUAL = {  # TADA only in its larger size
    "qwen": _QWEN_LANGUAGES,
    "qwen_custom_voice": _QWEN_LANGUAGES,
    "chatterbox": _LANGUAGES,
    "tada": "en ar zh de es fr it ja pl pt",
}
_TAKES = frozenset({"instructions", "language", "seed"})
_SOUND = ("id", "language", "updated_at", "sample_count", "preset_voice_id", "effects_chain")


async def survey(endpoint: Endpoint, session: aiohttp.ClientSession, remote: Remote) -> Api | None:
    """None if it is some other server."""
    answer = await endpoint.get(session, f"{endpoint.root}/profiles")
    if answer.refusal and answer.status == HTTPStatus.INTERNAL_SERVER_ERROR:
        raise answer.refusal
    profiles = objects(answer.json)
    if not isinstance(answer.json, list) or not all({"id", "language"} <= {*p} for p in profiles):
        return None
    if remote.model and remote.model.lower() not in _MODELS:
        raise Fault(f"it is Voicebox, so its model must be one of {', '.join(_MODELS)}")
    wanted = _MODELS[remote.model.lower()] if remote.model else None
    # It lists the newest first, and a new profile must not become the default.
    profiles = [profile for profile in reversed(profiles) if _can_speak(profile)]
    cloning = wanted[0] if wanted and wanted[0] not in _PRESETS_ONLY else None
    named = [_named_engine(profile, cloning) for profile in profiles]
    at_hand = [wanted] if wanted else []
    if any(not engine or (_sizes(engine) and engine != cloning) for engine in named):
        at_hand += await _downloaded(endpoint, session)
    voices, requests = [], {}
    for profile, engine in zip(profiles, named, strict=True):
        engine = engine or _engine_at_hand(profile["language"], at_hand)
        sizes = [size for of, size in at_hand if of == engine] + _sizes(engine)
        asked = {
            "profile_id": profile["id"],
            "engine": engine,
            "model_size": next(iter(sizes), None),
        }
        cues = CHATTERBOX_CUES if engine == "chatterbox_turbo" else frozenset()
        others = _languages(engine, asked["model_size"]) if engine in _MULTILINGUAL else []
        sound = digest([asked, *map(profile.get, _SOUND)])
        traits = Traits(sound, _TAKES, cues, also_speaks=frozenset(others))
        if voice := listed(profile.get("name"), None, profile["language"], traits):
            voices.append(voice)
            requests[voice.name] = asked | {"language": profile["language"]}
    if not voices:
        raise Fault("it is Voicebox, and has no voice profile with a recording or a preset voice")

    def body(text: str, voice: Voice, passed: dict[str, Any]) -> dict[str, Any]:
        if voice.name not in requests:
            raise Fault(f"it has no voice profile {voice.name} that can speak")
        fields = requests[voice.name] | {"text": text}
        language = base_language(passed.get("language", ""))
        if (language := "no" if language in ("nb", "nn") else language) in _LANGUAGES.split():
            fields["language"] = language
        if "seed" in passed:
            fields["seed"] = passed["seed"] % 2**31  # it adds to it, and on a Mac takes 32 bits
        if "instructions" in passed:
            fields["instruct"] = shortened(passed["instructions"])
        return fields

    # This route has no queue, and its requests would share one model and one seed.
    url, advice = f"{endpoint.root}/generate/stream", " (is that voice's model downloaded there?)"
    return Api(Listing(voices), url, body, one_at_a_time=True, advice=advice)


def _can_speak(profile: dict[str, Any]) -> bool:
    """None of its engines speaks a "designed" profile, and "import" only holds audio files."""
    kind = profile.get("voice_type") or "cloned"
    return kind == "preset" or (kind == "cloned" and profile.get("sample_count") != 0)


def _named_engine(profile: dict[str, Any], cloning: str | None) -> str:
    if profile.get("voice_type") == "preset":
        return str(profile.get("preset_engine"))
    return str(cloning or profile.get("default_engine") or "")


def _engine_at_hand(language: object, at_hand: list[tuple[str, str | None]]) -> str:
    """Its app picks an engine for each text, so a profile need not name the one that is used."""
    cloning = [model for model in at_hand if model[0] not in _PRESETS_ONLY]
    return next((model[0] for model in cloning if language in _languages(*model)), "qwen")


def _languages(engine: str, size: str | None) -> list[str]:
    return (_MULTILINGUAL.get(engine, "en") if size != "1B" else "en").split()


def _sizes(engine: str) -> list[str | None]:
    return [size for of, size in _MODELS.values() if of == engine and size]


async def _downloaded(
    endpoint: Endpoint, session: aiohttp.ClientSession
) -> list[tuple[str, str | None]]:
    """It refuses a size that it has not downloaded, and does not fall back to the other."""
    status = (await endpoint.get(session, f"{endpoint.root}/models/status")).json
    models = objects(status.get("models")) if isinstance(status, dict) else []
    names = {str(model.get("model_name")).lower() for model in models if model.get("downloaded")}
    return [model for name, model in _MODELS.items() if name in names]
