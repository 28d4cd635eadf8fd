"""What a client of `/stream` may ask for, and what that means to the speech layer."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import voluptuous as vol

from wyoming_vibevoice.audio import SAMPLE_RATE
from wyoming_vibevoice.audio.encoders import check_format
from wyoming_vibevoice.engines.request import SpeechRequest
from wyoming_vibevoice.model.network.solvers import Sampling
from wyoming_vibevoice.priority import Priority
from wyoming_vibevoice.server.http.parameters import COMMON, NAME, SETTING, about
from wyoming_vibevoice.server.http.routes import BadParameter, Values, checked
from wyoming_vibevoice.settings import Settings, Sound
from wyoming_vibevoice.settings.checks import Between, one_of, switch

PACED_CHUNK_MS = 40

INIT = vol.Schema(
    {
        about("voice", "as /api/voices lists it"): NAME,
        **COMMON,
        about("engine", "only this engine speaks"): NAME,
        about("speed", "speaking rate"): SETTING["speed"],
        about("fresh", "use no stored or shared audio"): switch,
        about("words", "tell when each word is heard"): switch,
        about("sample_rate", "in Hz"): SETTING["sample_rate"],
        about("chunk_ms", "the audio in each message"): SETTING["chunk_ms"].check,
        about("format", "of the audio"): one_of("pcm", "opus", "mp3", "flac"),
        about("bitrate", "of opus and mp3, in bits a second"): Between(int, 6000, 320_000),
        about("framing", "wav puts a length and a header before each chunk"): one_of("none", "wav"),
        about("lead_ms", "send in real time, this far ahead"): Between(int, 100, 300),
        about("barge_in", "speech from the microphone interrupts"): switch,
        about("mic_rate", "of the microphone, in Hz"): Between(int, 8000, 48_000),
    }
)
QUERY = INIT.extend(
    {
        about("text", "speak this and close; without it, the socket is a session"): str,
        about("numbered", "number the messages, so that the session can be resumed"): switch,
        about("resume", "the session to resume"): NAME,
        about("after", "the last seq that was received"): Between(int, 0, 2**32 - 1),
    }
)


@dataclass(frozen=True)
class Parameters:
    """None follows the settings."""

    voice: str | None = None
    lang: str | None = None
    engine: str | None = None
    cfg: float | None = None
    steps: int | None = None
    seed: int | None = None
    instructions: str | None = None
    speed: float | None = None
    priority: str = "reply"
    fresh: bool = False
    words: bool = False
    sample_rate: int = SAMPLE_RATE  # Microsoft's clients cannot be told another
    chunk_ms: int | None = None
    format: str = "pcm"
    bitrate: int | None = None
    framing: str = "none"
    lead_ms: int | None = None
    barge_in: bool = False
    mic_rate: int = 16_000

    def changed(self, values: Mapping[str, Any], settings: Settings) -> Self:
        """An empty value unsets a parameter."""
        unset: Values = {
            f.name: f.default for f in fields(self) if values.get(f.name, 0) in (None, "")
        }
        given = checked(INIT, {name: v for name, v in values.items() if name not in unset})
        new = replace(self, **unset, **given)
        if new.framing == "wav" and new.format != "pcm":
            raise BadParameter("framing", "can be wav only with the format pcm")
        if new.engine not in (None, *settings.engine_order):
            raise BadParameter("engine", f"must be one of {', '.join(settings.engine_order)}")
        check_format(new.format, new.sample_rate, new.bitrate)
        return new

    def request(self, settings: Settings) -> SpeechRequest:
        return SpeechRequest.of(
            settings,
            voice=self.voice,
            language=self.lang,
            engine=self.engine,
            seed=self.seed,
            instructions=self.instructions,
            steps_asked=self.steps is not None,
            sampling=self.sampling(settings),
            sound=self.sound(settings),
            priority=Priority[self.priority.upper()],
            fresh=self.fresh,
            words=self.words,
            door="websocket",
        )

    def sampling(self, settings: Settings) -> Sampling:
        cfg = settings.cfg if self.cfg is None else self.cfg
        return Sampling(self.steps or settings.steps, cfg, settings.solver)

    def sound(self, settings: Settings) -> Sound:
        return replace(
            settings.sound,
            speed=self.speed or settings.sound.speed,
            sample_rate=self.sample_rate,
            chunk_ms=self.chunk_ms or (PACED_CHUNK_MS if self.lead_ms else settings.sound.chunk_ms),
        )


def of_socket(query: Values) -> Values:
    """Takes what concerns the socket, and not its replies, out of the query."""
    own = {
        name: query.pop(name) for name in ("text", "numbered", "resume", "after") if name in query
    }
    return checked(QUERY, {name: v for name, v in own.items() if v or name == "text"})
