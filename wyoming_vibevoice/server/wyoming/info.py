"""The answer to `describe`."""

from wyoming.event import Event
from wyoming.info import Attribution, Info, TtsProgram, TtsVoice

from wyoming_vibevoice import __version__
from wyoming_vibevoice.engines.remote.wyoming_listing import OUR_DEFAULT, OUR_PROGRAM
from wyoming_vibevoice.server.limits import ServerLimits
from wyoming_vibevoice.server.traits import traits_of
from wyoming_vibevoice.speech.presets import offered
from wyoming_vibevoice.speech.service import SpeechService
from wyoming_vibevoice.text.regions import with_regions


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
        voices=[
            TtsVoice(
                name=voice.name,
                description=OUR_DEFAULT + voice.label if voice == default else voice.label,
                attribution=Attribution(*credits.get(voice.engine) or (voice.engine, "")),
                installed=True,
                version=None,
                languages=with_regions(voice.languages, service.library.region),
            )
            for voice in voices
        ],
    )
    event = Info(tts=[program]).event()
    if traits:
        told = await traits_of(service, voices, default)
        for entry, its_traits in zip(event.data["tts"][0]["voices"], told, strict=True):
            entry["traits"] = its_traits
    event.data["instance"] = service.pool.instance
    return event
