"""One reply from text to sound: each script from wherever is quickest, through one audio chain."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from dataclasses import replace

import numpy as np

from wyoming_vibevoice.audio import FRAME_SAMPLES, Samples
from wyoming_vibevoice.audio.chain import Chain
from wyoming_vibevoice.audio.chunks import Chunker
from wyoming_vibevoice.audio.recording import Recording
from wyoming_vibevoice.engines import Boundary
from wyoming_vibevoice.errors import BusyError, code_of
from wyoming_vibevoice.files.voices import Voice, base_language
from wyoming_vibevoice.model.network.solvers import Sampling
from wyoming_vibevoice.speech.casting import Cast, Wish
from wyoming_vibevoice.speech.events import Event, Progress, Sentence, Voiced
from wyoming_vibevoice.speech.feed import TextFeed
from wyoming_vibevoice.speech.lookahead import Lookahead
from wyoming_vibevoice.speech.order import Order
from wyoming_vibevoice.speech.report import Report, Source, Stopwatch
from wyoming_vibevoice.speech.script import Script
from wyoming_vibevoice.speech.sourcing import Sourcing
from wyoming_vibevoice.speech.studio import Studio
from wyoming_vibevoice.text import Pause, Piece
from wyoming_vibevoice.text.scripts import foreign_script

_LOGGER = logging.getLogger(__name__)

# For text with nothing to say. Home Assistant cannot convert or play a file without samples.
EMPTY_REPLY_S = 0.1
# Home Assistant streams even a whole message, whose end follows its text at once.
GATHER_S = 0.003
GATHERED_CHARS = 300  # of a whole text; preparing more would delay the first audio
APOLOGY_WAIT_S = 10.0
REPORTED_CHARS = 300


class Reply:
    def __init__(self, studio: Studio, feed: TextFeed, wish: Wish, order: Order) -> None:
        self.sample_rate = order.sound.sample_rate
        self.report = Report(order.manner.door, order.manner.priority)
        self.stopwatch = Stopwatch(self.report, feed, self.sample_rate)
        self._studio, self._feed, self._wish, self._order = studio, feed, wish, order
        self._chain, self._chunker = Chain(order.sound), Chunker(order.sound)
        self._sourcing: Sourcing | None = None
        self._voiced: Voiced | None = None
        self._sentences = self._written_end = 0  # that have been told

    def change(self, sampling: Sampling | None = None, speed: float | None = None) -> None:
        """In mid-reply. What has been made already stays as it is."""
        order = self._order
        if sampling:
            order = replace(order, take=replace(order.take, sampling=sampling))
        if speed:
            self._chain.set_speed(speed)
            order = replace(
                order, manner=replace(order.manner, sound=replace(order.sound, speed=speed))
            )
        self._order = order
        if self._sourcing:
            self._sourcing.change(order)

    async def events(self) -> AsyncGenerator[Event]:
        """Gives at least some samples, or raises. Closing the stream cancels the work."""
        report, stopwatch = self.report, self.stopwatch
        stopwatch.start()
        try:
            with self._studio.busy():
                async with aclosing(self._events()) as events:
                    async for event in events:
                        if isinstance(event, np.ndarray):
                            stopwatch.chunk(len(event))
                        offered_at = time.monotonic()
                        yield event
                        report.backpressure_s += time.monotonic() - offered_at
            report.outcome = "done"
        except Exception as error:
            report.outcome = code_of(error)
            raise
        finally:
            stopwatch.stop()
            report.chars, report.text = self._feed.chars, self._feed.written(0, REPORTED_CHARS)
            _LOGGER.info("%s", str(report))
            for listener in self._studio.on_report:
                listener(report)

    async def _events(self) -> AsyncGenerator[Event]:
        cast, preparer = await self._studio.begin(self._wish)
        self.report.wanted_voice = cast.voices[0].name if cast.voices else None
        source = self._feed.pieces(preparer)
        pieces = Lookahead(source, self._feed, self._studio.phrases.pins, cast, self._order)
        async with aclosing(source), aclosing(pieces):
            async for first in pieces:
                async with aclosing(self._up_to_pause(first, pieces, cast)) as events:
                    async for event in events:
                        yield event
        rest = self._chain.flush()
        if not (self.stopwatch.samples or len(rest)):
            rest = np.zeros(round(EMPTY_REPLY_S * self.sample_rate), np.float32)
        for chunk in self._chunks(rest, waiting=True):
            yield chunk

    async def _up_to_pause(
        self, first: Piece | Pause, rest: Lookahead, cast: Cast
    ) -> AsyncGenerator[Event]:
        """The pause included."""
        pause = first if isinstance(first, Pause) else None
        if isinstance(first, Piece):
            script, pinned = Script(), await rest.pinned(first)
            script.fill(first, rest)
            try:
                async with aclosing(script), aclosing(self._spoken(script, cast, pinned)) as events:
                    async for event in events:
                        yield event
            except Exception as error:
                async for event in self._apologising(error, script, cast):
                    yield event
                raise
            pause = script.pause
        if pause:
            if pause.seconds and not self._voiced and cast.voices:
                for voiced in self._new_voice(cast.voices[0], "made", cast):
                    yield voiced
            for chunk in self._chunks(self._chain.pause(pause.seconds), waiting=not pause.seconds):
                yield chunk

    async def _spoken(
        self, script: Script, cast: Cast, pinned: Recording | None
    ) -> AsyncGenerator[Event]:
        await script.changed.until(lambda: script.complete, GATHER_S)
        if self._feed.ended and self._feed.chars <= GATHERED_CHARS:
            await script.changed.until(lambda: script.complete)
        sourcing = Sourcing(self._studio, script, cast, self._order, self.stopwatch.playback)
        self._sourcing, before = sourcing, self._sentences
        async with aclosing(sourcing.outputs(pinned)) as outputs:
            async for output in outputs:
                if isinstance(output, Boundary):
                    for event in self._at_boundary(output, script, before):
                        yield event
                    continue
                for voiced in self._new_voice(sourcing.voice, sourcing.source, cast):
                    yield voiced
                # A frame at a time, so that the first leaves before the rest is processed.
                for start in range(0, len(output), FRAME_SAMPLES):
                    for event in self._frame(output[start : start + FRAME_SAMPLES], script, before):
                        yield event
                    await asyncio.sleep(0)

    def _frame(self, samples: Samples, script: Script, before: int) -> Iterator[Event]:
        yield from self._chunks(self._chain.push(samples))
        yield from self._new_sentences(script, before)

    def _at_boundary(self, boundary: Boundary, script: Script, before: int) -> Iterator[Event]:
        place = boundary.chars
        yield from self._new_sentences(script, before)
        yield from self._end_of_part(script, place)
        sentences = before + script.sentences_before(place)
        waiting = place == script.chars and not self._feed.ended
        yield Progress(script.written_end(place), sentences, boundary.faithful, waiting)

    def _new_voice(self, voice: Voice | None, source: Source, cast: Cast) -> Iterator[Voiced]:
        report = self.report
        if (voiced := Voiced(voice, source)) != self._voiced:
            self._voiced, report.source = voiced, voiced.source
            if voice:
                report.voice, report.engine = voice.name, voice.engine
                report.fell_back |= voice != cast.voices[0]
            yield voiced

    def _new_sentences(self, script: Script, before: int) -> Iterator[Sentence]:
        """Those that have been settled since the last call; `before` were in earlier scripts."""
        for end, spoken in script.sentences(script.sentence_ends[self._sentences - before]):
            start, self._written_end = self._written_end, script.written_end(end)
            if self._feed.ended and script.complete and end == script.chars and not script.pause:
                self._written_end = self._feed.chars
            self._look_over(spoken)
            self._sentences += 1
            written = self._feed.written(start, self._written_end)
            yield Sentence(self._sentences - 1, written.strip(), spoken.strip())

    def _end_of_part(self, script: Script, place: int) -> Iterator[Samples]:
        goes_on = place < script.chars
        yield from self._chunks(self._chain.end_part(), waiting=not (goes_on or script.complete))
        if goes_on:
            yield from self._chunks(self._chain.gap())

    def _chunks(self, samples: Samples, *, waiting: bool = False) -> list[Samples]:
        """A reply that is `waiting` for text keeps nothing back to fill a chunk."""
        return self._chunker.push(samples) + (self._chunker.flush() if waiting else [])

    async def _apologising(
        self, error: Exception, script: Script, cast: Cast
    ) -> AsyncGenerator[Event]:
        """The error still follows, or Home Assistant would cache this as the message."""
        order = self._order
        # A busy server refuses quickly, and a relaying one has its own fallbacks to try.
        wanted = order.live and order.manner.apologises and not order.manner.relays
        if not wanted or isinstance(error, BusyError) or script.failure:
            return
        if apology := await self._studio.apology(cast, order):
            for voiced in self._new_voice(None, "apology", cast):
                yield voiced
            chain = self._chain
            samples = np.concatenate([chain.end_part(), chain.push(apology.samples), chain.flush()])
            for chunk in self._chunks(samples, waiting=True):
                yield chunk
            # Players drop what they hold when a stream fails.
            playing_s = self.stopwatch.playback.dry_at - time.monotonic()
            await asyncio.sleep(min(playing_s, APOLOGY_WAIT_S))

    def _look_over(self, sentence: str) -> None:
        _LOGGER.debug("Speaking %r", sentence)  # it is private, so only at this level
        voice = self._voiced.voice if self._voiced else None
        if voice and (name := foreign_script(sentence, base_language(voice.languages[0]))):
            self._studio.casting.warn_once(
                f"{voice.name} cannot speak {name} script; choose a voice that does"
            )
