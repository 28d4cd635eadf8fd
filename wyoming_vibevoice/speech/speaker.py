"""One reply from start to end: wait for words, an engine, a voice and a turn; then speak."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import Self

from wyoming_vibevoice.audio import SAMPLE_RATE, Samples, silence
from wyoming_vibevoice.engines import Engine
from wyoming_vibevoice.engines.piper import PiperEngine
from wyoming_vibevoice.engines.vibevoice import VibeVoiceEngine
from wyoming_vibevoice.errors import LimitError, UnavailableError
from wyoming_vibevoice.files.catalogue import Catalogue
from wyoming_vibevoice.settings import Settings
from wyoming_vibevoice.speech.casting import Casting, Wish
from wyoming_vibevoice.speech.feed import TextFeed
from wyoming_vibevoice.speech.roster import Roster
from wyoming_vibevoice.text import Piece

_LOGGER = logging.getLogger(__name__)

ENGINE_WAIT_S = 60.0
TURN_WAIT_S = 30.0
# For text with nothing to say. Home Assistant cannot convert or play a file without samples.
EMPTY_REPLY_S = 0.1


class Speaker:
    """Entering it starts the engines in the background."""

    def __init__(self, settings: Settings, catalogue: Catalogue | None = None) -> None:
        catalogue = catalogue or Catalogue(settings.data_dir, settings.model)
        both: list[Engine] = [
            VibeVoiceEngine(settings, catalogue),
            PiperEngine(settings, catalogue),
        ]
        self.engines = [engine for engine in both if settings.engine in ("auto", engine.name)]
        self.casting = Casting(self.engines, catalogue, settings.voice)
        self.roster = Roster(self.engines, self.casting)
        self._max_concurrent = settings.max_concurrent
        self._turns = asyncio.Semaphore(settings.max_concurrent)

    async def __aenter__(self) -> Self:
        self.roster.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.roster.close()

    async def speak(
        self, feed: TextFeed, wish: Wish, seed: int | None = None
    ) -> AsyncGenerator[Samples]:
        """Gives at least some samples, or raises. Closing the stream cancels the work."""
        samples = 0
        async with aclosing(feed.pieces()) as pieces:
            if first := await anext(pieces, None):
                started = time.monotonic()
                engine, voice = await self.casting.cast(await self._engine(), wish)
                text = _logged(first, pieces)
                async with self._turn(), aclosing(engine.speak(text, voice, seed)) as audio:
                    async for part in audio:
                        samples += len(part)
                        yield part
                _LOGGER.info(
                    "Spoke %d characters as %s: %.1f s of audio in %.1f s",
                    feed.chars,
                    voice.name,
                    samples / SAMPLE_RATE,
                    time.monotonic() - started,
                )
        if not samples:
            yield silence(EMPTY_REPLY_S)

    async def _engine(self) -> Engine:
        try:
            async with asyncio.timeout(ENGINE_WAIT_S):
                return await self.roster.wait_for_engine()
        except TimeoutError:
            raise UnavailableError(f"not ready yet: {self.roster}") from None

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(TURN_WAIT_S):
                await self._turns.acquire()
        except TimeoutError:
            raise LimitError(
                f"busy: no turn came free in {TURN_WAIT_S:g} s "
                f"(--max-concurrent is {self._max_concurrent})"
            ) from None
        try:
            yield
        finally:
            self._turns.release()


async def _logged(first: Piece, rest: AsyncIterator[Piece]) -> AsyncIterator[Piece]:
    piece: Piece | None = first
    while piece:
        _LOGGER.debug("%r", piece)  # spoken text is private, so only at this level
        yield piece
        piece = await anext(rest, None)
