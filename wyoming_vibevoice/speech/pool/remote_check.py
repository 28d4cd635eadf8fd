"""Tries a remote that is in no pool, for the page's Test and for `doctor`."""

from wyoming_vibevoice.engines import Engine
from wyoming_vibevoice.errors import RemoteError
from wyoming_vibevoice.settings import Settings
from wyoming_vibevoice.speech.pool.probe import ProbeError, probe


async def check_remote(engine: Engine, settings: Settings, timeout_s: float) -> float:
    """Lists its voices and probes the default. Raises `RemoteError`, with the server's words."""
    await engine.load()
    voice = next(voice for voice in engine.voices() if voice.name == engine.default_voice)
    try:
        return await probe(engine, voice, settings, timeout_s)
    except ProbeError as error:
        raise RemoteError(engine.title, str(error)) from None
