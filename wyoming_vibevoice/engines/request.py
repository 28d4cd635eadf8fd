"""What a client asked for, as every part from the front door to the engine sees it."""

from dataclasses import dataclass, field
from typing import Any, Self

import voluptuous as vol

from wyoming_vibevoice.audio.playback import Playback
from wyoming_vibevoice.files.voices import Voice, base_language
from wyoming_vibevoice.model.network.solvers import Sampling
from wyoming_vibevoice.priority import Priority
from wyoming_vibevoice.settings import Settings, Sound
from wyoming_vibevoice.settings.checks import Between
from wyoming_vibevoice.settings.schema import defaults
from wyoming_vibevoice.settings.values import Preset

MAX_INSTRUCTIONS_CHARS = 4096  # as in OpenAI's API
INSTRUCTIONS = vol.All(
    str,
    vol.Length(max=MAX_INSTRUCTIONS_CHARS),
    msg=f"must be text of up to {MAX_INSTRUCTIONS_CHARS:,} characters",
)
SEED = Between(int, 0, 2**63 - 1)
USUAL_STEPS = defaults()["steps"]


def sampling_of(settings: Settings) -> Sampling:
    return Sampling(settings.steps, settings.cfg, settings.solver)


@dataclass(frozen=True)
class SpeechRequest:
    settings: Settings  # that the reply began with
    sampling: Sampling  # like the seed, for an engine that is `seeded` or a voice that takes it
    sound: Sound
    voice: str | None = None
    language: str | None = None
    text_format: str | None = None  # "text" or "ssml", if the client says which it sends
    volume: float = 1.0  # a factor of amplitude, on top of the levelled loudness
    leading_sound: str | None = None  # its name; it is played before the words
    preset: Preset | None = None  # that has been laid over it
    engine: str | None = None  # the only one that may speak
    seed: int | None = None
    instructions: str | None = None  # how to say it, for an engine that takes them
    steps_asked: bool = False  # by the client, so they hold on another server too
    priority: Priority = Priority.REPLY
    live: bool = True  # someone hears it as it comes
    fresh: bool = False  # neither stored nor shared audio will do, and it is not stored
    words: bool = False  # the reply tells when each is heard
    relays: int = 0  # servers of ours that it has come through
    apologises: bool = True  # before an error
    door: str = "command"  # through which it was asked for

    @classmethod
    def of(cls, settings: Settings, **asked: Any) -> Self:
        """What is not asked for, or is None, follows the settings."""
        # The server that the listener asked does the rest of a relayed reply's processing.
        sound = Sound(loudness=settings.sound.loudness) if asked.get("relays") else settings.sound
        given = {name: value for name, value in asked.items() if value is not None}
        return cls(settings, **{"sampling": sampling_of(settings), "sound": sound, **given})

    def passed_to(self, voice: Voice) -> dict[str, Any]:
        """What a remote voice's server is told, beyond the text. The rest is left to it."""
        if not voice.takes:
            return {}
        steps, language = self.sampling.steps, (self.language or "").replace("_", "-").lower()
        regions = [tag.lower() for tag in voice.languages[1:] if "-" in tag]
        foreign = language and base_language(language) != base_language(voice.languages[0])
        sendable = (self.instructions or "").encode(errors="replace").decode()
        asked = {
            "instructions": " ".join(sendable.split()) or None,
            "language": language if foreign or language in regions else None,
            "seed": self.seed,
            "cfg": self.sampling.cfg,
            "steps": steps if self.steps_asked or steps != USUAL_STEPS else None,
        }
        return {name: v for name, v in asked.items() if v is not None and name in voice.takes}

    def may_be_pinned(self, voices: list[Voice]) -> bool:
        """A pinned take of those voices was not made with this seed or these instructions."""
        instructed = any("instructions" in self.passed_to(voice) for voice in voices)
        return not (self.fresh or instructed) and self.seed is None

    @property
    def urgent(self) -> bool:
        """Lateness matters."""
        return self.live and self.priority != Priority.BACKGROUND

    @property
    def paced(self) -> bool:
        return self.urgent and self.settings.pacing and not self.relays


@dataclass(slots=True)
class Listener:
    """How the one who waits for an engine's audio is doing. It belongs to the event loop."""

    playback: Playback = field(default_factory=Playback)
    speed: float = 1.0  # at which it is played
    held_s: float = 0.0  # of the engine's audio, kept back from the listener for now
    sampling: Sampling | None = None  # that it has changed to since `speak` was called

    def lead_s(self, now: float) -> float:
        """How long it could play on if nothing more were made."""
        return max(0.0, self.playback.dry_at - now) + self.held_s / self.speed
