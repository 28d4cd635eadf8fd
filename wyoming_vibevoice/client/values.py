"""What goes to the server and comes back, as types."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal, TypedDict, TypeVar

Message = dict[str, Any]


class Options(TypedDict, total=False):
    """One that is left out or None follows the server's settings."""

    voice: str | None
    lang: str | None
    engine: str | None
    cfg: float | None
    steps: int | None
    seed: int | None
    instructions: str | None
    speed: float | None
    priority: Literal["alert", "reply", "background"] | None
    fresh: bool | None
    words: bool | None
    sample_rate: int | None
    chunk_ms: int | None
    format: Literal["pcm", "opus", "mp3", "flac"] | None
    bitrate: int | None
    lead_ms: int | None


class SpeechError(Exception):
    """Any failure. `code` is the server's, or else "unreachable" or "closed"."""

    def __init__(
        self, message: str, code: str, suggestion: str = "", retry_after_s: float | None = None
    ) -> None:
        super().__init__(message)
        self.code, self.suggestion, self.retry_after_s = code, suggestion, retry_after_s

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.code, self.suggestion, self.retry_after_s)


@dataclass(frozen=True, kw_only=True)
class Voice:
    name: str
    engine: str
    languages: tuple[str, ...]
    experimental: bool


@dataclass(frozen=True, kw_only=True)
class Started:
    """Comes before the first audio. A text with nothing to say has no engine or voice."""

    engine: str | None
    voice: str | None
    source: str | None
    format: str
    sample_rate: int


@dataclass(frozen=True, kw_only=True)
class VoiceChanged:
    engine: str
    voice: str
    source: str
    sample: int


@dataclass(frozen=True, kw_only=True)
class Sentence:
    index: int
    written: str
    spoken: str


@dataclass(frozen=True, kw_only=True)
class Word:
    """The reply's text from `start` to `end` is heard from that sample on. It needs `words`."""

    text: str
    start: int
    end: int
    sample: int
    estimated: bool
    sentence: int


@dataclass(frozen=True, kw_only=True)
class Spoken:
    """That many sentences have been spoken by that sample."""

    sentences: int
    sample: int


@dataclass(frozen=True, kw_only=True)
class Done:
    interrupted: str | None = None
    audio_s: float = 0.0
    first_audio_ms: float | None = None
    total_ms: float | None = None
    rtf: float | None = None
    stalled_ms: float | None = None


Event = Started | VoiceChanged | Sentence | Word | Spoken | Done
_Value = TypeVar("_Value", bound=Event | Voice)

_EVENTS: dict[str, type[Event]] = {
    "started": Started,
    "voice": VoiceChanged,
    "sentence": Sentence,
    "word": Word,
    "spoken": Spoken,
    "done": Done,
}


def build(kind: type[_Value], given: Mapping[str, Any]) -> _Value:
    """Leaves out what a newer server has added."""
    known: Message = {each.name: given[each.name] for each in fields(kind) if each.name in given}
    return kind(**known)


def event_of(message: Message) -> Event | None:
    kind = _EVENTS.get(message["type"])
    return build(kind, message) if kind else None


def error_of(message: Message) -> SpeechError:
    return SpeechError(
        message["error"], message["code"], message["suggestion"], message.get("retry_after_s")
    )


def unreachable(cause: object) -> SpeechError:
    return SpeechError(
        f"no connection to the server: {str(cause) or type(cause).__name__}",
        "unreachable",
        "Check the address, and that the server is running.",
    )
