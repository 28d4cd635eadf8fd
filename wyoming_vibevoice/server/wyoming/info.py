"""The answer to `describe`."""

from functools import lru_cache
from typing import Any

from wyoming.event import Event
from wyoming.info import Attribution, Info, TtsProgram, TtsVoice

from wyoming_vibevoice import __version__
from wyoming_vibevoice.engines.remote.wyoming_listing import OUR_DEFAULT, OUR_PROGRAM
from wyoming_vibevoice.server.limits import ServerLimits
from wyoming_vibevoice.server.traits import traits_of
from wyoming_vibevoice.speech.presets import offered
from wyoming_vibevoice.speech.service import SpeechService
from wyoming_vibevoice.text.regions import with_regions

_REMEMBERED_VOICES = 1024


async def describe(service: SpeechService, limits: ServerLimits, *, traits: bool = False) -> Event:
    if service.replies:
        voices = await service.resolver.voices(limits.busy_describe_s, limits.busy_voices_age_s)
    else:
        voices = await service.resolver.voices(limits.describe_s)
    if traits:  # Another server asks. It would level the audio, which undoes a preset's volume.
        default = service.resolver.default_voice(voices)
    else:
        voices, default = offered(service.settings, service.resolver, voices)
    credits = {engine.name: engine.credit for engine in service.engines}
    program = TtsProgram(
        name=OUR_PROGRAM,
        description="Natural, local, streaming speech",
        attribution=Attribution("Microsoft", "https://github.com/microsoft/VibeVoice"),
        installed=True,
        version=__version__,
        supports_synthesize_streaming=True,
        voices=[],
    )
    entries = [
        _entry(
            voice.name,
            OUR_DEFAULT + voice.label if voice == default else voice.label,
            credits.get(voice.engine) or (voice.engine, ""),
            voice.languages,
            service.library.region,
        )
        for voice in voices
    ]
    if traits:
        told = await traits_of(service, voices, default)
        entries = [entry | {"traits": own} for entry, own in zip(entries, told, strict=True)]
    event = Info(tts=[program]).event()
    event.data["tts"][0]["voices"], event.data["instance"] = entries, service.pool.instance
    return event


@lru_cache(_REMEMBERED_VOICES)  # `to_dict` copies each tag deeply, which would stop the event loop
def _entry(
    name: str, label: str, credit: tuple[str, str], languages: tuple[str, ...], region: str | None
) -> dict[str, Any]:
    return TtsVoice(
        name=name,
        description=label,
        attribution=Attribution(*credit),
        installed=True,
        version=None,
        languages=with_regions(languages, region),
    ).to_dict()
