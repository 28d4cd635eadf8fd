"""Show what would be spoken. It starts quickly, so it avoids importing the engines."""

import argparse
import io
import json
import logging
import sys
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from wyoming_vibevoice.cli.text_input import add_text_flags, whole_text
from wyoming_vibevoice.errors import SoundError
from wyoming_vibevoice.files.catalogue import Catalogue
from wyoming_vibevoice.files.voices import find_voice
from wyoming_vibevoice.settings import Settings
from wyoming_vibevoice.text.language import load_language
from wyoming_vibevoice.text.library import Library
from wyoming_vibevoice.text.preparer import sentences

if TYPE_CHECKING:
    from wyoming_vibevoice.audio import Samples

_LOGGER = logging.getLogger(__name__)


def add_flags(parser: argparse.ArgumentParser) -> None:
    add_text_flags(parser)
    parser.add_argument(
        "--json", action="store_true", help="print each sentence as written and as spoken"
    )


async def run(settings: Settings, options: argparse.Namespace) -> int:
    tag = options.lang or _language_of_voice(settings)
    if not load_language(tag):
        _LOGGER.warning("There are no rules for the language %r; only markup is removed", tag)
    text = await whole_text(options.text)
    library = Library(settings.data_dir, settings.region)
    library.lookups = replace(
        library.lookups,
        languages_of=Catalogue.of(settings).languages_of,
        find_sound=partial(_find_sound, settings),
        follows_implied=not options.lang,
    )
    found = list(sentences(text, library.preparer(tag, asked=bool(options.lang))))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    if options.json:
        entries = [{"written": written, "spoken": spoken} for written, spoken in found]
        print(json.dumps(entries, ensure_ascii=False, indent=2))
    else:
        for _, spoken in found:
            print(spoken)
    return 0


def _find_sound(settings: Settings, name: str) -> "Samples | None":
    from wyoming_vibevoice.audio.sounds import Sounds

    try:
        return Sounds.of(settings).get(name)
    except SoundError as error:
        _LOGGER.warning("A sound is left out: %s", error)
        return None


def _language_of_voice(settings: Settings) -> str:
    if not (name := settings.default_voice):
        return "en"
    catalogue = Catalogue.of(settings)
    if not (tags := catalogue.languages_of(name)):  # it may be in another letter case
        from wyoming_vibevoice.engines.registry import LOCAL

        voices = [voice for kind in LOCAL.values() for voice in kind(settings, catalogue).voices()]
        tags = voice.languages if (voice := find_voice(voices, name)) else ()
    return tags[0] if tags else "en"
