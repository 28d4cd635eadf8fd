"""How long a reply waits for each thing."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ReplyLimits:
    sentence_s: float = 0.2  # at least, for more text after what looks like a sentence's end
    stall_s: float = 1.5  # after anything else: the writer has stopped, perhaps to call a tool
    idle_s: float = 2.0  # without words, between sentences: the reply then gives up its turn
    pin_lull_s: float = 1.0  # for more of a pinned phrase, once the preparer has let go of a word
    pin_quiet_s: float = 0.5  # after which a writer is not in the middle of a word
    pin_hold_s: float = 4.0  # for a pinned phrase, in all
    engine_wait_s: float = 60.0  # for an engine to come up
    voice_wait_s: float = 10.0  # for a voice to download or load
    download_wait_s: float = 1.0  # in its place, if another of its language could speak now
    turn_wait_s: float = 30.0  # when there is no other engine to turn to
    audio_wait_s: float = 60.0  # likewise
    background_wait_s: float = 600.0  # in place of those two
    deaf_s: float = 2.0  # of a paused listener's silence, before it loses a slot that others need
    apology_wait_s: float = 10.0  # for an apology to be heard, before the error follows it
