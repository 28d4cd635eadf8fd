"""A reply as its caller sees it."""

from collections.abc import AsyncIterator

from wyoming_vibevoice.client.values import Done, Event, SpeechError
from wyoming_vibevoice.client.writer import Writer


class Reply:
    """Comes from `Client.speak`. Iterate over it once; leaving the loop early interrupts it."""

    def __init__(self, writer: Writer) -> None:
        self._writer, self._inbox = writer, writer.inbox

    @property
    def id(self) -> str:
        return self._writer.id

    @property
    def warnings(self) -> list[SpeechError]:
        """What went wrong without ending it, such as an unknown voice or a refused update."""
        return self._inbox.warnings

    async def __aiter__(self) -> AsyncIterator[bytes | Event]:
        """Audio and events, the last of which is `Done`. A failure raises `SpeechError`."""
        try:
            while not isinstance(item := await self._inbox.get(), Done):
                yield item
        except BaseException:
            self.interrupt()
            raise
        yield item

    async def read(self) -> bytes:
        """All of its audio."""
        return b"".join([item async for item in self if isinstance(item, bytes)])

    def flush(self) -> None:
        """Has the text that was taken so far spoken as a finished sentence."""
        self._writer.flush()

    def interrupt(self) -> None:
        """Nothing follows but `Done`, not even audio that has already arrived."""
        self._writer.interrupt()
