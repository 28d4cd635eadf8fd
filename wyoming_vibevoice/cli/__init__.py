"""The command line: one module a subcommand."""

import asyncio
import logging
import os
import signal
import sys
from collections.abc import Sequence

from wyoming_vibevoice.cli.flags import parse
from wyoming_vibevoice.cli.terminal import start_logging
from wyoming_vibevoice.errors import SettingsError, SpeechError


def main(argv: Sequence[str] | None = None) -> int:
    try:
        command, settings, options = parse(argv)
        start_logging(logging.DEBUG if options.debug else logging.INFO)
        status = asyncio.run(command.run(settings, options))
        sys.stdout.flush()
    except SpeechError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, SettingsError) else 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except asyncio.CancelledError:
        return 128 + signal.SIGTERM
    except BrokenPipeError:
        # Python flushes stdout once more at exit, and would complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    return status
