"""One reply from start to end: wait for words, an engine, a voice and a turn; then speak."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import Self

from wyoming_vibevoice.audio import SAMPLE_RATE, Samples, silence
from wyoming_vibevoice.engines import Engine, Take
from wyoming_vibevoice.engines.piper import PiperEngine
from wyoming_vibevoice.engines.vibevoice import VibeVoiceEngine
from wyoming_vibevoice.errors import LimitError, UnavailableError
from wyoming_vibevoice.files.catalogue import Catalogue
from wyoming_vibevoice.files.voices import Voice, base_language
from wyoming_vibevoice.settings import Settings
from wyoming_vibevoice.speech.casting import Casting, Wish
from wyoming_vibevoice.speech.feed import TextFeed
from wyoming_vibevoice.speech.roster import Roster
from wyoming_vibevoice.tasks import SharedCalls, cancel, spawn
from wyoming_vibevoice.text import Pause, Piece
from wyoming_vibevoice.text.library import Library
from wyoming_vibevoice.text.preparer import Preparer
from wyoming_vibevoice.text.scripts import foreign_script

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
        self._library = Library(settings.data_dir)
        self._rules = SharedCalls(self._library.rules)
        self._max_concurrent = settings.max_concurrent
        self._turns = asyncio.Semaphore(settings.max_concurrent)

    async def __aenter__(self) -> Self:
        self.roster.start()
        self._reading_ahead = spawn(self._read_ahead())
        return self

    async def __aexit__(self, *_: object) -> None:
        await cancel(self._reading_ahead)
        await self.roster.close()

    async def speak(
        self, feed: TextFeed, wish: Wish, take: Take | None = None
    ) -> AsyncGenerator[Samples]:
        """Gives at least some samples, or raises. Closing the stream cancels the work."""
        cast: tuple[Engine, Voice] | None = None
        samples, started = 0, 0.0
        async with aclosing(feed.pieces(await self._preparer(wish))) as pieces:
            async for first in pieces:
                run = _Run(first, pieces)
                if isinstance(first, Piece):
                    started = started or time.monotonic()
                    cast = cast or await self.casting.cast(await self._engine(), wish)
                    engine, voice = cast
                    text = self._watched(run.pieces(), voice)
                    audio = engine.speak(text, voice, take or Take())
                    async with self._turn(), aclosing(audio):
                        async for part in audio:
                            samples += len(part)
                            yield part
                if len(pause := silence(run.pause_s)):
                    samples += len(pause)
                    yield pause
        if cast:
            _LOGGER.info(
                "Spoke %d characters as %s: %.1f s of audio in %.1f s",
                feed.chars,
                cast[1].name,
                samples / SAMPLE_RATE,
                time.monotonic() - started,
            )
        if not samples:
            yield silence(EMPTY_REPLY_S)

    async def _preparer(self, wish: Wish) -> Preparer:
        return Preparer(*await self._rules(await self.casting.language(wish)))

    async def _read_ahead(self) -> None:
        """Spares the first reply the wait for its language's files."""
        await asyncio.to_thread(self._library.rules, await self.casting.language(Wish()))

    async def _watched(self, text: AsyncIterator[Piece], voice: Voice) -> AsyncIterator[Piece]:
        sentence = ""
        async for piece in text:
            sentence += piece.text
            if piece.ends_sentence:
                _LOGGER.debug("Speaking %r", sentence)  # it is private, so only at this level
                if script := foreign_script(sentence, base_language(voice.languages[0])):
                    self.casting.warn_once(
                        f"{voice.name} cannot speak {script} script; choose a voice that does"
                    )
                sentence = ""
            yield piece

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


class _Run:
    """The text up to the next pause, which an engine speaks in one go and in one turn."""

    def __init__(self, first: Piece | Pause, rest: AsyncIterator[Piece | Pause]) -> None:
        self._next: Piece | Pause | None = first
        self._rest = rest

    async def pieces(self) -> AsyncIterator[Piece]:
        while isinstance(self._next, Piece):
            yield self._next
            self._next = await anext(self._rest, None)

    @property
    def pause_s(self) -> float:
        """Known once the pieces have been read."""
        return self._next.seconds if isinstance(self._next, Pause) else 0.0
