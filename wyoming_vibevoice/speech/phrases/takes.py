"""Makes takes of a phrase with nobody waiting, and has a speech-to-text server check them."""

import asyncio
import threading
from typing import TYPE_CHECKING, Self

import numpy as np

from wyoming_vibevoice.audio import SAMPLE_RATE
from wyoming_vibevoice.audio.recording import Recording
from wyoming_vibevoice.engines.remote.transcriber import transcribe
from wyoming_vibevoice.engines.request import SpeechRequest
from wyoming_vibevoice.errors import RequestError, VoiceError
from wyoming_vibevoice.files.voices import Voice
from wyoming_vibevoice.priority import Priority
from wyoming_vibevoice.speech.phrases.breaks import (
    BREAK,
    join,
    prepared,
    without_breaks,
    wording_of,
)
from wyoming_vibevoice.speech.phrases.lookup import recording_of, take_key
from wyoming_vibevoice.speech.phrases.pins import Match
from wyoming_vibevoice.speech.screening import BadTakeError
from wyoming_vibevoice.speech.segments import Segment
from wyoming_vibevoice.speech.validation import transcript_errors
from wyoming_vibevoice.speech.voices import VoiceCandidates
from wyoming_vibevoice.store.cache import TakeInfo
from wyoming_vibevoice.text import Piece

if TYPE_CHECKING:
    from wyoming_vibevoice.speech.service import SpeechService

MAX_CHECKED_TAKES = 4  # the transcript may be what is wrong, so the search has an end
_GATHERING = threading.Lock()  # a page asks twice at once


