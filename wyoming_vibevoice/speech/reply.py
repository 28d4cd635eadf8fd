"""One reply from text to sound: each script from wherever is quickest, through one audio chain."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing
from dataclasses import dataclass
from typing import Literal

import numpy as np

from wyoming_vibevoice.audio import Samples
from wyoming_vibevoice.audio.chain import Chain
from wyoming_vibevoice.audio.chunks import Chunker
from wyoming_vibevoice.audio.playback import Playback
from wyoming_vibevoice.audio.recording import Recording
from wyoming_vibevoice.engines import Boundary, Output
from wyoming_vibevoice.errors import BusyError
from wyoming_vibevoice.files.voices import Voice, base_language
from wyoming_vibevoice.speech.casting import Cast, Wish
from wyoming_vibevoice.speech.feed import TextFeed
from wyoming_vibevoice.speech.order import Order
from wyoming_vibevoice.speech.phrases import replay
from wyoming_vibevoice.speech.script import Script
from wyoming_vibevoice.speech.sharing import Broadcast
from wyoming_vibevoice.speech.studio import Studio
from wyoming_vibevoice.tasks import first_of
from wyoming_vibevoice.text import Pause, Piece
from wyoming_vibevoice.text.scripts import foreign_script

_LOGGER = logging.getLogger(__name__)

# For text with nothing to say. Home Assistant cannot convert or play a file without samples.
EMPTY_REPLY_S = 0.1
# Home Assistant streams even a whole message, whose end follows its text at once.
GATHER_S = 0.003
GATHERED_CHARS = 300  # of a whole text; preparing more would delay the first audio
APOLOGY_WAIT_S = 10.0
_FRAME_SAMPLES = 3200


@dataclass(frozen=True)
class Progress:
    """The audio so far holds the first `chars` characters of the client's text."""

    chars: int
    faithful: bool


Event = Samples | Progress


