"""A reply's text, which also tells when the reply has said all that it was given."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from wyoming_vibevoice.speech.feed import TextFeed
from wyoming_vibevoice.text import Pause, Piece
from wyoming_vibevoice.text.preparer import Preparer


class WatchedFeed(TextFeed):
    used_up = False

    async def pieces(self, preparer: Preparer, idle_s: float) -> AsyncGenerator[Piece | Pause]:
        """A lull gives a pause, and a reply reads past one once it has spoken up to it."""
        self.used_up = True
        async with aclosing(super().pieces(preparer, idle_s)) as pieces:
            async for piece in pieces:
                self.used_up = False
                yield piece
                self.used_up = isinstance(piece, Pause)
