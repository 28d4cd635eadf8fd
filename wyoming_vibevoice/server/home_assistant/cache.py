"""Whether Home Assistant's cache may hold a message that would now be spoken differently."""

import hashlib
import json
import logging
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from wyoming_vibevoice import __version__
from wyoming_vibevoice.errors import SpeechError
from wyoming_vibevoice.files.voices import Voice
from wyoming_vibevoice.settings import storage
from wyoming_vibevoice.settings.plain import shown_values
from wyoming_vibevoice.speech.report import Report
from wyoming_vibevoice.speech.service import SpeechService

_LOGGER = logging.getLogger(__name__)

FILE_NAME = "home-assistant.json"
MAX_AWAITED = 64
_MAX_BYTES = 1 << 20
# Listed this way round, a new setting clears the cache until it is known not to matter.
_INAUDIBLE = (
    {"uri", "http", "agent", "token", "allow_origins", "allow_clients", "ingress", "zeroconf"}
    | {"keep_text", "data_dir", "threads", "max_concurrent", "max_queue", "fallback_after_s"}
    | {"pacing", "idle_unload_s", "cache", "cache_mb", "render_ahead", "stt", "chunk_ms"}
    | {"home_assistant_token", "clear_home_assistant_cache"}
)


@dataclass
class Remembered:
    """What holds since the cache was last cleared. Like that cache, it outlasts a restart."""

    sound: str = ""  # the `fingerprint` of all that is in it; empty if there is no one
    # The voices that were wanted and did not speak. True for one that a remote server has only
    # claimed to speak: its list of voices cannot tell when it is back, but a later reply can.
    awaited: dict[str, bool] = field(default_factory=dict)
    country: str | None = None

    @classmethod
    def read(cls, path: Path) -> Self:
        with suppress(SpeechError, ValueError, LookupError, TypeError, RecursionError):
            kept = json.loads(storage.read(path, _MAX_BYTES))
            country = kept["country"] and str(kept["country"])
            return cls(str(kept["sound"]), {**kept["awaited"]}, country)
        return cls()

    def write(self, path: Path) -> None:
        try:
            storage.change(path, lambda _: json.dumps(asdict(self)).encode(), _MAX_BYTES)
        except SpeechError as error:
            _LOGGER.debug("What Home Assistant has cached is not remembered: %s", error)

    def note(self, report: Report) -> None:
        for name in report.remote_voices.keys() & self.awaited.keys():
            if report.remote_voices[name]:
                self.awaited[name] = False
        if report.door == "wyoming":
            self.awaited |= dict.fromkeys(report.missed, False)
            self.awaited |= {name: True for name, good in report.remote_voices.items() if not good}
            self.awaited = dict(list(self.awaited.items())[-MAX_AWAITED:])

    def voice_is_back(self, service: SpeechService, voices: list[Voice]) -> bool:
        names = {name.casefold() for name, unproven in self.awaited.items() if not unproven}
        return any(v.name.casefold() in names and _would_speak(service, v) for v in voices)


def _would_speak(service: SpeechService, voice: Voice) -> bool:
    state = service.pool.state(voice)
    able = state and state.up and not state.rank(live=True)
    return bool(able and voice.downloaded and not service.resolver.failure_of(voice))


def fingerprint(service: SpeechService, voices: list[Voice], country: str | None) -> str:
    """Of all that decides how a message sounds. It reads the disk."""
    default = service.resolver.default_voice(voices)
    pins: object = "unreadable"
    with suppress(SpeechError):
        pins = [(p.text, p.voice, p.revision) for p in service.phrases.book.phrases() if p.pinned]
    facts = (
        *(__version__, country, default and default.name, pins, service.library.version()),
        [item for item in shown_values(service.settings).items() if item[0] not in _INAUDIBLE],
        service.sounds.version(),
        sorted((voice.name, voice.version) for voice in voices if voice.version),
        sorted((voice.name, voice.model) for voice in voices if voice.model),
    )
    return hashlib.sha256(ascii(facts).encode()).hexdigest()
