"""Every setting, declared once. The flags and their help are derived from this schema."""

import ipaddress
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import platformdirs
import voluptuous as vol

from wyoming_vibevoice.errors import SettingsError
from wyoming_vibevoice.machine import default_threads


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class Remote:
    name: str
    url: str  # tcp:// or unix:// for Wyoming, http:// or https:// for OpenAI's speech API
    api_key: str | None = field(default=None, repr=False)
    model: str | None = None
    voices: tuple[str, ...] = ()  # in place of those that it lists
    languages: tuple[str, ...] = ()  # of voices that do not tell theirs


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
    cfg: float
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
    sound: Sound = Sound()


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _address(value: str) -> Address:
    parts = urlsplit(f"//{value}")
    if not parts.hostname or parts.port is None or parts.path.strip("/"):
        raise ValueError(value)
    return Address(parts.hostname, parts.port)


def _wyoming_uri(value: str) -> Address | Path:
    scheme, _, rest = value.partition("://")
    if scheme == "tcp":
        return _address(rest)
    if scheme == "unix" and rest:
        return Path(rest)
    raise ValueError(value)


def _loopback_only(address: Address) -> Address:
    if not is_loopback(address.host):
        raise vol.Invalid("must be a loopback address, since HTTP has no authentication")
    return address


def _one_of(*choices: str) -> vol.In:
    return vol.In(choices, msg=f"must be one of {', '.join(choices)}")


def _between(kind: type, low: float, high: float) -> vol.All:
    noun = "a whole number" if kind is int else "a number"
    return vol.All(
        vol.Coerce(kind), vol.Range(low, high), msg=f"must be {noun} from {low} to {high}"
    )


def _setting(name: str, default: object, description: str) -> vol.Optional:
    return vol.Optional(name, default=default, description=description)


_FOLDER = vol.All(str, vol.Length(min=1), lambda value: Path(value).expanduser(), msg="is no path")

SCHEMA = vol.Schema(
    {
        _setting("uri", "tcp://0.0.0.0:10200", "where the Wyoming server listens"): vol.All(
            str, _wyoming_uri, msg="must be tcp://HOST:PORT or unix://PATH"
        ),
        _setting("http", "127.0.0.1:7860", "where HTTP listens; loopback only"): vol.All(
            vol.All(str, _address, msg="must be HOST:PORT"), _loopback_only
        ),
        _setting("zeroconf", True, "announce the server on the local network"): bool,
        _setting(
            "data_dir",
            lambda: platformdirs.user_data_dir("wyoming-vibevoice"),
            "folder for downloads and your own voices",
        ): _FOLDER,
        _setting("model", None, "a VibeVoice folder to use in place of the download"): vol.Maybe(
            _FOLDER
        ),
        _setting(
            "engine", "auto", "auto is VibeVoice, with Piper while that downloads or is unavailable"
        ): _one_of("auto", "vibevoice", "piper"),
        _setting("voice", None, "the voice for requests that name none"): vol.Maybe(str),
        _setting("device", "auto", "auto, cpu, cuda, cuda:N or mps"): vol.Match(
            r"(auto|cpu|mps|cuda(:\d+)?)\Z", msg="must be auto, cpu, cuda, cuda:N or mps"
        ),
        _setting(
            "precision", "auto", "auto is 16 bits on CUDA, float32 on MPS and int8 on a CPU"
        ): _one_of("auto", "float32", "bfloat16", "float16", "int8"),
        _setting("threads", default_threads, "CPU threads"): _between(int, 1, 256),
        _setting("steps", 5, "diffusion steps for each frame"): _between(int, 1, 50),
        _setting("cfg", 1.5, "guidance scale"): _between(float, 0, 10),
        _setting("solver", "ode", "the diffusion solver"): _one_of("ode", "sde"),
        _setting("max_concurrent", 4, "replies spoken at once; others wait"): _between(int, 1, 256),
        _setting("cache", True, "reuse audio; without effect, as no reply is stored"): bool,
    }
)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def make_settings(values: Mapping[str, Any]) -> Settings:
    try:
        return Settings(**SCHEMA(dict(values)))
    except vol.Invalid as error:
        name = str(error.path[0])
        raise SettingsError(f"{flag(name)} {error.msg} (got {values.get(name)!r})") from error
