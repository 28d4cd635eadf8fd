"""Real programs for tests to talk to, each in a process of its own, on loopback."""

import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from filelock import FileLock

ROOT = Path(__file__).parent.parent
PEERS = ROOT / ".venv" / "peers"
START_S = 150
# Each test runs with the model hub and the proxies taken away.
ENVIRONMENT = dict(os.environ)


class Peer:
    """Use it in `with`. `kill` ends it at once, as a power cut would."""

    def __init__(self, name, *arguments, python=sys.executable, env=ENVIRONMENT):
        self.uri = None
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [python, *map(str, arguments)],
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=self._log,
            env=env | {"PYTHONPATH": str(PEERS / name)},
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self._log.close()

    def kill(self):
        self.process.kill()
        self.process.wait()

    @property
    def log(self):
        return Path(self._log.name).read_text(errors="replace")

    def wait_until(self, condition):
        deadline = time.monotonic() + START_S
        while not (result := condition()):
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"the peer did not start:\n{self.log}")
            time.sleep(0.05)
        return result


def install(name):
    """Once, however many test processes ask."""
    PEERS.mkdir(exist_ok=True)
    with FileLock(PEERS / f"{name}.lock"):
        subprocess.run([ROOT / "script" / "setup-peers", name], env=ENVIRONMENT, check=True)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def _listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="session")
def piper_peer_data(piper_files, tmp_path_factory):
    install("piper")
    folder = tmp_path_factory.mktemp("wyoming-piper")
    for path in piper_files:
        (folder / path.name).symlink_to(path)
    return folder


@pytest.fixture
def start_piper(piper_peer_data):
    """Call it, with any further flags, for a wyoming-piper that lives until the test ends.

    To bring one back at the same address after `kill`, pass its `port`. It has one voice
    on disk; ask for no other that it lists, or it downloads that from the real hub.
    """
    voice = next(piper_peer_data.glob("*.onnx")).stem
    common = ["--voice", voice, "--data-dir", piper_peer_data, "--local-files-only"]

    def start(*flags, port=None):
        port = port or free_port()
        uri = f"tcp://127.0.0.1:{port}"
        peer = Peer("piper", "-m", "wyoming_piper", "--uri", uri, *common, *flags)
        peer.uri, peer.port = uri, port
        running.enter_context(peer).wait_until(lambda: _listening(port))
        return peer

    with ExitStack() as running:
        yield start


@pytest.fixture(scope="session")
def whisper():
    """The URI of a Wyoming speech-to-text server. The model is downloaded once and kept."""
    install("whisper")
    with Peer("whisper", ROOT / "script" / "tools" / "whisper_server.py") as peer:
        yield peer.wait_until(lambda: re.search(r"Whisper on (\S+)\n", peer.log))[1]
