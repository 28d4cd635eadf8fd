"""The answer to `describe`."""

from wyoming.info import Attribution, Info, TtsProgram, TtsVoice

from wyoming_vibevoice import __version__
from wyoming_vibevoice.engines.remote.wyoming_listing import OUR_DEFAULT, OUR_PROGRAM
from wyoming_vibevoice.speech.service import SpeechService

DISK_WAIT_S = 1.0  # Home Assistant gives up after 2 s
# Under load, every look at a file waits for the interpreter, and replies keep the list fresh.
BUSY_DISK_WAIT_S, BUSY_MAX_AGE_S = 0.005, 0.5
_MAKERS = {
    "vibevoice": Attribution("Microsoft", "https://github.com/microsoft/VibeVoice"),
    "piper": Attribution("Piper voices", "https://huggingface.co/rhasspy/piper-voices"),
}


async def describe(service: SpeechService) -> Info:
    if service.replies:
        voices = await service.resolver.voices(BUSY_DISK_WAIT_S, BUSY_MAX_AGE_S)
    else:
        voices = await service.resolver.voices(DISK_WAIT_S)
    default = service.resolver.default_voice(voices)
    program = TtsProgram(
        name=OUR_PROGRAM,
        description="Natural, local, streaming speech",
        attribution=_MAKERS["vibevoice"],
        installed=True,
        version=__version__,
        supports_synthesize_streaming=True,
        voices=[
            TtsVoice(
                name=voice.name,
                description=OUR_DEFAULT + voice.label if voice == default else voice.label,
                attribution=_MAKERS.get(voice.engine) or Attribution(voice.engine, ""),
                installed=True,
                version=None,
                languages=list(voice.languages),
            )
            for voice in voices
        ],
    )
    return Info(tts=[program])
