"""Presets, which front doors offer as voices. Each only sets fields of a request."""

from dataclasses import replace

from wyoming_vibevoice.engines.request import SpeechRequest
from wyoming_vibevoice.files.voices import Voice, find_voice
from wyoming_vibevoice.priority import Priority
from wyoming_vibevoice.settings import SCHEMA, Settings
from wyoming_vibevoice.speech.voices import VoiceResolver

_SPEED = SCHEMA.schema["speed"]


def with_preset(request: SpeechRequest) -> SpeechRequest:
    """With the preset that it names, or else the default one. What it asks for itself stays."""
    settings = request.settings
    # A relaying server has applied its own presets, and names a real voice.
    if request.relays or not (preset := settings.preset(request.voice or settings.voice)):
        return request
    speed = request.sound.speed * (preset.speed or 1)
    asks_priority = request.priority != Priority.REPLY or not preset.priority
    return replace(
        request,
        voice=preset.voice if request.voice else None,
        sound=replace(request.sound, speed=min(max(speed, _SPEED.low), _SPEED.high)),
        volume=request.volume * 10 ** ((preset.volume_db or 0) / 20),
        leading_sound=request.leading_sound or preset.sound,
        priority=request.priority if asks_priority else Priority[str(preset.priority).upper()],
        instructions=request.instructions or preset.instructions,
    )


def offered(
    settings: Settings, resolver: VoiceResolver, voices: list[Voice]
) -> tuple[list[Voice], Voice | None]:
    """The voices and then the presets, and which is the default. A preset hides its namesake."""
    default, presets = resolver.default_voice(voices), []
    for preset in settings.presets:
        voice = find_voice(voices, preset.voice) if preset.voice else default
        if voice := voice or next(iter(resolver.choose(voices, preset.voice).voices), None):
            presets.append(replace(voice, name=preset.name, title=f"{preset.name} (preset)"))
    if usual := settings.preset(settings.voice):
        default = find_voice(presets, usual.name)
    elif default:
        default = find_voice(presets, default.name) or default
    hidden = {preset.name.casefold() for preset in presets}
    return [*(v for v in voices if v.name.casefold() not in hidden), *presets], default
