"""List the voices."""

import argparse

from wyoming_vibevoice.cli.terminal import print_table
from wyoming_vibevoice.errors import ModelError
from wyoming_vibevoice.files.voices import Voice
from wyoming_vibevoice.settings import Settings
from wyoming_vibevoice.speech.speaker import Speaker


def add_flags(parser: argparse.ArgumentParser) -> None:
    """All of its flags are settings."""


async def run(settings: Settings, options: argparse.Namespace) -> int:
    if settings.model and not settings.model.is_dir():
        raise ModelError(f"the model folder {settings.model} does not exist")
    casting = Speaker(settings).casting
    voices = await casting.voices()
    default = casting.default_voice(voices)
    rows = [(v.name, v.engine, v.languages[0], _notes(v, v == default)) for v in voices]
    print_table([("voice", "engine", "language", "notes"), *rows])
    return 0


def _notes(voice: Voice, is_default: bool) -> str:
    notes = {
        "default": is_default,
        "experimental": voice.experimental,
        "not downloaded yet": not voice.path.exists(),
    }
    return ", ".join(note for note, applies in notes.items() if applies)
