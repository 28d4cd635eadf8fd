"""Makes takes of a phrase with nobody waiting, and has a speech-to-text server check them."""

import asyncio
from contextlib import aclosing
from typing import Self

from wyoming_vibevoice.audio.recording import Recording
from wyoming_vibevoice.engines import Take
from wyoming_vibevoice.engines.remote.transcriber import transcribe
from wyoming_vibevoice.errors import RequestError, VoiceError
from wyoming_vibevoice.files.voices import Voice
from wyoming_vibevoice.priority import Priority
from wyoming_vibevoice.speech.casting import Cast
from wyoming_vibevoice.speech.order import Manner, Order
from wyoming_vibevoice.speech.phrases import recording_of, take_key
from wyoming_vibevoice.speech.rendering import Rendering
from wyoming_vibevoice.speech.screening import BadTakeError, transcript_errors
from wyoming_vibevoice.speech.script import Script
from wyoming_vibevoice.speech.studio import Studio
from wyoming_vibevoice.store.cache import TakeInfo

MAX_CHECKED_TAKES = 4  # the listener may be the one who is wrong, so the search has an end
_UNHURRIED = Manner(Priority.BACKGROUND, live=False, fresh=True)


class Takes:
    """Those of one phrase by one voice, with the settings as they are."""

    def __init__(
        self, studio: Studio, text: str, phrase: str, voice: Voice, keys: list[str]
    ) -> None:
        self.phrase, self.voice = phrase, voice
        self._studio, self._text, self._keys = studio, text, keys
        self._settings, self._cache = studio.settings, studio.phrases.cache

    @classmethod
    async def of(cls, studio: Studio, text: str, voice: Voice) -> Self:
        if not (phrase := await studio.spoken_form(text, voice.languages[0])):
            raise RequestError("the phrase has nothing to say")
        return await cls.of_spoken(studio, phrase, voice, text)

    @classmethod
    async def of_spoken(cls, studio: Studio, phrase: str, voice: Voice, text: str = "") -> Self:
        keys = await asyncio.to_thread(studio.phrases.keys, phrase, voice, Order(studio.settings))
        if not keys:
            raise VoiceError(f"the engine of {voice.name} is no longer in use")
        return cls(studio, text or phrase, phrase, voice, keys)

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

    async def pinned(self) -> Recording | None:
        voice = self.voice
        return await asyncio.to_thread(
            self._studio.phrases.pinned, self.phrase, voice.name, voice.languages[0]
        )

    async def pin(self, take: int) -> None:
        recording = await self.recording(take)
        seed = next((info.seed for info in await self.listed() if info.id == take), None)
        book = self._studio.phrases.book
        await asyncio.to_thread(book.pin, self._text, self.voice.name, recording, seed)

    async def make(self) -> int | None:
        """None if the cache did not take it. No other voice stands in."""
        studio, language = self._studio, self.voice.languages[0]
        script = Script.of(self.phrase)
        cast, order = Cast(language, None, [self.voice]), Order(self._settings, Take(), _UNHURRIED)
        rendering = Rendering(studio.roster, studio.casting, cast, script, order)
        async with aclosing(rendering.outputs()) as outputs:
            recording = recording_of([output async for output in outputs])
        if not (rendering.faithful and rendering.engine):
            raise BadTakeError(f"{self.voice.name} made no plausible take of the phrase")
        # The engine may have started only now, or changed its precision.
        self._keys = await asyncio.to_thread(studio.phrases.keys, self.phrase, self.voice, order)
        key = await asyncio.to_thread(
            take_key, self.phrase, self.voice, order, rendering.engine, reduced=rendering.reduced
        )
        return await asyncio.to_thread(self._cache.put, key, recording, rendering.seed)

    async def check(self) -> None:
        """Transcribe those that have not been, if there is a server for that."""
        language = self.voice.languages[0]
        for take in await self.listed():
            if self._settings.stt and take.errors is None:
                samples = (await self.recording(take.id)).samples
                heard = await transcribe(self._settings.stt, samples, language)
                errors = transcript_errors(
                    self.phrase, await self._studio.spoken_form(heard, language)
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
