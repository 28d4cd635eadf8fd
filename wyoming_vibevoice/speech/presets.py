"""Presets, which front doors offer as voices. Each only sets fields of a request."""

from dataclasses import replace

from wyoming_vibevoice.audio.chain import Chain
from wyoming_vibevoice.audio.sounds import Sounds
from wyoming_vibevoice.engines.request import SpeechRequest
from wyoming_vibevoice.errors import SoundError
from wyoming_vibevoice.files.voices import Voice, find_voice
from wyoming_vibevoice.priority import Priority
from wyoming_vibevoice.settings import Settings
from wyoming_vibevoice.speech.voices import VoiceResolver
from wyoming_vibevoice.text import prosody


def with_preset(request: SpeechRequest) -> SpeechRequest:
    """With the preset that it names, or else the default one. What it asks for itself stays."""
    settings = request.settings
    # A relaying server has applied its own presets, and names a real voice.
    if request.relays or not (preset := settings.preset(request.voice or settings.voice)):
        return request
    asks_priority = request.priority != Priority.REPLY or not preset.priority
    return replace(
        request,
        preset=preset,
        voice=preset.voice if request.voice else None,
        sound=replace(request.sound, speed=prosody.speed(request.sound.speed, preset.speed or 1)),
        volume=request.volume * 10 ** ((preset.volume_db or 0) / 20),
        leading_sound=request.leading_sound or preset.sound,
        priority=request.priority if asks_priority else Priority[str(preset.priority).upper()],
        instructions=request.instructions or preset.instructions,
    )


def check_chains(settings: Settings) -> None:
    """Building a chain imports what it needs, and shows if that is missing. It blocks."""
    Chain(settings.sound)
    if speed := next((p.speed for p in settings.presets if p.speed not in (None, 1)), None):
        Chain(replace(settings.sound, speed=speed))


def sound_problems(settings: Settings) -> dict[int, str]:
    """By the place of each preset whose sound cannot be played. It reads the files."""
    sounds, problems = Sounds.of(settings), {}
    for place, preset in enumerate(settings.presets):
        try:
            if preset.sound:
                sounds.get(preset.sound)
        except SoundError as error:
            problems[place] = str(error)
    return problems


def offered(
    settings: Settings, resolver: VoiceResolver, voices: list[Voice]
) -> tuple[list[Voice], Voice | None]:
    """The voices and then the presets, and which is the default. A preset hides its namesake."""
    default, presets = resolver.default_voice(voices), []
    for preset in settings.presets:
        voice = resolver.find(voices, preset.voice) if preset.voice else default
        if voice := voice or next(iter(resolver.choose(voices, preset.voice).voices), None):
            presets.append(replace(voice, name=preset.name, title=f"{preset.name} (preset)"))
    if usual := settings.preset(settings.voice):
        default = find_voice(presets, usual.name)
    elif default:
        default = find_voice(presets, default.name) or default
    hidden = {preset.name.casefold() for preset in presets}
    return [*(v for v in voices if v.name.casefold() not in hidden), *presets], default
