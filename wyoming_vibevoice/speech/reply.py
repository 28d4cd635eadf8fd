"""One reply from text to sound: each segment from wherever is quickest, through one audio chain."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from wyoming_vibevoice.audio import Samples
from wyoming_vibevoice.audio.chain import Chain
from wyoming_vibevoice.audio.chunks import Chunker
from wyoming_vibevoice.audio.tempo import Tempo
from wyoming_vibevoice.engines import Boundary
from wyoming_vibevoice.engines.request import SpeechRequest
from wyoming_vibevoice.errors import (
    BusyError,
    DownloadError,
    SettingsError,
    SpeechError,
    UnavailableError,
    VoiceError,
    code_of,
)
from wyoming_vibevoice.model.network.solvers import Sampling
from wyoming_vibevoice.speech.channel import Message, Subscription
from wyoming_vibevoice.speech.events import Event, Progress, Sentence, Voiced
from wyoming_vibevoice.speech.feed import TextFeed
from wyoming_vibevoice.speech.languages import check_silent_reply
from wyoming_vibevoice.speech.phrases.lookahead import Lookahead
from wyoming_vibevoice.speech.phrases.pins import VoicePins
from wyoming_vibevoice.speech.report import Report, Stopwatch
from wyoming_vibevoice.speech.segments import Segment
from wyoming_vibevoice.speech.shared import AudioSource
from wyoming_vibevoice.speech.voices import VoiceCandidates
from wyoming_vibevoice.speech.words.timer import WordTimer
from wyoming_vibevoice.tasks import cancel, spawn
from wyoming_vibevoice.text import PLAIN, Pause, Piece, Style, prosody
from wyoming_vibevoice.text.language import Language
from wyoming_vibevoice.text.preparer import Preparer

if TYPE_CHECKING:
    from wyoming_vibevoice.speech.service import SpeechService

_LOGGER = logging.getLogger(__name__)

# For text with nothing to say. Home Assistant cannot convert or play a file without samples.
EMPTY_REPLY_S = 0.1
REPORTED_CHARS = 300


class Opened(NamedTuple):
    segment: Segment
    source: AudioSource
    messages: Subscription


class Reply:
    def __init__(self, service: "SpeechService", feed: TextFeed, request: SpeechRequest) -> None:
        self.sample_rate = request.sound.sample_rate
        self.report = Report(request.door, request.priority)
        self.stopwatch = Stopwatch(self.report, feed, self.sample_rate)
        self._service, self._feed, self._request = service, feed, request
        self._chain, self._chunker = Chain(request.sound), Chunker(request.sound)
        self._words = request.words and WordTimer(request, feed, self._chain, self.stopwatch)
        self._style = PLAIN  # of the present segment, like the next five
        self._language: Language | None = None
        self._candidates = VoiceCandidates(None, None, [])
        self._pins: list[VoicePins] = []
        self._segment: Segment | None = None
        self._source: AudioSource | None = None
        self._opening: asyncio.Task[Opened | None] | None = None  # the one behind a sound
        self._voiced: Voiced | None = None
        self._next_voiced: Voiced | None = None  # told with its first audio
        self._left_out: SpeechError | None = None  # why a borrowed voice did not speak
        self._begun_with: VoiceCandidates | None = None  # unless a pin keeps all the words
        self._earlier = 0  # sentences, in the segments before
        self._told = self._written_end = 0  # sentences of this segment; the client's text

    def change(self, sampling: Sampling | None = None, speed: float | None = None) -> None:
        """In mid-reply. What has been made already stays as it is."""
        request = self._request
        sound = replace(request.sound, speed=speed) if speed else request.sound
        self._request = replace(request, sampling=sampling or request.sampling, sound=sound)
        if speed:
            self._chain.set_speed(prosody.speed(speed, self._style.rate))
        if self._source:
            self._source.change(self._styled_request)

    async def events(self) -> AsyncGenerator[Event]:
        """Gives at least some samples, or raises. Closing the stream cancels the work."""
        report, stopwatch = self.report, self.stopwatch
        stopwatch.start()
        try:
            with self._service.busy():
                async with aclosing(self._events()) as events:
                    async for event in events:
                        offered_at = time.monotonic()
                        if isinstance(event, np.ndarray):
                            stopwatch.chunk(len(event), offered_at)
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
        service, feed = self._service, self._feed
        text, first = await self._begin_text()
        pieces = Lookahead(text, feed, service.phrases.pins, service.limits)
        if first:
            pieces.put_back(first)
        async with aclosing(text), aclosing(pieces):
            try:
                upcoming: Piece | Pause | Opened | None = await self._first(pieces)
                while upcoming:
                    if isinstance(upcoming, Piece):
                        upcoming = await self._open(upcoming, pieces)
                    elif isinstance(upcoming, Opened):
                        segment, source, messages = upcoming
                        if self._words:
                            self._words.begin(segment, self._earlier, self._language)
                        while (message := await self._next(messages, segment)) is not None:
                            events = self._events_for(message, segment, source)
                            if self._words:
                                events = self._words.among(events, message, messages)
                            for event in events:
                                yield event
                        upcoming = await self._finish(segment)
                    elif upcoming.sound is None:
                        for event in self._pause(upcoming):
                            yield event
                        upcoming = await anext(pieces, None)
                    else:  # the words behind a sound are made while it plays
                        pauses = asyncio.Queue[Pause | None]()
                        pauses.put_nowait(upcoming)
                        self._opening = spawn(self._open_next(pieces, pauses))
                        while pause := await pauses.get():
                            for event in self._pause(pause):
                                yield event
                                await asyncio.sleep(0)
                        upcoming = await self._opening
            except Exception as error:
                if (failed := await self._close()) and (said := await self._apology(error, failed)):
                    for event in said:
                        yield event
                    # Players drop what they hold when a stream fails.
                    playing_s = self.stopwatch.playback.dry_at - time.monotonic()
                    await asyncio.sleep(min(playing_s, service.limits.apology_wait_s))
                raise
            finally:
                await self._close()
        rest = self._chain.flush()
        if not (self.stopwatch.samples or len(rest)):
            # Home Assistant would keep the silence as the message.
            if self._left_out:
                raise self._left_out
            await check_silent_reply(feed, self._candidates)
            rest = np.zeros(round(EMPTY_REPLY_S * self.sample_rate), np.float32)
        for chunk in self._chunks(rest, waiting=True):
            yield chunk
        if (begun := self._begun_with) and (
            lost := await service.languages.mostly_left_out(feed, self._request, begun)
        ):
            raise lost

    async def _begin_text(self) -> tuple[AsyncGenerator[Piece | Pause], Piece | Pause | None]:
        """With its first piece, if that has been taken.

        Nothing can be spoken before that piece is ready, so the language is settled only then.
        """
        service, feed = self._service, self._feed
        preparer = await self._begin()
        text = feed.pieces(preparer, service.limits)
        first, asked = await anext(text, None), self._request
        languages, candidates = service.languages, self._candidates
        # A pinned phrase stays with its voice, whatever its script or language.
        pinned = preparer.reads_files and await languages.is_pinned(feed, candidates, self._pins)
        found = asked if pinned else await languages.request_for(feed, asked, candidates)
        if found is asked and not pinned:
            return text, first
        pinned = pinned or await languages.is_pinned(feed, candidates, self._pins)
        await text.aclose()
        feed.rewind()
        if not pinned:
            self._request = replace(self._request, voice=found.voice, language=found.language)
        preparer = await self._begin()
        if pinned:
            preparer.keep_voice()
            self._begun_with = None
        return feed.pieces(preparer, service.limits), None

    async def _begin(self) -> Preparer:
        self._candidates, preparer, self._pins = await self._service.begin(self._request)
        self._language, self._begun_with = preparer.language, self._candidates
        self.report.wanted_voice = next((voice.name for voice in self._candidates.voices), None)
        return preparer

    async def _next(self, messages: Subscription, segment: Segment) -> Message | None:
        """A reply does not fail for want of a voice that nobody asked for."""
        try:
            return await messages.next()
        except (DownloadError, UnavailableError, VoiceError) as error:
            if segment.failure or not segment.style.borrowed:
                raise
            self._service.resolver.warn_once(f"Words in another script are left out: {error}")
            self._left_out = error
            self.report.missed |= {voice.name for voice in self._candidates.voices[:1]}
        await segment.changed.until(lambda: segment.complete)
        return None

    async def _first(self, pieces: Lookahead) -> Piece | Pause | None:
        """The leading sound waits until there is text, and gives way to a text's own."""
        first, name = await anext(pieces, None), self._request.leading_sound
        if not name or (isinstance(first, Pause) and first.sound is not None):
            return first
        lookups = self._service.lookups(self._request, self._candidates)
        if (sound := await asyncio.to_thread(lookups.sound, name)) is None:
            return first
        if first:
            pieces.put_back(first)
        return Pause(0, sound)

    async def _open(self, first: Piece, pieces: Lookahead) -> Opened:
        """Has the segment that begins with that piece found or made."""
        await self._set_style(first.style)
        segment, pinned = Segment(first.style), await pieces.pinned(first, self._pins)
        source = AudioSource(
            self._service, segment, self._candidates, self._styled_request, self.stopwatch.playback
        )
        self._segment, self._source = segment, source
        await segment.fill(first, pieces, at_once=self._feed.short_and_whole)
        return Opened(segment, source, await source.open(pinned, has_pins=bool(self._pins)))

    async def _open_next(
        self, pieces: Lookahead, pauses: asyncio.Queue[Pause | None]
    ) -> Opened | None:
        """The `pauses` get those that come before it, and then None."""
        try:
            while isinstance(piece := await anext(pieces, None), Pause):
                pauses.put_nowait(piece)
        finally:
            pauses.put_nowait(None)
        return await self._open(piece, pieces) if piece else None

    async def _finish(self, segment: Segment) -> Piece | Pause | None:
        """Gives what follows it."""
        await self._close()
        if segment.failure:
            raise segment.failure
        if isinstance(segment.ended_by, Piece):
            self._chain.go_on_after(segment.text(0, segment.chars))
        self._earlier, self._told = self._earlier + self._told, 0
        return segment.ended_by

    async def _close(self) -> Segment | None:
        """Gives the segment that was open."""
        await cancel(self._opening)
        segment, source, self._segment, self._source = self._segment, self._source, None, None
        if segment and source:
            async with aclosing(segment):
                await source.aclose()
        return segment

    @property
    def _styled_request(self) -> SpeechRequest:
        request, style = self._request, self._style
        if style == PLAIN:
            return request
        voice, language = style.speaker if any(style.speaker) else (request.voice, request.language)
        sound = replace(request.sound, speed=prosody.speed(request.sound.speed, style.rate))
        return replace(request, voice=voice, language=language, sound=sound)

    async def _set_style(self, style: Style) -> None:
        before = self._style
        if style.rate != before.rate:
            try:  # on a thread, since FFmpeg is slow to import
                await asyncio.to_thread(Tempo, prosody.speed(self._request.sound.speed, style.rate))
            except SettingsError as error:
                self._service.resolver.warn_once(f"A <prosody> rate is ignored: {error}")
                style = replace(style, rate=1.0)
            self._chain.set_speed(prosody.speed(self._request.sound.speed, style.rate))
        self._style = style
        self._chain.set_volume(min(self._request.volume * style.volume, prosody.MAX_VOLUME))
        if style.speaker != before.speaker:
            self._candidates, preparer, self._pins = await self._service.begin(self._styled_request)
            self._language = preparer.language

    def _events_for(
        self, message: Message, segment: Segment, source: AudioSource
    ) -> Iterator[Event]:
        if isinstance(message, np.ndarray):
            if voiced := self._next_voiced:
                yield from self._new_voice(voiced)
            yield from self._chunker.push(self._chain.push(message))
            if self._told + 1 < len(segment.sentence_ends):
                yield from self._new_sentences(segment)
        elif isinstance(message, Boundary):
            yield from self._new_sentences(segment)
            yield from self._end_part(message, segment)
        else:
            self._next_voiced = Voiced(message.voice, source.kind)

    def _pause(self, pause: Pause) -> Iterator[Event]:
        silent = pause.sound is None
        if (pause.seconds or not silent) and not self._voiced and self._candidates.voices:
            # A client is told whom to expect, but the report names only a voice that has spoken.
            self._voiced = Voiced(self._candidates.voices[0], "made")
            yield self._voiced
        if pause.sound is not None:
            self.stopwatch.had_sounds = True
            volume = min(self._request.volume * pause.volume, prosody.MAX_VOLUME)
            for samples in self._chain.sound(pause.sound, volume):
                yield from self._chunks(samples)
        yield from self._chunks(self._chain.pause(pause.seconds), waiting=not pause.seconds)

    def _new_voice(self, voiced: Voiced) -> Iterator[Voiced]:
        report, self._next_voiced = self.report, None
        report.source = voiced.source
        if voice := voiced.voice:
            report.voice, report.engine = voice.name, voice.engine
            if not report.fell_back:  # else it is still the one that was missed
                report.wanted_voice = self._candidates.voices[0].name
            report.fell_back |= voice != self._candidates.voices[0]
            wanted = self._candidates.name, self._candidates.voices[0].name
            report.missed |= {n for n in wanted if n and n.casefold() != voice.name.casefold()}
        if voiced != self._voiced:
            self._voiced = voiced
            yield voiced

    def _new_sentences(self, segment: Segment) -> Iterator[Sentence]:
        """Those that have been settled since the last call."""
        for end, spoken in segment.sentences(segment.sentence_ends[self._told]):
            start, self._written_end = self._written_end, segment.written_end(end)
            if self._feed.ended and segment.ends_at(end) and not segment.ended_by:
                self._written_end = self._feed.chars
            _LOGGER.debug("Speaking %r", spoken)  # it is private, so only at this level
            self._told += 1
            written = self._feed.written(start, self._written_end)
            yield Sentence(self._earlier + self._told - 1, written.strip(), spoken.strip())

    def _end_part(self, boundary: Boundary, segment: Segment) -> Iterator[Event]:
        place, goes_on = boundary.chars, boundary.chars < segment.chars
        yield from self._chunks(self._chain.end_part(), waiting=not (goes_on or segment.complete))
        if goes_on:
            yield from self._chunks(self._chain.gap())
        self._note_remote(boundary)
        sentences = self._earlier + segment.sentences_before(place)
        waiting = place == segment.chars and not self._feed.ended
        yield Progress(segment.written_end(place), sentences, boundary.faithful, waiting)

    def _note_remote(self, boundary: Boundary) -> None:
        """A server of ours tells only here that a fallback spoke for it."""
        voice, known = self._voiced and self._voiced.voice, self.report.remote_voices
        made_there = voice and not voice.path and self.report.source != "stored"
        if voice and made_there and voice in self._candidates.wanted:
            known[voice.name] = known.get(voice.name, True) and boundary.faithful

    def _chunks(self, samples: Samples, *, waiting: bool = False) -> list[Samples]:
        """A reply that is `waiting` for text keeps nothing back to fill a chunk."""
        return self._chunker.push(samples) + (self._chunker.flush() if waiting else [])

    async def _apology(self, error: Exception, segment: Segment) -> list[Event]:
        """The error still follows, or Home Assistant would cache this as the message."""
        request, chain = self._request, self._chain
        # A busy server refuses quickly, and a relaying one has its own fallbacks to try.
        wanted = request.urgent and request.apologises and not request.relays
        if not wanted or isinstance(error, BusyError) or segment.failure:
            return []
        if not (apology := await self._service.apology(self._candidates, request)):
            return []
        samples = np.concatenate([chain.end_part(), chain.push(apology.samples), chain.flush()])
        return [*self._new_voice(Voiced(None, "apology")), *self._chunks(samples, waiting=True)]
