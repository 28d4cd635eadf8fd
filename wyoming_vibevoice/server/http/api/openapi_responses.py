"""The shape of each JSON answer, for the OpenAPI document. The tests hold the routes to them.

A shape is a type, a list of one shape, or a dict of shapes. In a dict, a name that ends in `?` may
be absent, and `*` stands for any name.
"""

from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Any, get_args

from wyoming_vibevoice.settings.json_schema import Json, json_schema


@dataclass(frozen=True)
class _OrNull:
    shape: object


def schema_of(shape: object) -> Json:
    """Objects stay open, since a later release may add to them."""
    match shape:
        case {"*": values}:
            return {"type": "object", "additionalProperties": schema_of(values)}
        case dict():
            return {
                "type": "object",
                "required": [name for name in shape if not name.endswith("?")],
                "properties": {name.rstrip("?"): schema_of(each) for name, each in shape.items()},
            }
        case [item]:
            return {"type": "array", "items": schema_of(item)}
        case _OrNull():
            return {"anyOf": [schema_of(shape.shape), {"type": "null"}]}
        case UnionType():
            return {"type": [schema_of(each)["type"] for each in get_args(shape)]}
    return {} if shape is Any else json_schema(None if shape is NoneType else shape)


FAILURES = {
    "Failure": {
        **dict.fromkeys(("code", "error", "suggestion"), str),
        "retry_after_s?": int,
        "problems?": {"*": str},
    },
    "OpenAiFailure": {"error": {"message": str, "type": str, "code": str, "param": str | None}},
}

_CATALOGUE = {
    "voices": [
        {
            "name": str,
            "engine": str,
            "languages": [str],
            "speakers": [str],
            "bytes": int,
            "licence": str | None,
            "trained_from": str | None,
            "model_card": str,
            "downloaded": bool,
            "permanent": bool,
            "problem": str | None,
        }
    ]
}
_VOICE = {
    **dict.fromkeys(("name", "label", "engine"), str),
    "languages": [str],
    **dict.fromkeys(("experimental", "default", "downloaded", "tunable"), bool),
    "preset": _OrNull(dict),  # its entry in the settings
}
_SETTING = {
    "value": Any,
    "origin": str,
    **dict.fromkeys(("writable", "common", "needs_restart", "pending_restart"), bool),
}
_SETTINGS = {
    "revision": str | None,
    "file": str,
    "mistake": str | None,
    "settings": {"*": _SETTING},
    "schema": dict,
}
_PRONUNCIATIONS = {
    "revision": str,
    "entries": [{"lang": str, "written": str, "spoken": str}],
    "mistakes": [{"line": int, "error": str}],
    "text": str,
}

_CACHE = {"takes": int, "bytes": int, "max_bytes": int}
_PHRASE = {
    **dict.fromkeys(("text", "voice", "revision"), str),
    **dict.fromkeys(("pinned", "outdated"), bool),
    **dict.fromkeys(("seed", "spoken"), str | None),
    "seconds": float | None,
}
_PHRASES = {"phrases": [_PHRASE], "cache": _CACHE}
_TAKE = {
    "id": int,
    "seed": str | None,
    "seconds": float,
    "heard": str | None,
    "errors": float | None,
}
_TAKES = {
    **dict.fromkeys(("voice", "spoken", "plays"), str),
    "breaks": int,
    "pinned": _OrNull({"seconds": float, "text": str, "take": int | None}),
    "takes": [_TAKE],
    "replaced_next": int | None,
}

