"""A server's last voice list, kept so that its stored phrases play even if it is off at a start."""

import json
import logging
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from wyoming_vibevoice.engines.remote.voices import Listing, Traits, listed, objects
from wyoming_vibevoice.errors import SpeechError
from wyoming_vibevoice.settings import storage
from wyoming_vibevoice.settings.ownership import make_folder

_LOGGER = logging.getLogger(__name__)

_MAX_BYTES = 4 << 20


def recall(path: Path, server: str) -> Listing | None:
    """None if the file is missing, damaged, or of another server."""
    with suppress(SpeechError, ValueError, LookupError, TypeError, RecursionError):
        kept = json.loads(storage.read(path, _MAX_BYTES))[server]
        voices = [
            listed(v["name"], v["label"], v["languages"], Traits.of(v.get("traits")))
            for v in objects(kept["voices"])
        ]
        usual = kept["default"], kept["guess"], Traits.of(kept.get("traits"))
        return Listing([voice for voice in voices if voice], *usual)
    return None


def remember(path: Path, server: str, listing: Listing) -> None:
    content = json.dumps({server: asdict(listing)}, default=sorted).encode()
    try:
        make_folder(path.parent, 0o700)
        storage.change(path, lambda _: content, _MAX_BYTES)
    except (SpeechError, OSError) as error:
        _LOGGER.debug("The voice list is not kept: %s", error)
