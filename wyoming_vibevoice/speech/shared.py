"""One synthesis for all who ask the same at the same time, such as five speakers."""

import asyncio
from collections.abc import Hashable
from typing import TYPE_CHECKING

from wyoming_vibevoice.audio.playback import Playback
from wyoming_vibevoice.engines.request import SpeechRequest
from wyoming_vibevoice.errors import UnavailableError
from wyoming_vibevoice.speech.channel import Subscription
from wyoming_vibevoice.speech.events import Voiced
from wyoming_vibevoice.speech.fallback import FallbackSynthesis
from wyoming_vibevoice.speech.phrases.lookup import replay
from wyoming_vibevoice.speech.report import Source
from wyoming_vibevoice.speech.segments import Segment
from wyoming_vibevoice.speech.voices import VoiceCandidates
from wyoming_vibevoice.tasks import cancel

if TYPE_CHECKING:
    from wyoming_vibevoice.audio.recording import Recording
    from wyoming_vibevoice.speech.service import SpeechService


class SharedSynthesis:
    """A task that goes at the pace of its quickest listener, and stops when the last has left."""

    def __init__(self, service: "SpeechService", synthesis: FallbackSynthesis) -> None:
        self.synthesis, self.channel = synthesis, synthesis.channel
        self.terms = _terms(synthesis.candidates, synthesis.request)
        self.task = asyncio.create_task(self._run(service))
        service.syntheses[self] = None
        self.task.add_done_callback(lambda _: self._forget(service))

    def suits(self, terms: Hashable, request: SpeechRequest) -> bool:
        """One that has ended is as good as stored, though it has yet to be written."""
        alive = not (self.channel.failure or self.task.cancelling())
        return terms == self.terms and alive and (request.settings.cache or not self.channel.ended)

    def change(self, request: SpeechRequest) -> None:
        """Only for a listener who has it alone, and keeps it so."""
        alone = len(self.channel.subscriptions) == 1 and not self.channel.ended
        differs = not self.terms or _terms(self.synthesis.candidates, request) != self.terms
        if alone and differs:
            self.terms = None
            self.synthesis.change(request)

    async def leave(self, subscription: Subscription) -> None:
        self.channel.subscriptions.remove(subscription)
        if not (self.channel.subscriptions or self.channel.ended):
            await cancel(self.task)

    async def _run(self, service: "SpeechService") -> None:
        try:
            await self.synthesis.run()
        except Exception as error:
            self._end(error)
        else:
            self._end(None)
            await service.keep(self.synthesis)

    def _end(self, failure: Exception | None) -> None:
        self.channel.end(failure)
        self.synthesis.segment.changed.announce()

    def _forget(self, service: "SpeechService") -> None:
        del service.syntheses[self]
        if not self.channel.ended:  # it was cancelled, perhaps before it began
            self._end(UnavailableError("the server is stopping"))


class AudioSource:
    """Finds one listener the audio for a segment: a stored take, one being made, or a new one."""

    def __init__(
        self,
        service: "SpeechService",
        segment: Segment,
        candidates: VoiceCandidates,
        request: SpeechRequest,
        playback: Playback,
    ) -> None:
        self.kind: Source = "made"
        self._service, self._segment, self._candidates = service, segment, candidates
        self._request, self._playback = request, playback
        self._joined: tuple[SharedSynthesis, Subscription] | None = None

    def change(self, request: SpeechRequest) -> None:
        self._request = request
        if self._joined:
            self._joined[0].change(request)

    async def open(self, pinned: "Recording | None", *, has_pins: bool) -> Subscription:
        """The engine starts at once, but gives way if the text turns out to be a known phrase."""
        segment, candidates = self._segment, self._candidates
        if pinned:
            await segment.changed.until(lambda: segment.complete)
        elif not segment.complete:
            early, subscription = self._start()
            await segment.changed.until(lambda: segment.complete or early.channel.begun)
            if early.synthesis.attempts:
                return subscription
            # No engine could speak, but a stored take will do if the text is about to end.
            await segment.changed.until(lambda: segment.complete, self._service.limits.sentence_s)
        stored = pinned
        if segment.phrase and not pinned:
            find = self._service.phrases.find
            stored = await find(
                segment.phrase, candidates, self._request, has_pins=has_pins, cues=segment.cues
            )
        if stored:
            await self.aclose()
            self.kind = "stored"
            voiced = Voiced(next(iter(candidates.voices), None), "stored")
            if candidates.remark and voiced.voice:
                remark = f"{candidates.remark}; speaking with {voiced.voice.name}"
                self._service.resolver.warn_once(remark)
            return Subscription.of([voiced, *replay(stored, segment.chars)], self._playback)
        own, twin = self._joined, self._twin()
        if not twin or (own and own[0] is twin):
            return (own or self._start())[1]
        self.kind, self._joined = "shared", (twin, twin.channel.subscribe(self._playback))
        if own:
            await own[0].leave(own[1])
        return self._joined[1]

    async def aclose(self) -> None:
        joined, self._joined = self._joined, None
        if joined:
            await joined[0].leave(joined[1])

    def _start(self) -> tuple[SharedSynthesis, Subscription]:
        synthesis = self._service.synthesis(self._segment, self._candidates, self._request)
        shared = SharedSynthesis(self._service, synthesis)
        self._joined = shared, shared.channel.subscribe(self._playback)
        return self._joined

    def _twin(self) -> SharedSynthesis | None:
        """The oldest that makes the same, which may be this listener's own."""
        phrase, terms = self._segment.phrase, _terms(self._candidates, self._request)
        for shared in self._service.syntheses if phrase and terms else ():
            other = shared.synthesis.segment
            alike = other.phrase == phrase and other.cues == self._segment.cues
            if alike and shared.suits(terms, self._request):
                return shared
        return None


def _terms(candidates: VoiceCandidates, request: SpeechRequest) -> Hashable | None:
    """Equal where two requests would be spoken alike. None if it is not to be shared."""
    if request.fresh:
        return None
    return (
        *(tuple(candidates.voices), request.seed, request.sampling),
        tuple(tuple(request.passed_to(voice).items()) for voice in candidates.voices),
        *(request.priority, request.live, request.relays),
        *(request.sound.speed, request.sound.loudness is None),
    )
