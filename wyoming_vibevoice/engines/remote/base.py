"""What all remote engines share: a voice list that is kept, and failures that name the server."""

import asyncio
import math
import time
from abc import abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from pathlib import Path

from wyoming_vibevoice.engines import Boundary, Engine, Output
from wyoming_vibevoice.engines.remote.faults import ITSELF, Fault, blaming
from wyoming_vibevoice.engines.remote.memory import recall, remember
from wyoming_vibevoice.engines.remote.parts import Parts
from wyoming_vibevoice.engines.remote.tally import Tally
from wyoming_vibevoice.engines.remote.voices import Listing, digest, offered
from wyoming_vibevoice.engines.request import Listener, SpeechRequest
from wyoming_vibevoice.files.voices import Voice
from wyoming_vibevoice.settings import Remote
from wyoming_vibevoice.text import Piece

LISTING_S = 2.0


class RemoteEngine(Engine):
    def __init__(
        self, remote: Remote, data_dir: Path | None, instance: str | None, listing_s: float
    ) -> None:
        self.name, self.title = remote.name, f"Remote {remote.name}"
        self._remote, self._instance, self._listing_s = remote, instance, listing_s
        self._loaded = False
        self._kept_in = data_dir and data_dir / "cache" / "remotes" / f"{remote.name}.json"
        self._kept: Listing | None = None
        self._limit_chars = math.inf  # of a reply's first part
        self._voices: list[Voice] = []
        self._offer(Listing())

    @abstractmethod
    def _identity(self) -> str: ...

    def _secrets(self) -> list[str]:
        return []

    @abstractmethod
    async def _list(self) -> Listing: ...

    @abstractmethod
    def _speak(self, parts: Parts, voice: Voice, request: SpeechRequest) -> AsyncGenerator[Output]:
        """With a boundary after each part."""

    def fingerprint(self) -> str:
        """From the settings alone, so that stored phrases are found while the server is down."""
        return digest(self._identity())

    def voices(self) -> list[Voice]:
        return list(self._voices)

    async def load(self) -> None:
        """Also the health check, so it may run at any time."""
        if self._kept_in and not self._kept:
            self._kept = await asyncio.to_thread(recall, self._kept_in, self.fingerprint())
            if self._kept and not self._loaded:
                self._offer(self._kept)
        with blaming(self.title, self._secrets(), private=False):
            try:
                async with asyncio.timeout(self._listing_s):
                    listing = await self._list()
            except TimeoutError:
                raise Fault(f"it did not list its voices within {self._listing_s:g} s") from None
            except Fault as fault:
                if str(fault) == ITSELF:  # whose voices would be listed twice
                    self._voices, self._loaded = [], False
                raise
            if not (listing.voices or self._remote.voices):
                raise Fault("it has no voices")
        self._offer(listing)
        self._loaded = True
        if self._kept_in and listing != self._kept:
            self._kept = listing
            await asyncio.to_thread(remember, self._kept_in, self.fingerprint(), listing)

    async def speak(
        self, text: AsyncIterator[Piece], voice: Voice, request: SpeechRequest, listener: Listener
    ) -> AsyncGenerator[Output]:
        if not self._loaded:
            await self.load()
        parts = Parts(text, self._limit_chars if request.urgent else math.inf)
        tally, told = Tally(parts), None
        try:
            with blaming(self.title, self._secrets()):
                async with aclosing(self._speak(parts, voice, request)) as outputs:
                    async for output in outputs:
                        if isinstance(output, Boundary):
                            tally.check_heard(voice)
                            if output != told and not parts.mid_sentence:
                                yield (told := output)
                        elif len(output):
                            tally.add(output)
                            yield output
                            tally.asked_at, told = time.monotonic(), None
        finally:
            self._limit_chars = tally.limit_chars() or self._limit_chars
        if not told or told.chars < parts.chars:
            yield Boundary(parts.chars)

    def _offer(self, listing: Listing) -> None:
        self._voices, self.default_voice = offered(self._remote, listing)
