"""The argument parser. Flags for settings come from their schema."""

import argparse
from collections.abc import Sequence
from typing import Protocol

import voluptuous as vol

from wyoming_vibevoice import __version__
from wyoming_vibevoice.cli import bench, doctor, say, serve, voices
from wyoming_vibevoice.settings import SCHEMA, Settings, flag, make_settings


class Command(Protocol):
    """A module, whose docstring is its help."""

    def add_flags(self, parser: argparse.ArgumentParser) -> None: ...

    async def run(self, settings: Settings, options: argparse.Namespace) -> int: ...


COMMANDS: dict[str, Command] = {
    "serve": serve,
    "say": say,
    "voices": voices,
    "doctor": doctor,
    "bench": bench,
}


def parse(argv: Sequence[str] | None) -> tuple[Command, Settings, argparse.Namespace]:
    options = build_parser().parse_args(argv, argparse.Namespace(debug=False))
    given = {name: value for name, value in vars(options).items() if name in SCHEMA.schema}
    return COMMANDS[options.command or "serve"], make_settings(given), options


def build_parser() -> argparse.ArgumentParser:
    # Flags that are not given stay unset, so that they may stand before or after the command.
    common = argparse.ArgumentParser(add_help=False, argument_default=argparse.SUPPRESS)
    settings = common.add_argument_group("settings")
    for setting in SCHEMA.schema:
        _add_setting(settings, setting)
    settings.add_argument("--debug", action="store_true", help="log more, spoken text included")

    parser = argparse.ArgumentParser(
        "wyoming-vibevoice",
        description="A natural, local, streaming voice for Home Assistant.",
        parents=[common],
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(dest="command", title="commands", metavar="COMMAND")
    for name, command in COMMANDS.items():
        about = command.__doc__
        command.add_flags(
            subparsers.add_parser(
                name, help=about, description=about, parents=[common], allow_abbrev=False
            )
        )
    return parser


def _add_setting(group: "argparse._ArgumentGroup", setting: vol.Optional) -> None:
    name, about = str(setting), str(setting.description)
    default = setting.default() if callable(setting.default) else None
    if default is True:
        group.add_argument(
            flag(f"no_{name}"), dest=name, action="store_false", help=f"do not {about}"
        )
    else:
        about = about if default is None else f"{about} (default: {default})"
        group.add_argument(flag(name), help=about.replace("%", "%%"))
