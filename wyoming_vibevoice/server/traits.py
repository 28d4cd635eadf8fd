"""What another server of ours is told about each voice, so that it can use it as a remote."""

import asyncio
from collections.abc import Sequence
from typing import Any

from wyoming_vibevoice.engines.remote.voices import Traits, digest
from wyoming_vibevoice.engines.request import SpeechRequest
from wyoming_vibevoice.files.voices import Voice
from wyoming_vibevoice.speech.service import SpeechService


async def traits_of(
    service: SpeechService, voices: Sequence[Voice], default: Voice | None
) -> list[dict[str, Any]]:
    usual = SpeechRequest.of(service.settings)
    seeded = {engine.name for engine in service.engines if engine.abilities.seeded}
    fallbacks = {engine.name for engine in service.engines[1:] if engine.abilities.light}

    def traits(voice: Voice, rules: object) -> Traits:
        sampling = ("seed", "cfg", "steps") if voice.engine in seeded else ()
        return Traits(
            # A remote's goes on as it is, or two servers that name each other would never settle.
            voice.model or digest([service.phrases.keys("", voice, usual), rules]),
            voice.takes | {"language", *sampling},
            voice.cues,
            voice.experimental,
            spare=voice.engine in fallbacks and voice != default,
            also_speaks=voice.also_speaks,
        )

    def read() -> list[dict[str, Any]]:
        rules = service.library.version()
        return [traits(voice, rules).json() for voice in voices]

    return await asyncio.to_thread(read)
