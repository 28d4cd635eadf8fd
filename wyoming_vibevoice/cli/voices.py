"""List the voices."""

import argparse
import asyncio
import logging

from wyoming_vibevoice.cli.terminal import print_table
from wyoming_vibevoice.errors import ModelError, SettingsError, VoiceError, explain
from wyoming_vibevoice.files.catalogue import CatalogueEntry
from wyoming_vibevoice.files.voices import Voice
from wyoming_vibevoice.settings import Settings
from wyoming_vibevoice.speech.presets import offered
from wyoming_vibevoice.speech.service import SpeechService

_LOGGER = logging.getLogger(__name__)


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--catalogue", action="store_true", help="list the voices that work by name, with licences"
    )


async def run(settings: Settings, options: argparse.Namespace) -> int:
    if settings.model and not settings.model.is_dir():
        raise ModelError(f"the model folder {settings.model} does not exist")
    service = SpeechService(settings, serving=False)
    if options.catalogue:
        entries = [entry for engine in service.engines for entry in engine.catalogue()]
        await service.close()
        print_table([("voice", "speakers", "MB", "licence", "notes"), *map(_row, entries)])
        return 0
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
    if name and voices and not service.resolver.find(voices, name):
        names = ", ".join(voice.name for voice in voices)
        raise SettingsError(f"there is no voice {name!r}; there are {names}")
    if not (voice := service.resolver.default_voice(voices)):
        raise VoiceError("there are no voices; `doctor` may tell why")
    return voice


def _row(entry: CatalogueEntry) -> tuple[str, ...]:
    notes = [entry.trained_from and f"trained from {entry.trained_from}"]
    notes.append(entry.voice.damage.partition(": ")[2])
    return (
        entry.voice.name,
        str(len(entry.speakers) or 1),
        f"{entry.size / 1e6:.0f}",
        entry.licence or "see its model card",
        "; ".join(filter(None, notes)),
    )


def _notes(voice: Voice, is_default: bool, settings: Settings) -> str:
    notes = {
        "default": is_default,
        "preset": settings.preset(voice.name),
        "experimental": voice.experimental,
        "not downloaded yet": voice.path and not voice.path.exists(),
    }
    return ", ".join(note for note, applies in notes.items() if applies)
