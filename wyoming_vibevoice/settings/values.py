"""The checked settings, as the rest of the program sees them."""

import unicodedata
from dataclasses import dataclass, field
from pathlib import Path

from wyoming_vibevoice.settings.access import Allowed, Token
from wyoming_vibevoice.settings.addresses import Address

LOCAL_ENGINES = ("vibevoice", "piper")


@dataclass(frozen=True)
class Remote:
    name: str
    # tcp:// or unix:// for Wyoming, http:// or https:// for OpenAI's speech API
    url: str = field(repr=False)  # may hold a password: show it `masked`
    api_key: str | None = field(default=None, repr=False)
    model: str | None = None
    voices: tuple[str, ...] = ()  # in place of those that it lists
    languages: tuple[str, ...] = ()  # of voices that do not tell theirs


@dataclass(frozen=True)
class Preset:
    """A way of speaking that is offered as a voice. None leaves the request as it is."""

    name: str
    voice: str | None = None
    speed: float | None = None  # a factor
    volume_db: float | None = None
    sound: str | None = None
    priority: str | None = None
    instructions: str | None = None


@dataclass(frozen=True)
class Sound:
    """What is done to an engine's audio."""

    trim: bool = True
    crossfade_ms: int = 20
    sentence_gap_ms: int = 250
    lead_in_ms: int = 0
    tail_ms: int = 0
    loudness: float | None = -18.0  # in LUFS; None leaves each voice as it is
    compress: bool = False
    speed: float = 1.0
    sample_rate: int = 24_000
    chunk_ms: int | None = None  # None sends audio as it is made


@dataclass(frozen=True)
class Settings:
    uri: Address | Path  # a path is a unix socket
    http: Address
    zeroconf: bool
    data_dir: Path
    model: Path | None
    engine: str
    voice: str | None
    device: str
    precision: str
    threads: int
    steps: int
    cfg: float | None  # None follows the voice's language
    solver: str
    max_concurrent: int
    cache: bool
    cache_mb: int = 200
    render_ahead: bool = True
    remotes: tuple[Remote, ...] = ()
    stt: str | None = None
    max_queue: int = 16
    fallback_after_s: float = 2.5
    pacing: bool = True
    idle_unload_s: int = 0
    agent: Address | None = None
    token: Token | None = None
    allow_origins: Allowed = field(default_factory=Allowed)
    allow_clients: Allowed = field(default_factory=Allowed)
    ingress: str | None = None
    voices_mirror: str | None = None
    voices_dir: Path | None = None  # None is the one in the data folder
    sounds_dir: Path | None = None  # likewise
    keep_text: bool = False
    region: str | None = None
    presets: tuple[Preset, ...] = ()
    home_assistant: str | None = None
    home_assistant_token: str | None = field(default=None, repr=False)
    clear_home_assistant_cache: bool = True
    sound: Sound = Sound()

    def preset(self, name: str | None) -> Preset | None:
        """In any letter case, like a voice."""
        wanted = unicodedata.normalize("NFC", " ".join((name or "").split())).casefold()
        straight = wanted.replace("’", "'")  # phones curl the apostrophe
        alike = [p for p in self.presets if p.name.casefold().replace("’", "'") == straight]
        return min(alike, key=lambda each: each.name.casefold() != wanted, default=None)

    def real_voice(self, name: str | None) -> str | None:
        """The name itself, or its preset's voice. None stands for the default."""
        return preset.voice if (preset := self.preset(name)) else name

    @property
    def default_voice(self) -> str | None:
        return self.real_voice(self.voice)

    @property
    def engine_order(self) -> tuple[str, ...]:
        """The engines' names, the preferred one first."""
        if self.engine == "auto":
            return (*(remote.name for remote in self.remotes), *LOCAL_ENGINES)
        return tuple(self.engine.split(","))