class Reply:
    def __init__(self, studio: Studio, feed: TextFeed, wish: Wish, order: Order) -> None:
        self.sample_rate = order.sound.sample_rate
        self.playback = Playback()
        self.voice: Voice | None = None  # that spoke last
        self.source: Literal["made", "shared", "stored"] = "made"
        self._studio, self._feed, self._wish, self._order = studio, feed, wish, order
        self._chain, self._chunker = Chain(order.sound), Chunker(order.sound)
        self._samples = 0
        self._began_at = 0.0

    async def events(self) -> AsyncGenerator[Event]:
        """Gives at least some samples, or raises. Closing the stream cancels the work."""
        with self._studio.busy():
            cast = await self._studio.cast(self._wish)
            preparer = await self._studio.preparer(cast.language)
            async with aclosing(self._feed.pieces(preparer)) as pieces:
                async for first in pieces:
                    async with aclosing(self._from(first, pieces, cast)) as events:
                        async for event in events:
                            yield event
            rest = self._chain.flush()
            if not (self._samples or len(rest)):
                rest = np.zeros(round(EMPTY_REPLY_S * self.sample_rate), np.float32)
            for chunk in self._chunks(rest, waiting=True):
                yield chunk
        self._log()

    async def _from(
        self, first: Piece | Pause, rest: AsyncIterator[Piece | Pause], cast: Cast
    ) -> AsyncGenerator[Event]:
        """Up to the next pause, and that pause."""
        pause = first if isinstance(first, Pause) else None
        if isinstance(first, Piece):
            self._began_at = self._began_at or time.monotonic()
            script = Script()
            script.fill(first, rest)
            async with aclosing(script), aclosing(self._spoken(script, cast)) as events:
                async for event in events:
                    yield event
            pause = script.pause
        if pause:
            for chunk in self._chunks(self._chain.pause(pause.seconds), waiting=not pause.seconds):
                yield chunk

    async def _spoken(self, script: Script, cast: Cast) -> AsyncGenerator[Event]:
        place = 0
        try:
            async with aclosing(self._source(script, cast)) as outputs:
                async for output in outputs:
                    if not isinstance(output, Boundary):
                        async for chunk in self._processed(output):
                            yield chunk
                        continue
                    self._look_over(script.text(place, output.chars))
                    place = output.chars
                    for chunk in self._end_of_part(script, place):
                        yield chunk
                    yield Progress(script.written_end(place), output.faithful)
        except Exception as error:
            if not (self._order.live and self._may_apologise(error, script)):
                raise
            if apology := await self._studio.apology(cast, self._order):
                async for chunk in self._apologising(apology):
                    yield chunk
            raise

    async def _source(self, script: Script, cast: Cast) -> AsyncGenerator[Output]:
        """The engine starts at once, but gives way if the text turns out to be a known phrase."""
        studio, order = self._studio, self._order
        broadcast: Broadcast | None = None
        try:
            await self._gather(script)
            if not script.complete:
                broadcast = self._joined(studio.broadcast(script, cast, order))
                await first_of(script.changed.until(lambda: script.complete), broadcast.begin())
            if script.phrase and not (broadcast and broadcast.begun):
                stored = await studio.phrases.find(script.phrase, cast, order)
                twin = None if stored else studio.broadcasts.find(script.phrase, cast, order)
                if stored or (twin and twin is not broadcast):
                    own, broadcast = broadcast, twin and self._joined(twin)
                    if own:
                        await own.leave(self.playback)
                    self.source = "stored" if stored else "shared"
                if stored:
                    self.voice = next(iter(cast.voices), None)
                    for output in replay(stored, script.chars):
                        yield output
                    return
            broadcast = broadcast or self._joined(studio.broadcast(script, cast, order))
            async for output in broadcast.listen(self.playback):
                self.voice = broadcast.rendering.voice
                yield output
        finally:
            if broadcast:
                await broadcast.leave(self.playback)

    async def _gather(self, script: Script) -> None:
        await script.changed.until(lambda: script.complete, GATHER_S)
        if self._feed.ended and self._feed.chars <= GATHERED_CHARS:
            await script.changed.until(lambda: script.complete)

    def _joined(self, broadcast: Broadcast) -> Broadcast:
        broadcast.join(self.playback)
        return broadcast

    async def _processed(self, samples: Samples) -> AsyncGenerator[Samples]:
        """A frame at a time, so that the first is on its way before the rest is processed."""
        for start in range(0, len(samples), _FRAME_SAMPLES):
            if start:
                await asyncio.sleep(0)
            for chunk in self._chunks(self._chain.push(samples[start : start + _FRAME_SAMPLES])):
                yield chunk

    def _end_of_part(self, script: Script, place: int) -> Iterator[Samples]:
        goes_on = place < script.chars
        yield from self._chunks(self._chain.end_part(), waiting=not (goes_on or script.complete))
        if goes_on:
            yield from self._chunks(self._chain.gap())

    def _chunks(self, samples: Samples, *, waiting: bool = False) -> list[Samples]:
        """A reply that is `waiting` for text keeps nothing back to fill a chunk."""
        chunks = self._chunker.push(samples) + (self._chunker.flush() if waiting else [])
        if count := sum(map(len, chunks)):
            self._samples += count
            self.playback.add(count, time.monotonic(), self.sample_rate)
        return chunks

    def _may_apologise(self, error: Exception, script: Script) -> bool:
        """A busy server refuses quickly, and a relaying one has its own fallbacks to try."""
        return not (isinstance(error, BusyError) or script.failure or self._order.manner.relays)

    async def _apologising(self, apology: Recording) -> AsyncGenerator[Samples]:
        """The error still follows, or Home Assistant would cache this as the message."""
        for samples in (self._chain.end_part(), self._chain.push(apology.samples)):
            for chunk in self._chunks(samples):
                yield chunk
        for chunk in self._chunks(self._chain.flush(), waiting=True):
            yield chunk
        # Players drop what they hold when a stream fails.
        await asyncio.sleep(min(self.playback.dry_at - time.monotonic(), APOLOGY_WAIT_S))

    def _look_over(self, text: str) -> None:
        _LOGGER.debug("Speaking %r", text)  # it is private, so only at this level
        if self.voice and (name := foreign_script(text, base_language(self.voice.languages[0]))):
            self._studio.casting.warn_once(
                f"{self.voice.name} cannot speak {name} script; choose a voice that does"
            )

    def _log(self) -> None:
        if self.voice:
            _LOGGER.info(
                "Spoke %d characters as %s (%s, %s): %.1f s of audio in %.1f s",
                self._feed.chars,
                self.voice.name,
                self.voice.engine,
                self.source,
                self._samples / self.sample_rate,
                time.monotonic() - self._began_at,
            )
