"""Finds one listener the audio for a script: a stored take, one being made, or a new one."""

from collections.abc import AsyncGenerator
from typing import TYPE_CHECKING

from wyoming_vibevoice.audio.playback import Playback
from wyoming_vibevoice.audio.recording import Recording
from wyoming_vibevoice.engines import Output
from wyoming_vibevoice.engines.request import SpeechRequest
from wyoming_vibevoice.files.voices import Voice
from wyoming_vibevoice.speech.phrases.lookup import replay
from wyoming_vibevoice.speech.report import Source
from wyoming_vibevoice.speech.segments import Segment
from wyoming_vibevoice.speech.shared import SharedSynthesis
from wyoming_vibevoice.speech.voices import VoiceCandidates
from wyoming_vibevoice.tasks import first_of

if TYPE_CHECKING:
    from wyoming_vibevoice.speech.service import SpeechService


class Sourcing:
    def __init__(
        self,
        service: "SpeechService",
        segment: Segment,
        candidates: VoiceCandidates,
        request: SpeechRequest,
        playback: Playback,
    ) -> None:
        self.source: Source = "made"
        self._service, self._segment, self._candidates = service, segment, candidates
        self._request, self._playback = request, playback
        self._shared: SharedSynthesis | None = None

    @property
    def voice(self) -> Voice | None:
        if self._shared:
            return self._shared.synthesis.voice
        return next(iter(self._candidates.voices), None)

    def change(self, request: SpeechRequest) -> None:
        self._request = request
        if self._shared:
            self._shared.change(request)

    async def outputs(self, pinned: Recording | None) -> AsyncGenerator[Output]:
        """The engine starts at once, but gives way if the text turns out to be a known phrase."""
        service, segment, candidates = self._service, self._segment, self._candidates
        try:
            if pinned:
                await segment.changed.until(lambda: segment.complete)
            elif not segment.complete:
                await first_of(
                    segment.changed.until(lambda: segment.complete), self._start().begin()
                )
            phrase = None if self._shared and self._shared.begun else segment.phrase
            if stored := pinned or (
                phrase and await service.phrases.find(phrase, candidates, self._request)
            ):
                await self._switch_to(None, "stored")
                for output in replay(stored, segment.chars):
                    yield output
                return
            if phrase:
                twin = service.syntheses.find(phrase, candidates, self._request)
                if twin and twin is not self._shared:
                    await self._switch_to(twin, "shared")
            async for output in (self._shared or self._start()).listen(self._playback):
                yield output
        finally:
            await self._switch_to(None, self.source)

    def _start(self) -> SharedSynthesis:
        self._shared = self._service.shared(self._segment, self._candidates, self._request)
        self._shared.join(self._playback)
        return self._shared

    async def _switch_to(self, shared: SharedSynthesis | None, source: Source) -> None:
        old, self._shared, self.source = self._shared, shared, source
        if shared:
            shared.join(self._playback)
        if old:
            await old.leave(self._playback)
