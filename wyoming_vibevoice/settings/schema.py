"""Every setting, declared once. The flags and their help are derived from this schema."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

import platformdirs
import voluptuous as vol

from wyoming_vibevoice.errors import SettingsError
from wyoming_vibevoice.machine import default_threads
from wyoming_vibevoice.settings import access, checks, engines, home_assistant, presets
from wyoming_vibevoice.settings.addresses import host_and_port, masked, wyoming_uri
from wyoming_vibevoice.settings.checks import Between, OrOff, one_of, switch
from wyoming_vibevoice.settings.values import Settings, Sound

_SOUND = tuple(field.name for field in fields(Sound))
_MAX_QUOTED = 200
_SECRET = ("remotes", "token", "home_assistant", "home_assistant_token")
_FOLDER = vol.Maybe(checks.folder, msg="is no path, or has characters that the locale lacks")


def _setting(name: str, default: object, description: str) -> vol.Optional:
    return vol.Optional(name, default=default, description=description)


def _field(name: str, description: str) -> vol.Optional:
    """A setting whose default stands in its dataclass."""
    return _setting(name, getattr(Sound if name in _SOUND else Settings, name), description)


SCHEMA = vol.Schema(
    {
        _setting("uri", "tcp://0.0.0.0:10200", "where the Wyoming server listens"): vol.All(
            str, wyoming_uri, msg="must be tcp://HOST:PORT or unix://PATH"
        ),
        _setting(
            "http", "127.0.0.1:7860", "where HTTP listens; beyond loopback it needs a token"
        ): vol.All(str, host_and_port, msg="must be HOST:PORT"),
        _field("agent", "where a load balancer asks how much room there is"): OrOff(
            vol.All(str, host_and_port, msg="must be HOST:PORT")
        ),
        _setting(
            "token", None, f"the secret that HTTP clients must send; also ${access.TOKEN_VARIABLE}"
        ): access.token,
        _setting(
            "allow_origins", None, "other web sites that may use HTTP, with commas"
        ): access.origins,
        _setting(
            "allow_clients",
            None,
            "the only addresses or networks that may use Wyoming, with commas",
        ): access.networks,
        _field(
            "ingress", "a proxy that signs its users in; all other addresses need the token"
        ): access.peer,
        _field("keep_text", "show the text of the last replies in the status"): switch,
        _setting("zeroconf", True, "announce the server on the local network"): switch,
        _field(
            "home_assistant", "Home Assistant's address, to clear its cache and set a sensor"
        ): home_assistant.address,
        _field(
            "home_assistant_token",
            f"a long-lived access token for it; also ${home_assistant.TOKEN_VARIABLE}",
        ): home_assistant.token,
        _field(
            "clear_home_assistant_cache", "clear Home Assistant's cache when it is out of date"
        ): switch,
        _setting(
            "data_dir",
            lambda: platformdirs.user_data_dir("wyoming-vibevoice"),
            "folder for settings.yaml, downloads and your own voices",
        ): checks.folder,
        _field("voices_dir", "your own voices, if not in the data folder"): _FOLDER,
        _field("sounds_dir", "your own sounds, if not in the data folder"): _FOLDER,
        _field(
            "voices_mirror", "a web folder with VibeVoice's voices, in place of GitHub"
        ): checks.web_folder,
        _setting("model", None, "a VibeVoice folder to use in place of the download"): _FOLDER,
        _setting(
            "engine",
            "auto",
            "vibevoice, piper or remotes' names, with commas, in the order to try them; "
            "auto is the remotes, VibeVoice, then Piper",
        ): engines.engine_list,
        _field("remotes", "another speech server to use as an engine"): engines.remote_list,
        _setting("voice", None, "the voice for requests that name none"): checks.optional_text,
        _field(
            "region", "your country, such as GB, for the order of dates; else Home Assistant's"
        ): checks.region,
        _field(
            "presets", "ways of speaking that are offered as voices; as a flag, a list in JSON"
        ): presets.preset_list,
        _setting("device", "auto", "auto, cpu, cuda, cuda:N or mps"): vol.All(
            vol.Match(r"(auto|cpu|mps|cuda(:\d+)?)\Z"), msg="must be auto, cpu, cuda, cuda:N or mps"
        ),
        _setting(
            "precision",
            "auto",
            "auto is 16 bits on CUDA, float32 on MPS and int8 on a CPU, "
            "or int4 where int8 is too slow or does not fit",
        ): one_of("auto", "float32", "bfloat16", "float16", "int8", "int4"),
        _setting("threads", default_threads, "CPU threads"): Between(int, 1, 256),
        _setting("steps", 5, "diffusion steps for each frame"): Between(int, 1, 50),
        _setting(
            "cfg",
            None,
            "guidance scale; unless set, 1.5 for English voices and 3 with rescaling for others",
        ): Between(float, 0, 10, optional=True),
        _setting("solver", "ode", "the diffusion solver"): one_of("ode", "sde"),
        _setting("max_concurrent", 4, "replies spoken at once by each engine"): Between(
            int, 1, 1024
        ),
        _field("max_queue", "replies that may wait for each engine"): Between(int, 0, 1024),
        _field("fallback_after_s", "how late an engine may be before the next speaks"): Between(
            float, 0.5, 60
        ),
        _field("pacing", "hold audio back, and step down, when an engine is slow"): switch,
        _field("idle_unload_s", "unload models after this long unused; 0 is never"): Between(
            int, 0, 86_400
        ),
        _setting("cache", True, "store and reuse audio; pinned takes play either way"): switch,
        _field("cache_mb", "the most that the cache holds"): Between(int, 1, 100_000),
        _field("render_ahead", "render stock phrases and your own while idle"): switch,
        _field("stt", "a Wyoming speech-to-text server that checks takes"): OrOff(
            checks.wyoming_server
        ),
        _field("speed", "speaking rate, at the same pitch"): Between(float, 0.5, 2),
        _field("loudness", "in LUFS; off leaves each voice as it is"): OrOff(
            Between(float, -30, -10)
        ),
        _field("compress", "even out loud and soft syllables"): switch,
        _field("trim", "cut an engine's leading and trailing silence"): switch,
        _field("crossfade_ms", "the crossfade at joins"): Between(int, 0, 200),
        _field("sentence_gap_ms", "the pause between sentences"): Between(int, 0, 2000),
        _field("lead_in_ms", "silence before a reply"): Between(int, 0, 5000),
        _field("tail_ms", "silence after a reply"): Between(int, 0, 5000),
        _field("sample_rate", "of the audio sent, in Hz"): Between(int, 8000, 48_000),
        _field("chunk_ms", "the length of audio chunks; off sends audio as it is made"): OrOff(
            Between(int, 10, 1000)
        ),
    }
)
NAMES = [str(setting) for setting in SCHEMA.schema]
NEEDS_RESTART = frozenset(
    {"uri", "http", "agent", "ingress", "zeroconf", "data_dir", "voices_dir", "sounds_dir", "model"}
    | {"device", "precision", "threads", "max_concurrent", "voices_mirror"}
)
# With these, a client of the API could let others in, have any file read, or be sent a token.
LOCKED = frozenset(
    {"uri", "http", "agent", "token", "allow_origins", "allow_clients", "ingress"}
    | {"data_dir", "voices_dir", "sounds_dir", "model", "home_assistant", "home_assistant_token"}
)
COMMON = frozenset({"voice", "speed", "loudness", "engine", "remotes", "lead_in_ms", "cache"})


class BadSetting(SettingsError):
    """A mistake in one setting. `path` is its name, then the way into its value."""

    def __init__(self, subject: str, problem: str, path: Sequence[Any]) -> None:
        super().__init__(f"{subject} {problem}")
        self.subject, self.problem, self.path, self.name = subject, problem, path, str(path[0])

    def about(self, subject: str) -> "BadSetting":
        return BadSetting(subject, self.problem, self.path)


def flag(name: str) -> str:
    return "--remote" if name == "remotes" else "--" + name.replace("_", "-")


def check(name: str, value: object) -> Any:
    """One setting's checked value, whatever the others are."""
    if name not in NAMES:
        problem = f"is not a setting{checks.did_you_mean(name, NAMES)}"
        raise BadSetting(flag(name), problem, [name])
    try:
        return SCHEMA.schema[name](value)
    except vol.Invalid as error:
        raise BadSetting(flag(name), error.msg + _got(name, value), [name, *error.path]) from None


def defaults() -> dict[str, Any]:
    return {str(setting): setting.default() for setting in SCHEMA.schema}


def make_settings(values: Mapping[str, Any]) -> Settings:
    checked = {name: check(name, value) for name, value in {**defaults(), **values}.items()}
    try:
        engines.check_order(checked["engine"], checked["remotes"])
        access.check_guarded(checked["http"], checked["token"], checked["ingress"])
    except vol.Invalid as error:
        name = str(error.path[0])
        raise BadSetting(flag(name), error.msg + _got(name, str(checked[name])), [name]) from None
    sound = Sound(**{name: checked.pop(name) for name in _SOUND})
    return Settings(**checked, sound=sound)


def _got(name: str, value: object) -> str:
    # Lists and mappings are not quoted: a slip in indentation may have put a key into one.
    if name in _SECRET or not isinstance(value, str | int | float):
        return ""
    if isinstance(value, int) and value.bit_length() > _MAX_QUOTED:
        return ""  # repr() refuses the largest
    shown = masked(value)[:_MAX_QUOTED] if isinstance(value, str) else value
    return f" (got {shown!r})"
