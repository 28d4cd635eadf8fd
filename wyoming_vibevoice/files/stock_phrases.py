"""The phrases in `voices/` that are worth rendering before anyone asks."""

import functools
from typing import Any

from wyoming_vibevoice.files.catalogue import read_bundled
from wyoming_vibevoice.files.voices import base_language


def stock_phrases(language_tag: str) -> list[str]:
    """Home Assistant's fixed replies, the likeliest first."""
    return list(_entry(language_tag).get("replies", ()))


def apology(language_tag: str) -> str | None:
    """What to say when no engine can speak."""
    return _entry(language_tag).get("apology")


def probe_text(language_tag: str) -> str:
    """What an engine is tested with. A voice of any other language can read digits."""
    return str(_entry(language_tag).get("probe", "1, 2, 3, 4, 5."))


def _entry(tag: str) -> dict[str, Any]:
    languages = _languages()
    return languages.get(tag.replace("_", "-").lower()) or languages.get(base_language(tag), {})


@functools.cache
def _languages() -> dict[str, dict[str, Any]]:
    return {tag.lower(): entry for tag, entry in read_bundled("phrases.toml").items()}
