"""Runs an engine's self-check: its precision, then its speech."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from wyoming_vibevoice.engines import Engine
from wyoming_vibevoice.engines.self_check import SpeechResult
from wyoming_vibevoice.errors import SpeechError
from wyoming_vibevoice.files.voices import Voice
from wyoming_vibevoice.settings import Settings
from wyoming_vibevoice.speech.pool.speech_check import check_speech

_LOGGER = logging.getLogger(__name__)


async def run_self_check(
    engine: Engine, settings: Settings, load_voices: Callable[[], Awaitable[list[Voice]]]
) -> None:
    """Of an engine that is open; it is loaded on the way. The first of the voices speaks.

    If it was loaded before and layers are raised now, the speech is left for after its next load.
    """
    check = engine.self_check
    assert check
    check.running, before = True, check.record.raised
    try:
        if not check.record.precision:
            await engine.check_precision()
        if engine.runtime and check.record.raised != before:
            return
        try:
            await engine.load()
        except SpeechError:
            if not check.record.problem:
                raise
            speech, wav = SpeechResult(False, "the model did not load", "", [], []), None
        else:
            speech, wav = await check_speech(engine, (await load_voices())[0], settings)
        await asyncio.to_thread(check.update, wav, speech=speech)
    finally:
        check.running = False
    if raised := check.record.raised:
        _LOGGER.info(
            "To stay accurate, %s uses a higher precision for these layers: %s",
            engine.title,
            ", ".join(raised),
        )
    if not check.record.problem:
        _LOGGER.info("%s passed its self-check", engine.title)
    elif not check.refuses:  # else that is told as the cause of its being unavailable
        _LOGGER.warning(
            "%s speaks, but failed its self-check: %s", engine.title, check.record.problem
        )
