"""One reply from text to sound: each script from wherever is quickest, through one audio chain."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from wyoming_vibevoice.audio import FRAME_SAMPLES, Samples
from wyoming_vibevoice.audio.chain import Chain
from wyoming_vibevoice.audio.chunks import Chunker
from wyoming_vibevoice.audio.recording import Recording
from wyoming_vibevoice.engines import Boundary
from wyoming_vibevoice.engines.request import SpeechRequest
from wyoming_vibevoice.errors import BusyError, code_of
from wyoming_vibevoice.files.voices import Voice, base_language
from wyoming_vibevoice.model.network.solvers import Sampling
from wyoming_vibevoice.speech.events import Event, Progress, Sentence, Voiced
from wyoming_vibevoice.speech.feed import TextFeed
from wyoming_vibevoice.speech.phrases.lookahead import Lookahead
from wyoming_vibevoice.speech.report import Report, Source, Stopwatch
from wyoming_vibevoice.speech.segments import Segment
from wyoming_vibevoice.speech.sourcing import Sourcing
from wyoming_vibevoice.speech.voices import VoiceCandidates
from wyoming_vibevoice.text import Pause, Piece
from wyoming_vibevoice.text.scripts import foreign_script

if TYPE_CHECKING:
    from wyoming_vibevoice.speech.service import SpeechService

_LOGGER = logging.getLogger(__name__)

# For text with nothing to say. Home Assistant cannot convert or play a file without samples.
EMPTY_REPLY_S = 0.1
# Home Assistant streams even a whole message, whose end follows its text at once.
GATHER_S = 0.003
GATHERED_CHARS = 300  # of a whole text; preparing more would delay the first audio
REPORTED_CHARS = 300


class Reply:
    def __init__(self, service: "SpeechService", feed: TextFeed, request: SpeechRequest) -> None:
        self.sample_rate = request.sound.sample_rate
        self.report = Report(request.door, request.priority)
        self.stopwatch = Stopwatch(self.report, feed, self.sample_rate)
        self._service, self._feed, self._request = service, feed, request
        self._chain, self._chunker = Chain(request.sound), Chunker(request.sound)
        self._sourcing: Sourcing | None = None
        self._voiced: Voiced | None = None
        self._sentences = self._written_end = 0  # that have been told

    def change(self, sampling: Sampling | None = None, speed: float | None = None) -> None:
        """In mid-reply. What has been made already stays as it is."""
        request = self._request
        if sampling:
            request = replace(request, sampling=sampling)
        if speed:
            self._chain.set_speed(speed)
            request = replace(request, sound=replace(request.sound, speed=speed))
        self._request = request
        if self._sourcing:
            self._sourcing.change(request)

    async def events(self) -> AsyncGenerator[Event]:
        """Gives at least some samples, or raises. Closing the stream cancels the work."""
        report, stopwatch = self.report, self.stopwatch
        stopwatch.start()
        try:
            with self._service.busy():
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
            for listener in self._service.on_report:
                listener(report)

    async def _events(self) -> AsyncGenerator[Event]:
        candidates, preparer = await self._service.begin(self._request)
        self.report.wanted_voice = candidates.voices[0].name if candidates.voices else None
        source = self._feed.pieces(preparer, self._service.limits.idle_s)
        pieces = Lookahead(
            source,
            self._feed,
            self._service.phrases.pins,
            candidates,
            self._request,
            self._service.limits,
        )
        async with aclosing(source), aclosing(pieces):
            async for first in pieces:
                async with aclosing(self._up_to_pause(first, pieces, candidates)) as events:
                    async for event in events:
                        yield event
        rest = self._chain.flush()
        if not (self.stopwatch.samples or len(rest)):
            rest = np.zeros(round(EMPTY_REPLY_S * self.sample_rate), np.float32)
        for chunk in self._chunks(rest, waiting=True):
            yield chunk

    async def _up_to_pause(
        self, first: Piece | Pause, rest: Lookahead, candidates: VoiceCandidates
    ) -> AsyncGenerator[Event]:
        """The pause included."""
        pause = first if isinstance(first, Pause) else None
        if isinstance(first, Piece):
            segment, pinned = Segment(), await rest.pinned(first)
            segment.fill(first, rest)
            try:
                async with (
                    aclosing(segment),
                    aclosing(self._spoken(segment, candidates, pinned)) as events,
                ):
                    async for event in events:
                        yield event
            except Exception as error:
                async for event in self._apologising(error, segment, candidates):
                    yield event
                raise
            pause = segment.pause
        if pause:
            if pause.seconds and not self._voiced and candidates.voices:
                for voiced in self._new_voice(candidates.voices[0], "made", candidates):
                    yield voiced
            for chunk in self._chunks(self._chain.pause(pause.seconds), waiting=not pause.seconds):
                yield chunk

    async def _spoken(
        self, segment: Segment, candidates: VoiceCandidates, pinned: Recording | None
    ) -> AsyncGenerator[Event]:
        await segment.changed.until(lambda: segment.complete, GATHER_S)
        if self._feed.ended and self._feed.chars <= GATHERED_CHARS:
            await segment.changed.until(lambda: segment.complete)
        sourcing = Sourcing(
            self._service, segment, candidates, self._request, self.stopwatch.playback
        )
        self._sourcing, before = sourcing, self._sentences
        async with aclosing(sourcing.outputs(pinned)) as outputs:
            async for output in outputs:
                if isinstance(output, Boundary):
                    for event in self._at_boundary(output, segment, before):
                        yield event
                    continue
                for voiced in self._new_voice(sourcing.voice, sourcing.source, candidates):
                    yield voiced
                # A frame at a time, so that the first leaves before the rest is processed.
                for start in range(0, len(output), FRAME_SAMPLES):
                    for event in self._frame(
                        output[start : start + FRAME_SAMPLES], segment, before
                    ):
                        yield event
                    await asyncio.sleep(0)

    def _frame(self, samples: Samples, segment: Segment, before: int) -> Iterator[Event]:
        yield from self._chunks(self._chain.push(samples))
        yield from self._new_sentences(segment, before)

    def _at_boundary(self, boundary: Boundary, segment: Segment, before: int) -> Iterator[Event]:
        place = boundary.chars
        yield from self._new_sentences(segment, before)
        yield from self._end_of_part(segment, place)
        sentences = before + segment.sentences_before(place)
        waiting = place == segment.chars and not self._feed.ended
        yield Progress(segment.written_end(place), sentences, boundary.faithful, waiting)

    def _new_voice(
        self, voice: Voice | None, source: Source, candidates: VoiceCandidates
    ) -> Iterator[Voiced]:
        report = self.report
        if (voiced := Voiced(voice, source)) != self._voiced:
            self._voiced, report.source = voiced, voiced.source
            if voice:
                report.voice, report.engine = voice.name, voice.engine
                report.fell_back |= voice != candidates.voices[0]
            yield voiced

    def _new_sentences(self, segment: Segment, before: int) -> Iterator[Sentence]:
        """Those that have been settled since the last call; `before` were in earlier scripts."""
        for end, spoken in segment.sentences(segment.sentence_ends[self._sentences - before]):
            start, self._written_end = self._written_end, segment.written_end(end)
            if self._feed.ended and segment.complete and end == segment.chars and not segment.pause:
                self._written_end = self._feed.chars
            self._look_over(spoken)
            self._sentences += 1
            written = self._feed.written(start, self._written_end)
            yield Sentence(self._sentences - 1, written.strip(), spoken.strip())

    def _end_of_part(self, segment: Segment, place: int) -> Iterator[Samples]:
        goes_on = place < segment.chars
        yield from self._chunks(self._chain.end_part(), waiting=not (goes_on or segment.complete))
        if goes_on:
            yield from self._chunks(self._chain.gap())

    def _chunks(self, samples: Samples, *, waiting: bool = False) -> list[Samples]:
        """A reply that is `waiting` for text keeps nothing back to fill a chunk."""
        return self._chunker.push(samples) + (self._chunker.flush() if waiting else [])

    async def _apologising(
        self, error: Exception, segment: Segment, candidates: VoiceCandidates
    ) -> AsyncGenerator[Event]:
        """The error still follows, or Home Assistant would cache this as the message."""
        request = self._request
        # A busy server refuses quickly, and a relaying one has its own fallbacks to try.
        wanted = request.urgent and request.apologises and not request.relays
        if not wanted or isinstance(error, BusyError) or segment.failure:
            return
        if apology := await self._service.apology(candidates, request):
            for voiced in self._new_voice(None, "apology", candidates):
                yield voiced
            chain = self._chain
            samples = np.concatenate([chain.end_part(), chain.push(apology.samples), chain.flush()])
            for chunk in self._chunks(samples, waiting=True):
                yield chunk
            # Players drop what they hold when a stream fails.
            playing_s = self.stopwatch.playback.dry_at - time.monotonic()
            await asyncio.sleep(min(playing_s, self._service.limits.apology_wait_s))

    def _look_over(self, sentence: str) -> None:
        _LOGGER.debug("Speaking %r", sentence)  # it is private, so only at this level
        voice = self._voiced.voice if self._voiced else None
        if voice and (name := foreign_script(sentence, base_language(voice.languages[0]))):
            self._service.resolver.warn_once(
                f"{voice.name} cannot speak {name} script; choose a voice that does"
            )