_ENGINE = {
    **dict.fromkeys(("name", "title", "state", "detail"), str),
    **dict.fromkeys(("remote", "too_slow"), bool),
    **dict.fromkeys(("device", "precision", "precision_reason"), str | None),
    **dict.fromkeys(("progress", "rtf"), float | None),
    **dict.fromkeys(("running", "waiting"), int),
}
_REPLY = {
    **dict.fromkeys(("id", "door", "priority", "outcome"), str),
    **dict.fromkeys(("text", "engine", "voice", "wanted_voice", "source"), str | None),
    **dict.fromkeys(("chars", "stalls"), int),
    **dict.fromkeys(("ended_at", "audio_s", "total_s", "stalled_s", "backpressure_s"), float),
    **dict.fromkeys(("first_audio_s", "rtf", "jitter_s"), float | None),
    "fell_back": bool,
}
_SELF_CHECK = _OrNull(
    {
        **dict.fromkeys(("engine", "title", "outcome"), str),
        **dict.fromkeys(("system", "release", "device", "arithmetic"), str),
        "problem": str | None,
        **dict.fromkeys(("decides", "overruled"), bool),
        **dict.fromkeys(("precision", "speech"), _OrNull({"ok": bool, "problem": str | None})),
    }
)
_STATUS = {
    "version": str,
    "uptime_s": int,
    "ready": bool,
    "speaking": {"engine": str | None, "voice": str | None, "first_choice": str, "why": str},
    "verdict": {"level": str, "summary": str, "advice": [str]},
    "engines": [_ENGINE],
    "self_check": _SELF_CHECK,
    "active": int,
    "cpu_advice": str | None,
    "memory": {"bytes": int, "peak_bytes": int, "available_bytes": int},
    "cache": _CACHE,
    "wyoming": {"uri": str | None, "hosts": [str], "zeroconf": bool},
    "home_assistant": _OrNull(
        {"clears_cache": bool, "cleared_at": float | None, "problem": str | None}
    ),
    "replies": [_REPLY],
}
_MODEL = {"id": str, "object": str, "created": int, "owned_by": str}
_TRAITS = {
    "model": str,
    "takes": [str],
    "cues": [str],
    "experimental": bool,
    "spare": bool,
    "also_speaks": [str],
}

ANSWERS: dict[str, object] = {
    "GET /v1/models": {"object": str, "data": [_MODEL]},
    "GET /v1/models/vibevoice": _MODEL,
    "GET /v1/audio/models": {"models": [_MODEL]},
    "GET /v1/audio/voices": {
        "voices": [{"id": str, "name": str, "languages": [str], "traits": _TRAITS, "preset": bool}]
    },
    "GET /config": {"voices": [str], "default_voice": str | None},
    "GET /api/voices": {"voices": [_VOICE]},
    "GET /api/catalogue": _CATALOGUE,
    "POST /api/catalogue": _CATALOGUE,
    "DELETE /api/catalogue": _CATALOGUE,
    "POST /api/text": {
        "lang": str | None,
        "has_rules": bool,
        "sentences": [{"written": str, "spoken": str}],
    },
    "GET /api/settings": _SETTINGS,
    "PATCH /api/settings": _SETTINGS,
    "POST /api/remotes/test": {"ok": bool, "error": str | None, "voices": [str]},
    "GET /api/pronunciations": _PRONUNCIATIONS,
    "PUT /api/pronunciations": _PRONUNCIATIONS,
    "POST /api/pronunciations/parse": _PRONUNCIATIONS,
    "GET /api/phrases": _PHRASES,
    "POST /api/phrases": _PHRASES,
    "DELETE /api/phrases": _PHRASES,
    "GET /api/phrases/takes": _TAKES,
    "POST /api/phrases/takes": {**_TAKES, "made": int},
    "PUT /api/phrases/pin": _PHRASES,
    "DELETE /api/phrases/pin": _PHRASES,
    "DELETE /api/cache": _PHRASES,
    "GET /api/status": _STATUS,
    "GET /api/self-check": {"self_check": _SELF_CHECK},
    "POST /api/self-check": {"self_check": _SELF_CHECK},
    "GET /api/diagnostics": {"system": dict, "settings": dict, "status": _STATUS},
    "GET /health": {"ready": bool, "engine?": str | None, "message?": str},
    "GET /openapi.json": dict,
}
