"""From the voice that an OpenAI client names to one that exists here."""

from wyoming_vibevoice.errors import VoiceError
from wyoming_vibevoice.files.voices import Voice
from wyoming_vibevoice.speech.service import SpeechService

_USUAL = "alloy"  # what clients send when nobody has chosen
# By the ending of our voices' names. The order decides who gets which, so only append.
_NAMES = {
    "_woman": ("nova", "shimmer", "coral", "sage", "marin"),
    "_man": ("echo", "onyx", "fable", "ash", "ballad", "verse", "cedar"),
}
OPENAI_VOICES = (_USUAL, *_NAMES["_woman"], *_NAMES["_man"])


async def voice_for(service: SpeechService, name: str | None, language: str | None) -> str | None:
    """None leaves the choice to the service, which also tells why if it has no voices at all."""
    await service.pool.wait_for_voices()
    if preset := service.settings.preset(service.settings.voice if name == _USUAL else name):
        return preset.name
    if not name or not (voices := await service.resolver.all_voices()):
        return None
    if own := service.resolver.find(voices, name):
        return own.name
    if name.lower() not in OPENAI_VOICES:
        raise VoiceError(
            f"voice must be one that /v1/audio/voices lists, or one of {', '.join(OPENAI_VOICES)}"
        )
    usual = service.resolver.choose(voices, language=language).voices
    return equivalent(name.lower(), usual[0], voices).name if usual else None


def equivalent(name: str, usual: Voice, voices: list[Voice]) -> Voice:
    """Stays with the engine and language of the `usual` voice, which speaks if no other fits."""
    peers = [v for v in voices if (v.engine, v.languages) == (usual.engine, usual.languages)]
    for ending, names in _NAMES.items():
        if name in names and (alike := [v for v in peers if v.name.endswith(ending)]):
            # Adding a file of one's own must not change who speaks.
            alike = sorted([v for v in alike if v.downloads] or alike, key=lambda v: v.name)
            return alike[names.index(name) % len(alike)]
    return usual
