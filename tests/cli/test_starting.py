"""Signals that come while the program is still importing."""

import signal
import subprocess
import sys

import pytest

# The server's own work is left out: it would end with status 7.
SIGNAL_DURING_IMPORTS = """
import signal, sys

def hear(event, values):
    if event == "import" and values[0] == "voluptuous":
        signal.raise_signal(int(sys.argv[1]))

async def run(settings, options):
    return 7

sys.addaudithook(hear)
sys.modules["wyoming_vibevoice.cli.serve"] = serve = type(sys)("serve")
serve.run, serve.add_flags = run, lambda parser: None
from wyoming_vibevoice.cli import main
sys.exit(main(sys.argv[2:]))
"""


@pytest.mark.parametrize(
    ("number", "words", "status"),
    [
        (signal.SIGTERM, [], 0),
        (signal.SIGUSR2, ["serve"], 0),
        (signal.SIGHUP, ["serve"], 7),
        (signal.SIGINT, ["serve"], 130),
        (signal.SIGTERM, ["settings"], -signal.SIGTERM),
    ],
)
def test_an_early_signal_is_not_a_crash_and_is_not_lost(tmp_path, number, words, status):
    arguments = [str(int(number)), *words, f"--data-dir={tmp_path}"]
    command = [sys.executable, "-c", SIGNAL_DURING_IMPORTS, *arguments]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert (ended.returncode, ended.stdout, ended.stderr) == (status, "", "")
