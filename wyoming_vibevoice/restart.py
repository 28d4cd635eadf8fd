"""Starts this process afresh, which is the only way to get a lost GPU back."""

import os
import sys
import time
from typing import NoReturn

RESTART_EVERY_S = 600.0  # at most, so that a GPU that keeps failing leaves the fallback in peace
_RESTARTED_AT = "VIBEVOICE_RESTARTED_AT"  # in the environment, which the new process inherits


def has_restarted() -> bool:
    return _RESTARTED_AT in os.environ


def may_restart() -> bool:
    since_s = time.monotonic() - float(os.environ.get(_RESTARTED_AT, "-inf"))
    return since_s >= RESTART_EVERY_S


def restart() -> NoReturn:
    """Under the same process id, so that a service manager or container notices nothing."""
    os.environ[_RESTARTED_AT] = str(time.monotonic())
    os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])
