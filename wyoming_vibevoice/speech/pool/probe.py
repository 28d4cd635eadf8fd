"""Has an engine say a fixed sentence, to learn whether it works and how fast it is."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing

import numpy as np

from wyoming_vibevoice.audio import SAMPLE_RATE, silence
from wyoming_vibevoice.engines import Boundary, Engine, Output
from wyoming_vibevoice.engines.request import Listener, SpeechRequest
from wyoming_vibevoice.errors import RemoteError, UnavailableError, explain
from wyoming_vibevoice.files.stock_phrases import probe_text
from wyoming_vibevoice.files.voices import Voice
from wyoming_vibevoice.settings import Settings
from wyoming_vibevoice.speech.validation import implausible
from wyoming_vibevoice.text import Piece

_LEAST_AUDIO_S, _ENOUGH_AUDIO_S = 0.25, 1.5
_CLEARLY_FAST, _CLEARLY_SLOW_S = 0.8, 2.0


class ProbeError(UnavailableError):
    def __init__(self, cause: str, *, timed_out: bool = False) -> None:
        super().__init__(cause)
        self.timed_out = timed_out


async def probe(
    engine: Engine, voice: Voice, settings: Settings, timeout_s: float, *, brief: bool = False
) -> float:
    """The time that it took for each second of speech. Raises `ProbeError`.

    A `brief` one leaves out the first frame, and ends once speech is heard and its speed is clear.
    """
    text = await asyncio.to_thread(probe_text, voice.languages[0])
    outputs = say(engine, text, voice, SpeechRequest.of(settings, fresh=True))
    parts, spent_s, audio_s = [silence(0)], 0.0, 0.0
    try:
        async with asyncio.timeout(timeout_s), aclosing(outputs):
            await engine.prepare(voice)
            began_at = time.monotonic()
            async for output in outputs:
                if isinstance(output, Boundary):
                    continue
                parts.append(output)
                if brief and len(parts) == 2:
                    began_at = time.monotonic()
                    continue
                spent_s, audio_s = time.monotonic() - began_at, audio_s + len(output) / SAMPLE_RATE
                enough = brief and _is_clear(spent_s, audio_s)
                if enough and not implausible(np.concatenate(parts), text):
                    break
    except TimeoutError:
        cause = f"it did not finish a test sentence in {timeout_s:g} s"
        raise ProbeError(cause, timed_out=True) from None
    except Exception as error:
        raise ProbeError(cause_of(error)) from error
    if flaw := implausible(np.concatenate(parts), text):
        raise ProbeError(f"for a test sentence it gave {flaw}")
    return spent_s / audio_s if audio_s else 0.0


async def check_remote(engine: Engine, settings: Settings, timeout_s: float) -> float:
    """Lists and probes one that is in no pool. Raises `RemoteError`, with the server's words."""
    await engine.load()
    voice = next(voice for voice in engine.voices() if voice.name == engine.default_voice)
    try:
        return await probe(engine, voice, settings, timeout_s)
    except ProbeError as error:
        raise RemoteError(engine.title, str(error)) from None


def say(engine: Engine, text: str, voice: Voice, request: SpeechRequest) -> AsyncGenerator[Output]:
    """The engine's own output for one sentence, without a turn or any check."""

    async def pieces() -> AsyncIterator[Piece]:
        yield Piece(text, ends_sentence=True)

    return engine.speak(pieces(), voice, request, Listener())


def cause_of(error: Exception) -> str:
    """Of a failed start or probe. No reply's text was sent, so a remote's words may be shown."""
    return error.cause if isinstance(error, RemoteError) else explain(error)


def _is_clear(spent_s: float, audio_s: float) -> bool:
    sure = spent_s < _CLEARLY_FAST * audio_s or spent_s > _CLEARLY_SLOW_S
    return audio_s >= (_LEAST_AUDIO_S if sure else _ENOUGH_AUDIO_S)