class Takes:
    """Those of one phrase by one voice, with the settings as they are."""

    def __init__(
        self, service: "SpeechService", text: str, wording: str, voice: Voice, keys: list[str]
    ) -> None:
        self.phrase, self.stretches = without_breaks(wording), wording.split(BREAK)
        self.voice = voice
        self.changes_speaker = False
        self._candidates = VoiceCandidates(voice.languages[0], None, [voice])
        self._service, self._text, self._wording, self._keys = service, text, wording, keys
        self._settings, self._cache = service.settings, service.phrases.cache

    @classmethod
    async def of(cls, service: "SpeechService", text: str, voice: Voice) -> Self:
        pieces = await asyncio.to_thread(prepared, text, await service.preparer(voice.languages[0]))
        if not (wording := wording_of(pieces)):
            raise RequestError("the phrase has nothing to say")
        takes = await cls.of_spoken(service, wording, voice, text)
        takes.changes_speaker = any(isinstance(p, Piece) and any(p.style.speaker) for p in pieces)
        return takes

    @classmethod
    async def of_spoken(
        cls, service: "SpeechService", wording: str, voice: Voice, text: str = ""
    ) -> Self:
        keys = await asyncio.to_thread(
            service.phrases.keys, wording, voice, SpeechRequest.of(service.settings)
        )
        if not keys:
            raise VoiceError(f"the engine of {voice.name} is no longer in use")
        return cls(service, text or wording, wording, voice, keys)

    @property
    def play_unpinned(self) -> bool:
        """Whether a reply looks for these. It looks each stretch between breaks up by itself."""
        return self._settings.cache and len(self.stretches) == 1

    async def listed(self) -> list[TakeInfo]:
        """The one that is played comes first, unless another is pinned."""
        return await asyncio.to_thread(
            lambda: [take for key in self._keys for take in self._cache.takes(key)]
        )

    async def recording(self, take: int) -> Recording:
        for key in self._keys:
            if found := await asyncio.to_thread(self._cache.recording, key, take):
                return found
        raise RequestError(f"there is no take {take} of that phrase by {self.voice.name}")

    async def replaced_next(self) -> int | None:
        """The take that another would push out."""
        if not self._keys:
            return None
        return await asyncio.to_thread(self._cache.replaced_next, self._keys[-1])

    async def copy_of(self, recording: Recording) -> int | None:
        """The take that is the same audio, if one is."""
        return await asyncio.to_thread(self._copy_of, recording)

    def _copy_of(self, recording: Recording) -> int | None:
        seconds = len(recording.samples) / SAMPLE_RATE
        for key in self._keys:
            for take in self._cache.takes(key):
                found = take.seconds == seconds and self._cache.recording(key, take.id)
                if found and np.array_equal(found.samples, recording.samples):
                    return take.id
        return None

    async def gather(self) -> None:
        """A reply with breaks is stored by the stretch. Make a take of that, if there is room."""
        if len(self.stretches) == 1 or await self.pinned():
            return
        request, parts = SpeechRequest.of(self._settings), []
        for stretch in self.stretches:
            if not (part := await self._service.phrases.find(stretch, self._candidates, request)):
                return
            parts.append(part)

        def keep() -> None:
            whole, key = join(parts, self._wording), self._keys[-1]
            with _GATHERING:
                if self._copy_of(whole) is None and self._cache.replaced_next(key) is None:
                    self._cache.put(key, whole, None)

        if self._service.settings.cache:
            await asyncio.to_thread(keep)

    async def match(self) -> Match | None:
        """The pin that a reply of this text plays, which may be another spelling's."""
        pins, voice = self._service.phrases.pins, self.voice
        among = await asyncio.to_thread(pins.of_voice, voice.name, voice.languages[0])
        return await asyncio.to_thread(pins.match, [among], self._wording, self._text)

    async def pinned(self) -> Recording | None:
        return found.recording if (found := await self.match()) else None

    async def pin(self, take: int, revision: str | None = None) -> None:
        self._check_speaker()
        recording = await self.recording(take)
        seed = next((info.seed for info in await self.listed() if info.id == take), None)
        book, name = self._service.phrases.book, self.voice.name
        await asyncio.to_thread(
            book.pin, self._text, name, recording, seed, self._wording, revision
        )

    async def make(self) -> int | None:
        """None if the cache did not take it. There is no fallback."""
        self._check_speaker()
        service, voice, wording = self._service, self.voice, self._wording
        request = SpeechRequest.of(
            self._settings, priority=Priority.BACKGROUND, live=False, fresh=True
        )
        parts, reduced = [], False
        for stretch in self.stretches:
            synthesis = service.synthesis(Segment.of(stretch), self._candidates, request)
            await synthesis.run()
            if not (synthesis.worth_keeping and synthesis.attempts):
                raise BadTakeError(f"{voice.name} made no usable recording of the phrase")
            parts.append(recording_of(synthesis.channel.history or []))
            attempt, reduced = synthesis.attempts[-1], reduced or synthesis.reduced
        # The engine may have started only now, or changed its precision.
        self._keys = await asyncio.to_thread(service.phrases.keys, wording, voice, request)
        engine = attempt.state.engine
        key = await asyncio.to_thread(take_key, wording, voice, request, engine, reduced=reduced)
        seed = attempt.seed if len(parts) == 1 else None
        if self._settings.cache and not service.settings.cache:  # turned off in the meantime
            return None
        return await asyncio.to_thread(self._cache.put, key, join(parts, wording), seed)

    def _check_speaker(self) -> None:
        if self.changes_speaker:
            raise RequestError(
                "a take has one voice, so a phrase with <voice> or <lang> has none; "
                "add each part as a phrase of its own voice"
            )

    async def check(self) -> None:
        """Transcribe those that have not been, if there is a server for that."""
        language = self.voice.languages[0]
        for take in await self.listed():
            if self._settings.stt and take.errors is None:
                samples = (await self.recording(take.id)).samples
                heard = await transcribe(self._settings.stt, samples, language)
                errors = transcript_errors(
                    self.phrase, await self._service.spoken_form(heard, language)
                )
                await asyncio.to_thread(self._cache.judge, take.id, heard, errors)

    async def perfect(self) -> None:
        """Until there is a take, and one that says the right words if that can be told."""
        for _ in range(MAX_CHECKED_TAKES + 1):
            await self.check()
            takes = await self.listed()
            if len(takes) >= MAX_CHECKED_TAKES or (takes and not takes[0].errors):
                return
            if await self.make() is None:
                return
