"""List the voices."""

import argparse
import asyncio
import logging

from wyoming_vibevoice.cli.terminal import print_table
from wyoming_vibevoice.errors import ModelError, SettingsError, VoiceError, explain
from wyoming_vibevoice.files.voices import Voice, find_voice
from wyoming_vibevoice.settings import Settings
from wyoming_vibevoice.speech.presets import offered
from wyoming_vibevoice.speech.service import SpeechService

_LOGGER = logging.getLogger(__name__)


def add_flags(parser: argparse.ArgumentParser) -> None:
    """All of its flags are settings."""


async def run(settings: Settings, options: argparse.Namespace) -> int:
    if settings.model and not settings.model.is_dir():
        raise ModelError(f"the model folder {settings.model} does not exist")
    service = SpeechService(settings, serving=False)
    voices = await list_voices(service)
    await service.close()
    voices, default = offered(settings, service.resolver, voices)
    rows = [(v.name, v.engine, v.languages[0], _notes(v, v == default, settings)) for v in voices]
    print_table([("voice", "engine", "language", "notes"), *rows])
    return 0


async def list_voices(service: SpeechService) -> list[Voice]:
    """Asks the remote engines, but starts none."""
    remotes = [state.engine for state in service.pool.states if state.remote]
    for failure in await asyncio.gather(*(e.load() for e in remotes), return_exceptions=True):
        if failure:
            _LOGGER.warning("%s", explain(failure))
    return await service.resolver.voices()


async def chosen_voice(service: SpeechService) -> Voice:
    """For a command, unlike for a server, an unknown `--voice` is a mistake."""
    voices, name = await list_voices(service), service.settings.default_voice
    if name and voices and not find_voice(voices, name):
        names = ", ".join(voice.name for voice in voices)
        raise SettingsError(f"there is no voice {name!r}; there are {names}")
    if not (voice := service.resolver.default_voice(voices)):
        raise VoiceError("there are no voices; `doctor` may tell why")
    return voice


def _notes(voice: Voice, is_default: bool, settings: Settings) -> str:
    notes = {
        "default": is_default,
        "preset": settings.preset(voice.name),
        "experimental": voice.experimental,
        "not downloaded yet": voice.path and not voice.path.exists(),
    }
    return ", ".join(note for note, applies in notes.items() if applies)
