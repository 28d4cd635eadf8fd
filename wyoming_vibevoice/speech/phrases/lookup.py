"""Stored takes: the user's pinned ones first, then the cache, under keys that hold no text."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import astuple
from functools import partial

import numpy as np

from wyoming_vibevoice import __version__
from wyoming_vibevoice.audio.recording import Recording
from wyoming_vibevoice.engines import Boundary, Engine, Output
from wyoming_vibevoice.engines.request import SpeechRequest
from wyoming_vibevoice.files.voices import Voice, base_language
from wyoming_vibevoice.settings import Settings
from wyoming_vibevoice.speech.channel import Message
from wyoming_vibevoice.speech.fallback import FallbackSynthesis
from wyoming_vibevoice.speech.phrases.batching import BatchedCalls
from wyoming_vibevoice.speech.phrases.pins import Pins
from wyoming_vibevoice.speech.voices import VoiceCandidates, VoiceResolver
from wyoming_vibevoice.store.book import PhraseBook
from wyoming_vibevoice.store.cache import TakeCache
from wyoming_vibevoice.text import Cue
from wyoming_vibevoice.text.cues import with_cues
from wyoming_vibevoice.text.library import Library

_CHECKS = 1  # that a stored take has passed; raising it leaves behind those that had fewer


def recording_of(messages: list[Message]) -> Recording:
    parts, joins, samples = [np.zeros(0, np.float32)], list[tuple[int, int]](), 0
    starts: list[int] = []
    for message in messages:
        if isinstance(message, Boundary):
            starts += [start + (joins[-1][0] if joins else 0) for start in message.starts]
            joins.append((samples, message.chars))
        elif isinstance(message, np.ndarray):
            parts.append(message)
            samples += len(message)
    return Recording(np.concatenate(parts), tuple(joins[:-1]), tuple(starts))


def replay(recording: Recording, chars: int) -> Iterator[Output]:
    start = 0
    for end, spoken in (*recording.joins, (len(recording.samples), chars)):
        yield recording.samples[start:end]
        starts = tuple(at - start for at in recording.starts if start <= at < end)
        yield Boundary(min(spoken, chars), starts=starts)
        start = end


def take_key(
    phrase: str, voice: Voice, request: SpeechRequest, engine: Engine, *, reduced: bool
) -> str:
    """All that changes a take. The audio chain comes after the cache, so it is left out."""
    sampling = request.sampling.for_language(base_language(voice.languages[0]))
    facts = (
        *(__version__, _CHECKS, engine.name, engine.fingerprint() + " reduced" * reduced),
        *(voice.name, voice.version, voice.model, [file.checksum for file in voice.downloads]),
        (request.seed, astuple(sampling)) if engine.abilities.seeded else None,
        request.passed_to(voice),
        request.sound.loudness is None,
        phrase,
    )
    return hashlib.sha256(ascii(facts).encode()).hexdigest()


class Phrases:
    """The plain methods read files, so keep them off the event loop."""

    def __init__(self, settings: Settings, resolver: VoiceResolver, library: Library) -> None:
        self.cache = TakeCache(settings.data_dir, settings.cache_mb * 1_000_000)
        self.book = PhraseBook(settings.data_dir)
        self.pins = Pins(self.book, library, resolver.warn_once)
        self._resolver = resolver
        self._lookups = BatchedCalls[Recording | None]()

    async def find(
        self,
        phrase: str,
        candidates: VoiceCandidates,
        request: SpeechRequest,
        *,
        has_pins: bool = True,
        cues: Sequence[Cue] = (),
    ) -> Recording | None:
        has_pins &= request.may_be_pinned(candidates.wanted)
        if request.fresh or not (has_pins or request.settings.cache):
            return None
        return await self._lookups(partial(self._find, phrase, cues, candidates, request, has_pins))

    def keys(self, phrase: str, voice: Voice, request: SpeechRequest) -> list[str]:
        """Of the takes that may be played, best first. Reduced ones, only while the engine is."""
        engine = next((e for e in self._resolver.engines if e.name == voice.engine), None)
        if engine is None:
            return []  # a reload has just removed it
        kinds = (False, True) if engine.reduced else (False,)
        return [take_key(phrase, voice, request, engine, reduced=reduced) for reduced in kinds]

    def keep(self, phrase: str, synthesis: FallbackSynthesis) -> None:
        """Under the engine that made it, though a reload may have given its name to another."""
        last, request = synthesis.attempts[-1], synthesis.request
        phrase = with_cues(phrase, synthesis.segment.cues, last.voice.cues)
        key = take_key(phrase, last.voice, request, last.state.engine, reduced=synthesis.reduced)
        self.cache.put(key, recording_of(synthesis.channel.history or []), last.seed)

    def close(self) -> None:
        self.cache.close()
        self.book.close()

    def _find(
        self,
        phrase: str,
        cues: Sequence[Cue],
        candidates: VoiceCandidates,
        request: SpeechRequest,
        has_pins: bool,
    ) -> Recording | None:
        if has_pins and (pinned := self.pins.match(self.pins.of_candidates(candidates), phrase)):
            return pinned.recording
        if request.settings.cache:
            for voice in candidates.wanted:
                for key in self.keys(with_cues(phrase, cues, voice.cues), voice, request):
                    if found := self.cache.best(key):
                        return found
        return None
