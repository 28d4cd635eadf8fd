"""Who is waiting for a stream's audio."""

from dataclasses import dataclass

from wyoming_vibevoice.audio.playback import Playback
from wyoming_vibevoice.priority import Priority


@dataclass
class ListenerState:
    """The speech layer keeps it up to date."""

    priority: Priority = Priority.REPLY
    playback: Playback | None = None  # of the listener; None if it hears the engine's own audio
    speed: float = 1.0  # at which it is played
    fresh: bool = False  # no stored audio will do
    relays: int = 0  # servers of ours that the request has come through
    held_s: float = 0.0  # of the engine's audio, kept back from the listener for now

    def lead_s(self, now: float, unread_s: float = 0.0) -> float:
        """How long the listener could play on if nothing more were made."""
        playing_s = max(0.0, self.playback.dry_at - now) if self.playback else 0.0
        return playing_s + (self.held_s + unread_s) / self.speed
