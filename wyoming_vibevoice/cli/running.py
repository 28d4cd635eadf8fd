"""Runs the command that the flags name, and turns its end into an exit status."""

import asyncio
import logging
import os
import signal
import sys
from collections.abc import Sequence

from wyoming_vibevoice.cli.flags import parse
from wyoming_vibevoice.cli.starting import EarlySignals
from wyoming_vibevoice.cli.terminal import start_logging
from wyoming_vibevoice.errors import SettingsError, SpeechError


def run_command(argv: Sequence[str] | None, early: EarlySignals) -> int:
    try:
        command, settings, options = parse(argv)
        early.release(to_a_server=options.command in (None, "serve"))
        start_logging(logging.DEBUG if options.debug else logging.INFO)
        status = asyncio.run(command.run(settings, options))
        sys.stdout.flush()
    except SpeechError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, SettingsError) else 1
    except asyncio.CancelledError:
        return 128 + signal.SIGTERM
    except BrokenPipeError:
        # Python flushes stdout once more at exit, and would complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    return status
