"""What a Wyoming server says of itself."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from wyoming.event import Event

from wyoming_vibevoice.engines.remote.faults import ITSELF, Fault
from wyoming_vibevoice.engines.remote.link import connect
from wyoming_vibevoice.engines.remote.voices import (
    Listed,
    Listing,
    Traits,
    digest,
    language_tags,
    listed,
    objects,
)
from wyoming_vibevoice.files.voices import base_language

OUR_PROGRAM = "vibevoice"  # Home Assistant derives its entity id from this
# Before a label. A new pipeline takes the one that sorts first, and a bracket sorts early.
OUR_DEFAULT = "(Default) "
_OUR_ADDITIONS = re.compile(rf"^{re.escape(OUR_DEFAULT)}| \([^()]*\)$")


@dataclass(frozen=True)
class Program:
    listing: Listing
    ours: bool = False
    streaming: bool = False


async def info_of(uri: str, *, traits: bool = False) -> dict[str, Any]:
    async with connect(uri) as link:
        await link.send(Event("describe", {"traits": True} if traits else {}))
        while (event := await link.receive()).type != "info":
            pass
    return event.data


async def describe(uri: str, unnamed_voice: str, instance: str | None) -> Program:
    """`unnamed_voice` is listed for the voice that speaks when a request names none."""
    info = await info_of(uri, traits=True)
    if instance and info.get("instance") == instance:
        raise Fault(ITSELF)
    if not (programs := _installed(info.get("tts"))):
        raise Fault("it is not a text-to-speech server")
    program = programs[0]
    streaming = program.get("supports_synthesize_streaming") is True
    release = [program.get("name"), program.get("version")]
    entries = _installed(program.get("voices"))
    voices = [voice for entry in entries if (voice := _voice(entry, release))]
    ours = streaming and program.get("name") == OUR_PROGRAM
    traits = Traits(digest(release))
    listing = _our_listing(voices) if ours else _other_listing(voices, unnamed_voice, traits)
    return Program(replace(listing, traits=traits), ours, streaming)


def _voice(entry: dict[str, Any], release: list[Any]) -> Listed | None:
    tags = entry.get("languages")
    several = isinstance(tags, list) and len(tags) > 1
    traits = Traits(digest([*release, entry.get("version")]), frozenset(["language"] * several))
    if "traits" in entry:
        traits = Traits.of(entry["traits"])
    return listed(entry.get("name"), entry.get("description"), tags, traits)


def _installed(entries: object) -> list[dict[str, Any]]:
    return [entry for entry in objects(entries) if entry.get("installed") is not False]


def _our_listing(voices: list[Listed]) -> Listing:
    default = next((voice.name for voice in voices if voice.label.startswith(OUR_DEFAULT)), None)
    plain = [
        replace(v, label=_OUR_ADDITIONS.sub("", v.label[:200]), languages=_own_tags(v.languages))
        for v in voices
    ]
    return Listing(plain, default)


def _own_tags(tags: Sequence[object]) -> Sequence[object]:
    """Without the further regions, which follow the last bare tag, so that it keeps its own."""
    bare = [place for place, tag in enumerate(tags) if str(tag).isalpha()]
    return tags[: bare[-1] + 1] if bare else tags


def _other_listing(voices: list[Listed], unnamed_voice: str, traits: Traits) -> Listing:
    """Wyoming cannot name a default, and wyoming-piper lists every voice it could download."""
    if len(voices) == 1:
        return Listing(voices)
    tags = language_tags(tag for voice in voices for tag in voice.languages)
    certain = tags if len(set(map(base_language, tags))) == 1 else ()
    return Listing(
        [Listed(unnamed_voice, "default", certain, traits), *voices], guess=unnamed_voice
    )
