"""What scripts and configurations rely on."""

import asyncio
import io
import json
import re
from argparse import _SubParsersAction
from contextlib import redirect_stdout
from unittest.mock import patch

import pytest
from ruamel.yaml import YAML

from tests.surface.describing import ROOT, accepted, in_source, keys_of
from wyoming_vibevoice import errors
from wyoming_vibevoice.cli import flags, main, text
from wyoming_vibevoice.settings import SCHEMA
from wyoming_vibevoice.settings.json_schema import json_schema
from wyoming_vibevoice.settings.source import VARIABLES


def commands_and_flags():
    def arguments(parser):
        for place, action in enumerate(parser._get_positional_actions(), 1):
            if not isinstance(action, _SubParsersAction):
                yield f"argument {place}{action.nargs or ''}"
                yield from (f"argument {place} = {choice}" for choice in action.choices or ())
        for action in parser._get_optional_actions():
            value = {0: "", None: " VALUE"}.get(action.nargs, f" VALUE{action.nargs}")
            required = " (required)" * action.required
            yield from (flag + value + required for flag in action.option_strings)

    parser = flags._build_parser(list(flags.COMMANDS))
    [commands] = (action.choices for action in parser._get_positional_actions())
    own = {name: set(arguments(subparser)) for name, subparser in commands.items()}
    everywhere = set(arguments(parser)).intersection(*own.values())
    found = [*own, *(f"every command: {line}" for line in everywhere)]
    for name, lines in (own | {"without a command:": set(arguments(parser))}).items():
        found += [f"{name} {line}" for line in lines - everywhere]
    return found


def exit_statuses_and_output(data_dir):
    words = ["text", "Hi.", "--json", f"--data-dir={data_dir}"]
    with redirect_stdout(io.StringIO()) as printed:
        found = [f"{main(words)}: success"]
    found += [f"text --json prints {key}" for key in keys_of(json.loads(printed.getvalue()))]
    with pytest.raises(SystemExit) as refusal:
        main(["--no-such-flag"])
    found.append(f"{refusal.value.code}: an unknown flag")
    for cause, error in {
        "a failure": errors.ModelError,
        "a bad flag or setting": errors.SettingsError,
        "SIGINT": KeyboardInterrupt,
        "SIGTERM": asyncio.CancelledError,
    }.items():
        with patch.object(text, "run", side_effect=error):
            found.append(f"{main(words)}: {cause}")
    return found


def environment_variables():
    constants = dict(in_source(r'(?m)^(\w+) = "(\w+)"$'))
    read = in_source(r'(?:environ\.get|getenv)\("?(\w+)') + in_source(r'environ\["?(\w+)"?\](?! =)')
    others = ["_RESTARTED_AT", "VARIABLES"]  # the server leaves the first for itself
    return [*VARIABLES.values(), *(constants.get(n, n) for n in read if n not in others)]


def settings():
    return accepted("", json_schema(SCHEMA))


def add_on():
    manifest = YAML(typ="safe").load(ROOT / "config.yaml")
    found = [f"slug {manifest['slug']}", *(f"port {port}" for port in manifest["ports"])]
    for name, kind in manifest["schema"].items():
        if choices := re.fullmatch(r"list\((.*)\)", kind):
            found += [f"{name} = {choice}" for choice in choices[1].split("|")]
        else:
            found.append(f"{name}: {kind}")
    return found
