"""The answer to `describe`."""

from wyoming.info import Attribution, Info, TtsProgram, TtsVoice

from wyoming_vibevoice import __version__
from wyoming_vibevoice.speech.casting import Casting

PROGRAM_NAME = "vibevoice"  # Home Assistant derives its entity id from this
_MAKERS = {
    "vibevoice": Attribution("Microsoft", "https://github.com/microsoft/VibeVoice"),
    "piper": Attribution("Piper voices", "https://huggingface.co/rhasspy/piper-voices"),
}


async def describe(casting: Casting) -> Info:
    voices = await casting.voices()
    default = casting.default_voice(voices)
    program = TtsProgram(
        name=PROGRAM_NAME,
        description="Natural, local, streaming speech",
        attribution=_MAKERS["vibevoice"],
        installed=True,
        version=__version__,
        supports_synthesize_streaming=True,
        voices=[
            TtsVoice(
                name=voice.name,
                # A new pipeline takes the label that sorts first, and a bracket sorts early.
                description=f"(Default) {voice.label}" if voice == default else voice.label,
                attribution=_MAKERS.get(voice.engine) or Attribution(voice.engine, ""),
                installed=True,
                version=None,
                languages=list(voice.languages),
            )
            for voice in voices
        ],
    )
    return Info(tts=[program])
