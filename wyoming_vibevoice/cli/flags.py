"""The argument parser. Flags for settings come from their schema."""

import argparse
import importlib
import re
import sys
from collections.abc import Sequence
from typing import Protocol, cast

import voluptuous as vol

from wyoming_vibevoice import __version__
from wyoming_vibevoice.errors import SettingsError
from wyoming_vibevoice.settings import (
    SCHEMA,
    BadSetting,
    Settings,
    SettingsSource,
    flag,
    make_settings,
)


class Command(Protocol):
    """A module of this package."""

    def add_flags(self, parser: argparse.ArgumentParser) -> None: ...

    async def run(self, settings: Settings, options: argparse.Namespace) -> int: ...


COMMANDS = {
    "serve": "run the Wyoming and HTTP servers (the default)",
    "say": "speak one text into an audio file",
    "text": "show what would be spoken",
    "voices": "list the voices",
    "phrases": "list phrases, make takes and pin one",
    "settings": "list the settings, or change the settings file",
    "doctor": "check this machine and its files, without the network",
    "bench": "measure speed and memory",
}
_RUN_WITH_A_BAD_FILE = ("settings", "doctor")
_TEXT_WITH_A_DASH = re.compile(r"-[^-a-zA-Z]|--[^a-zA-Z]")


def parse(argv: Sequence[str] | None) -> tuple[Command, Settings, argparse.Namespace]:
    words = sys.argv[1:] if argv is None else argv
    # argparse takes "-5°C" for a flag, but not " -5°C".
    shielded = {f" {word}": word for word in words if _TEXT_WITH_A_DASH.match(word)}
    words = [f" {word}" if f" {word}" in shielded else word for word in words]
    options = _build_parser(words).parse_args(words, argparse.Namespace(debug=False))
    for name, value in vars(options).items():
        if isinstance(value, str):
            setattr(options, name, shielded.get(value, value))
        elif isinstance(value, list):
            setattr(options, name, [shielded.get(item, item) for item in value])
    given = {name: value for name, value in vars(options).items() if name in SCHEMA.schema}
    options.source, options.settings_error = SettingsSource(given), None
    return _import(options.command or "serve"), _read_settings(options), options


def _read_settings(options: argparse.Namespace) -> Settings:
    source: SettingsSource = options.source
    try:
        return source.read()
    except SettingsError as error:
        in_flag = isinstance(error, BadSetting) and error.subject == flag(error.name)
        if in_flag or options.command not in _RUN_WITH_A_BAD_FILE:
            raise
        options.settings_error = error
    try:
        return make_settings(source.flags)
    except BadSetting:  # --engine names a remote, which may be in that file
        return make_settings({**source.flags, "engine": "auto"})


def _import(name: str) -> Command:
    return cast(Command, importlib.import_module(f"{__package__}.{name}"))


def _build_parser(words: Sequence[str]) -> argparse.ArgumentParser:
    # Flags that are not given stay unset, so that they may stand before or after the command.
    common = argparse.ArgumentParser(add_help=False, argument_default=argparse.SUPPRESS)
    settings = common.add_argument_group("settings")
    for setting in SCHEMA.schema:
        _add_setting(settings, setting)
    settings.add_argument(
        "--debug", action="store_true", help="Logs more, including the spoken text."
    )

    parser = argparse.ArgumentParser(
        "wyoming-vibevoice",
        description="A natural, local, streaming voice for Home Assistant.",
        parents=[common],
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(dest="command", title="commands", metavar="COMMAND")
    for name, about in COMMANDS.items():
        subparser = subparsers.add_parser(
            name, help=about, description=about, parents=[common], allow_abbrev=False
        )
        if name in words:  # importing every command would take a second
            _import(name).add_flags(subparser)
    return parser


def _add_setting(group: "argparse._ArgumentGroup", setting: vol.Optional) -> None:
    name, about = str(setting), str(setting.description)
    default = setting.default() if callable(setting.default) else None
    if isinstance(default, bool):
        about = f"{about} (default: {'on' if default else 'off'})"
        group.add_argument(flag(name), action=argparse.BooleanOptionalAction, help=about)
    elif name == "remotes":
        about = f"{about} Repeat the flag for each."
        group.add_argument(flag(name), dest=name, action=_Collect, metavar="NAME=URL", help=about)
    elif name == "presets":
        group.add_argument(flag(name), metavar="JSON", help=f"{about} Give a list of them in JSON.")
    else:
        about = about if default is None else f"{about} (default: {default})"
        group.add_argument(flag(name), help=about.replace("%", "%%"))


class _Collect(argparse.Action):
    """Unlike "append", it keeps the values from before the command's name too."""

    seen: tuple[object, ...] = ()

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: object,
        option_string: str | None = None,
    ) -> None:
        self.seen += (values,)
        setattr(namespace, self.dest, self.seen)
