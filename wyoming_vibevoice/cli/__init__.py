"""The command line: one module a subcommand."""

import signal
from collections.abc import Sequence

from wyoming_vibevoice.cli.starting import EarlySignals


def main(argv: Sequence[str] | None = None) -> int:
    try:
        with EarlySignals() as early:
            from wyoming_vibevoice.cli.running import run_command  # slow, so signals come first

            return run_command(argv, early)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
