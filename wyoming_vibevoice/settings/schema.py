"""Every setting, declared once. The flags, the page and the manual take their help from here."""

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
        _setting(
            "uri",
            "tcp://0.0.0.0:10200",
            "Home Assistant connects to this Wyoming address, which is tcp://HOST:PORT or "
            "unix://PATH.",
        ): vol.All(str, wyoming_uri, msg="must be tcp://HOST:PORT or unix://PATH"),
        _setting(
            "http",
            "127.0.0.1:7860",
            "The page and the API are at this HOST:PORT. Opening it to other machines needs a "
            "token.",
        ): vol.All(str, host_and_port, msg="must be HOST:PORT"),
        _field("agent", "A load balancer can ask at this HOST:PORT how busy the server is."): OrOff(
            vol.All(str, host_and_port, msg="must be HOST:PORT")
        ),
        _setting(
            "token",
            None,
            "This password guards the page and the API. It can also be given in "
            f"${access.TOKEN_VARIABLE}.",
        ): access.token,
        _setting(
            "allow_origins",
            None,
            "These other web sites may use the API. Separate them with commas.",
        ): access.origins,
        _setting(
            "allow_clients",
            None,
            "Only these addresses or networks may use Wyoming. Separate them with commas, or "
            "leave it empty to allow everyone.",
        ): access.networks,
        _field(
            "ingress",
            "The proxy at this address signs its users in, so they need no token. Everyone else "
            "does.",
        ): access.peer,
        _field(
            "keep_text", "Shows the text of the last replies to anyone who can open the status."
        ): switch,
        _setting("zeroconf", True, "Lets Home Assistant discover this server."): switch,
        _field(
            "home_assistant",
            "With Home Assistant's address and token, the server clears its cache, sets a sensor "
            "and reads your country.",
        ): home_assistant.address,
        _field(
            "home_assistant_token",
            "This is a Home Assistant administrator's long-lived access token. It can also be "
            f"given in ${home_assistant.TOKEN_VARIABLE}.",
        ): home_assistant.token,
        _field(
            "clear_home_assistant_cache",
            "Clears Home Assistant's stored messages when they are out of date, including those "
            "of its other speech services.",
        ): switch,
        _setting(
            "data_dir",
            lambda: platformdirs.user_data_dir("wyoming-vibevoice"),
            "This folder holds your settings, your own files and the downloads.",
        ): checks.folder,
        _field(
            "voices_dir", "Your own voices are read from this folder instead of the data folder."
        ): _FOLDER,
        _field(
            "sounds_dir", "Your own sounds are read from this folder instead of the data folder."
        ): _FOLDER,
        _field(
            "voices_mirror",
            "VibeVoice's voices are downloaded from this web folder instead of GitHub.",
        ): checks.web_folder,
        _setting(
            "model", None, "The VibeVoice model in this folder is used instead of the download."
        ): _FOLDER,
        _setting(
            "engine",
            "auto",
            "These engines are tried in order. List vibevoice, piper or your remotes' names, with "
            "commas; auto means your remotes, VibeVoice, then Piper.",
        ): engines.engine_list,
        _field(
            "remotes",
            "These other servers get the text of replies and make the speech. If you list your "
            "engines, name them there too.",
        ): engines.remote_list,
        _setting(
            "voice", None, "This voice speaks when a request names none."
        ): checks.optional_text,
        _field(
            "region",
            "Your country, such as GB, decides whether 04/03 is in March. Left empty, it is Home "
            "Assistant's or else the voice's.",
        ): checks.region,
        _field(
            "presets",
            "A preset is a voice with its own speed, volume and opening sound. You choose it like "
            "any voice.",
        ): presets.preset_list,
        _setting(
            "device",
            "auto",
            "VibeVoice runs on this device: cpu, cuda or cuda:N for an NVIDIA card, or mps for an "
            "Apple chip. A GPU is preferred unless you choose.",
        ): vol.All(
            vol.Match(r"(auto|cpu|mps|cuda(:\d+)?)\Z"), msg="must be auto, cpu, cuda, cuda:N or mps"
        ),
        _setting(
            "precision",
            "auto",
            "Fewer bits need less memory and time. The default suits the device; int8 and int4 "
            "are for CPUs, and the others need torch.",
        ): one_of("auto", "float32", "bfloat16", "float16", "int8", "int4"),
        _setting(
            "threads", default_threads, "The engines may use this many processor cores."
        ): Between(int, 1, 256),
        _setting(
            "steps", 5, "VibeVoice refines its sound this many times. Fewer steps are faster."
        ): Between(int, 1, 50),
        _setting(
            "cfg",
            None,
            "Higher values keep VibeVoice more strictly to the text and the voice. Left empty, it "
            "is 1.5 for English and 3 for other languages.",
        ): Between(float, 0, 10, optional=True),
        _setting(
            "solver",
            "ode",
            "VibeVoice refines its sound by this method; sde adds randomness at each step.",
        ): one_of("ode", "sde"),
        _setting(
            "max_concurrent", 4, "Each engine speaks at most this many replies at once."
        ): Between(int, 1, 1024),
        _field("max_queue", "This many more replies may wait for each engine."): Between(
            int, 0, 1024
        ),
        _field(
            "fallback_after_s", "The next engine takes over when one is this many seconds late."
        ): Between(float, 0.5, 60),
        _field(
            "pacing",
            "Makes a slow machine pause between sentences, and hands over to the next engine if "
            "it is far too slow.",
        ): switch,
        _field(
            "idle_unload_s",
            "An engine frees its memory after this many seconds without use; 0 means never.",
        ): Between(int, 0, 86_400),
        _setting(
            "cache",
            True,
            "Stores replies, so that a repeat starts at once. Pinned takes play either way.",
        ): switch,
        _field("cache_mb", "The cache holds at most this many megabytes."): Between(
            int, 1, 100_000
        ),
        _field(
            "render_ahead",
            "Prepares your phrases and common replies while idle. A paid remote charges for this.",
        ): switch,
        _field(
            "stt",
            "A Wyoming speech-to-text server at this tcp://HOST:PORT checks short takes. Misheard "
            "ones are made again.",
        ): OrOff(checks.wyoming_server),
        _field("speed", "Changes how fast the voice talks, at the same pitch."): Between(
            float, 0.5, 2
        ),
        _field(
            "loudness", "Brings every voice to this level, in LUFS. Nearer to zero is louder."
        ): OrOff(Between(float, -30, -10)),
        _field(
            "compress", "Evens out loud and soft syllables, for small speakers and noisy rooms."
        ): switch,
        _field("trim", "Cuts the silence that an engine leaves before and after speech."): switch,
        _field("crossfade_ms", "Pieces of audio fade into each other for this long."): Between(
            int, 0, 200
        ),
        _field("sentence_gap_ms", "The voice pauses for this long between sentences."): Between(
            int, 0, 2000
        ),
        _field(
            "lead_in_ms",
            "Adds silence before a reply. Raise it if your speaker cuts off the first word.",
        ): Between(int, 0, 5000),
        _field(
            "tail_ms",
            "Adds silence after a reply. Raise it if your speaker cuts off the last word.",
        ): Between(int, 0, 5000),
        _field("sample_rate", "Audio is sent with this many samples a second."): Between(
            int, 8000, 48_000
        ),
        _field("chunk_ms", "Audio is sent in pieces of this length, or else as it is made."): OrOff(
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
