"""What all remote engines share: a voice list that is kept, and failures that name the server."""

import asyncio
import hashlib
from abc import abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import aclosing
from pathlib import Path

from wyoming_vibevoice.audio import SAMPLE_RATE
from wyoming_vibevoice.engines import Boundary, Engine, Output
from wyoming_vibevoice.engines.remote.faults import Fault, blaming
from wyoming_vibevoice.engines.remote.memory import recall, remember
from wyoming_vibevoice.engines.remote.voices import Listing, offered
from wyoming_vibevoice.engines.request import Listener, SpeechRequest
from wyoming_vibevoice.files.voices import Voice
from wyoming_vibevoice.settings import Remote
from wyoming_vibevoice.text import Piece

LISTING_S = 2.0
# Far slower than anyone speaks, so only a model that never stops gets there.
MAX_AUDIO_S, MAX_AUDIO_S_PER_CHAR = 30.0, 0.5


class RemoteEngine(Engine):
    def __init__(self, remote: Remote, identity: str, secrets: Sequence[str] = ()) -> None:
        self.name = remote.name
        self.title = f"Remote {remote.name}"
        self._remote = remote
        self._identity = identity
        self._secrets = secrets
        self._loaded = False
        self.kept_in: Path | None = None  # the file for its last voice list
        self._kept: Listing | None = None
        self._voices, self.default_voice = offered(remote, Listing())

    @abstractmethod
    async def _list(self) -> Listing: ...

    @abstractmethod
    def _speak(
        self, text: AsyncIterator[Piece], voice: Voice, request: SpeechRequest
    ) -> AsyncGenerator[Output]: ...

    def fingerprint(self) -> str:
        """From the settings alone, so that stored phrases are found while the server is down."""
        return hashlib.sha256(self._identity.encode(errors="replace")).hexdigest()[:16]

    def voices(self) -> list[Voice]:
        return list(self._voices)

    async def load(self) -> None:
        """Also the health check, so it may run at any time."""
        if self.kept_in and not self._kept:
            self._kept = await asyncio.to_thread(recall, self.kept_in, self.fingerprint())
            if self._kept and not self._loaded:
                self._voices, self.default_voice = offered(self._remote, self._kept)
        with blaming(self.title, self._secrets, private=False):
            try:
                async with asyncio.timeout(LISTING_S):
                    listing = await self._list()
            except TimeoutError:
                raise Fault(f"it did not list its voices within {LISTING_S:g} s") from None
            voices, default = offered(self._remote, listing)
            if not voices:
                raise Fault("it has no voices")
        self._voices, self.default_voice, self._loaded = voices, default, True
        if self.kept_in and listing != self._kept:
            self._kept = listing
            await asyncio.to_thread(remember, self.kept_in, self.fingerprint(), listing)

    async def speak(
        self, text: AsyncIterator[Piece], voice: Voice, request: SpeechRequest, listener: Listener
    ) -> AsyncGenerator[Output]:
        if not self._loaded:
            await self.load()
        counted, heard_s = _Counted(text), 0.0
        with blaming(self.title, self._secrets):
            async with aclosing(self._speak(counted, voice, request)) as outputs:
                async for output in outputs:
                    if isinstance(output, Boundary):
                        yield output
                    elif len(output):
                        heard_s += len(output) / SAMPLE_RATE
                        if heard_s > MAX_AUDIO_S + MAX_AUDIO_S_PER_CHAR * counted.chars:
                            raise Fault("it sent far more audio than the text needs")
                        yield output


def has_words(text: str) -> bool:
    """Servers answer mere punctuation with an error, or with nothing."""
    return any(map(str.isalnum, text))


class _Counted(AsyncIterator[Piece]):
    def __init__(self, text: AsyncIterator[Piece]) -> None:
        self._text = text
        self.chars = 0

    async def __anext__(self) -> Piece:
        piece = await anext(self._text)
        self.chars += len(piece.text)
        return piece
