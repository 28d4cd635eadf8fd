"""For script/run: succeeds if the program, given these arguments, wants a torch that is not there.

It says nothing about mistakes in them or in the settings file, as the program is about to.
"""

import argparse
import io
import sys
from contextlib import redirect_stderr, redirect_stdout

from wyoming_vibevoice.errors import SettingsError
from wyoming_vibevoice.model.backends import requirements


def lacks_torch(words: list[str]) -> bool:
    if requirements.torch_sees_gpus():
        return False
    try:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            return settings_ask_for_more(words) and loads_the_model(words)
    except (SettingsError, SystemExit):  # the latter also for --help and --version
        return False


def settings_ask_for_more(words: list[str]) -> bool:
    """Reads only the flags that decide it, since the whole parser is slow to import."""
    from wyoming_vibevoice.settings import SettingsSource, flag

    parser = argparse.ArgumentParser(allow_abbrev=False, argument_default=argparse.SUPPRESS)
    for name in ("device", "precision", "data_dir"):
        parser.add_argument(flag(name))
    source = SettingsSource(vars(parser.parse_known_args(words)[0]))
    values = source.stored() | source.flags
    device, precision = values.get("device") or "auto", values.get("precision") or "auto"
    if not requirements.wants_torch(device, precision):
        return False
    return not requirements.torch_installed() or (device != "cpu" and requirements.gpu_present())


def loads_the_model(words: list[str]) -> bool:
    from wyoming_vibevoice.cli.flags import parse

    _, settings, options = parse(words)
    in_order = "vibevoice" in settings.engine_order
    match options.command:
        case None | "serve":
            return in_order
        case "say":
            return in_order or (options.raw and settings.engine != "piper")
        case "phrases":
            return in_order and options.action == "takes" and options.new > 0
        case "bench":
            return settings.engine != "piper" and not options.server
    return False  # `doctor` too, which promises not to use the network


if __name__ == "__main__":
    sys.exit(not lacks_torch(sys.argv[1:]))
