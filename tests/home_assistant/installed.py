"""The server as a user without a GPU gets it: from the wheel, in a new environment, no torch."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager

from tests.home_assistant.driver import FOLDER
from tests.peers import ENVIRONMENT, ROOT, Peer

# script/setup-home-assistant brings it. It fills an environment in seconds, where pip takes long.
UV = FOLDER / "uv" / "bin" / "uv"
FIND_TORCH = "import importlib.util; print(importlib.util.find_spec('torch'))"


def install_wheel(folder):
    """Builds it from the working tree, and gives the environment."""
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder]
    subprocess.run(build, cwd=ROOT, check=True)
    [wheel], venv = folder.glob("*.whl"), folder / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)

    # Should anything require torch, fail at once and not after gigabytes of downloads.
    (constraints := folder / "constraints.txt").write_text("torch<0\n")
    install = [UV, "pip", "install", "--quiet", "--no-config", f"--python={venv}"]
    install += [f"--constraint={constraints}", f"{wheel}[piper]"]
    # Once uv has the dependencies in its cache, this needs no network.
    if subprocess.run([*install, "--offline"], env=ENVIRONMENT, capture_output=True).returncode:
        subprocess.run(install, env=ENVIRONMENT, check=True)

    found = subprocess.check_output([venv / "bin" / "python", "-I", "-c", FIND_TORCH], text=True)
    assert found.strip() == "None", f"torch is installed: {found}"
    return venv


@contextmanager
def serving(venv, *flags):
    """A server that is ready to speak, with its Wyoming `uri` and its `http` address."""
    # The command, since `python -m` would find the checkout in the working directory first.
    python, command = venv / "bin" / "python", venv / "bin" / "wyoming-vibevoice"
    local = ["--uri=tcp://127.0.0.1:0", "--http=127.0.0.1:0", "--no-zeroconf"]
    with Peer(venv, command, *local, *flags, python=python, env=os.environ) as server:
        outcome = server.wait_until(lambda: re.search("is ready|Nothing can speak", server.log))
        assert outcome[0] == "is ready", server.log
        addresses = server.wait_until(
            lambda: re.search(r"Wyoming on (\S+) and .* on (\S+)\n", server.log)
        )
        server.uri, server.http = addresses.groups()
        try:
            yield server
        finally:
            print(server.log)
