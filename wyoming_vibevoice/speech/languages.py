"""Gives a request the language of its text, where it names none or its voice lacks the script."""

import asyncio
import re
from dataclasses import replace
from typing import TYPE_CHECKING

from wyoming_vibevoice.engines import check_script
from wyoming_vibevoice.engines.request import SpeechRequest
from wyoming_vibevoice.errors import VoiceError
from wyoming_vibevoice.files.voices import base_language
from wyoming_vibevoice.speech.feed import TextFeed
from wyoming_vibevoice.speech.phrases.breaks import prepared, wording_of
from wyoming_vibevoice.speech.phrases.pins import VoicePins
from wyoming_vibevoice.speech.voices import VoiceCandidates
from wyoming_vibevoice.store.book import MAX_CHARACTERS
from wyoming_vibevoice.tasks import cancel, spawn
from wyoming_vibevoice.text import PLAIN, Piece
from wyoming_vibevoice.text.detection import needs_detection
from wyoming_vibevoice.text.preparer import Preparer
from wyoming_vibevoice.text.scripts import foreign_script, has_foreign_letters, scripts_of
from wyoming_vibevoice.text.ssml import Lookups

if TYPE_CHECKING:
    from wyoming_vibevoice.speech.service import SpeechService

OPENING_CHARS = 300  # of a text, by which its language is told
ENOUGH_CHARS = 20  # for the script of a text that goes on to count for all of it
# Home Assistant streams even a whole message, and caches it. Its end follows as soon as that
# machine gets to it. A text that is really being written ends the wait with its next word.
END_WAIT_S = 0.5

_MARKUP = re.compile(r"[<\[`]")  # which may hide words that are not spoken


class TextLanguages:
    def __init__(self, service: "SpeechService") -> None:
        self._service = service
        self._loading: asyncio.Task[None] | None = None

    async def close(self) -> None:
        await cancel(self._loading)

    async def request_for(
        self, feed: TextFeed, request: SpeechRequest, candidates: VoiceCandidates
    ) -> SpeechRequest:
        """By what has been written so far. Raises if no voice can speak that."""
        if not candidates.voices:
            return request
        lookups = self._service.lookups(request, candidates)
        usual = base_language(candidates.language or "")
        known = lookups.scripts(PLAIN) if request.language else scripts_of([usual])
        unnamed = not (request.voice or request.language)
        text = feed.written(0, feed.chars).lstrip()
        foreign = has_foreign_letters(text[: 10 * OPENING_CHARS], known)
        if not (foreign or unnamed):
            return request
        if foreign or _MARKUP.search(text, 0, OPENING_CHARS):
            text = await asyncio.to_thread(_opening, text)
        text, tag = text[:OPENING_CHARS], None
        if script := foreign_script(text, known):
            if feed.ended or len(text) >= ENOUGH_CHARS:
                tag = await asyncio.to_thread(lookups.language_in, script, text)
                if not tag and script not in lookups.scripts(PLAIN):
                    raise VoiceError(lookups.no_voice_for(script, PLAIN))
        elif unnamed and needs_detection(text, usual) and await self._may_detect(feed, request):
            tag = await asyncio.to_thread(lookups.language_of, text, usual)
        if not tag:
            return request
        style, _ = await asyncio.to_thread(lookups.speaker_in, tag, PLAIN)
        return replace(request, voice=style.voice, language=tag)

    async def is_pinned(
        self, feed: TextFeed, candidates: VoiceCandidates, among: list[VoicePins]
    ) -> bool:
        service, text = self._service, feed.written(0, 2 * MAX_CHARACTERS)

        def match() -> bool:
            wording = wording_of(prepared(text, service.library.preparer(candidates.language)))
            return bool(service.phrases.pins.match(among, wording, text))

        return bool(among) and await asyncio.to_thread(match)

    async def mostly_left_out(
        self, feed: TextFeed, request: SpeechRequest, candidates: VoiceCandidates
    ) -> VoiceError | None:
        """Of a text that has ended, whose opening did not show that no voice has its script."""
        text = feed.written(0, feed.chars)
        known = scripts_of(tag for voice in candidates.voices[:1] for tag in voice.all_languages)

        def judge() -> VoiceError | None:
            if not has_foreign_letters(text, known):
                return None
            lookups = self._service.lookups(request, candidates)
            words = _opening(text, len(text))
            script = foreign_script(words, lookups.scripts(PLAIN))
            if not script or lookups.language_in(script, words[-OPENING_CHARS:]):
                return None
            return VoiceError(lookups.no_voice_for(script, PLAIN))

        return None if text.isascii() else await asyncio.to_thread(judge)

    async def _may_detect(self, feed: TextFeed, request: SpeechRequest) -> bool:
        """A text that is still being written does not wait for the detector to load."""
        if self._service.library.detector.loaded or not request.live:
            return True
        if await feed.ends_within(END_WAIT_S):
            return True
        if not self._loading or self._loading.done():
            self._loading = spawn(self._load_between_replies())
        return False

    async def _load_between_replies(self) -> None:
        service = self._service
        await service.replies_changed.until(lambda: not service.replies)
        await asyncio.to_thread(service.library.detector.load)


async def check_silent_reply(feed: TextFeed, candidates: VoiceCandidates) -> None:
    """Raises if it has had no audio because of its text's script."""
    text = feed.written(0, feed.chars)
    if candidates.voices and not text.isascii():
        check_script(candidates.voices[0], await asyncio.to_thread(_opening, text))


def _opening(text: str, chars: int = OPENING_CHARS) -> str:
    """The first words that are spoken, without those whose speaker the text itself names."""
    preparer = Preparer(None, lookups=Lookups(quiet=True))
    words = ""
    for start in range(0, len(text) + OPENING_CHARS, OPENING_CHARS):
        part = text[start : start + OPENING_CHARS]
        for piece in preparer.push(part) if part else preparer.flush():
            if isinstance(piece, Piece) and not any(piece.style.speaker):
                words += piece.text
        if len(words) >= chars:
            break
    return words.strip()
