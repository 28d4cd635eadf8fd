"""When script/run and script/setup install torch, and which build. pip is made up, like the GPU."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.deploy.lending import lend, needs
from tests.made_up_machine import ROOT, MadeUpMachine, torch_files

# It notes what it is asked for, and gives the build of torch that the real one would.
PIP = f"""
import os, pathlib, sys
wanted, here = sys.argv[4:], pathlib.Path(__file__).parent
with open("pip.log", "a") as log:
    print(*wanted, file=log)
if "OFFLINE" in os.environ:
    sys.exit("no network")
if wanted[0].startswith("torch"):
    files = {torch_files("cpu")} if "cpu" in wanted[-1] else {torch_files("cuda")}
    (here / "torch").mkdir(exist_ok=True)
    for name, text in files.items():
        (here / name).write_text(text)
"""


class Checkout(MadeUpMachine):
    """One in which script/run has run before. Its program prints its arguments and its input."""

    def __init__(self, folder, dependencies):
        super().__init__(folder)
        self.root, self.data = folder / "a checkout", folder / "data" / "wyoming-vibevoice"
        self.data.mkdir(parents=True)
        shutil.copytree(ROOT / "script", self.root / "script")
        shutil.copy(ROOT / "pyproject.toml", self.root)
        (self.root / "wyoming_vibevoice").symlink_to(ROOT / "wyoming_vibevoice")
        venv = self.root / ".venv"
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
        site = Path(sysconfig.get_path("purelib", "venv", {"base": venv}))
        (site / "lent.pth").write_text(f"{self.packages}\n{dependencies}\n{self.root}\n")
        (self.packages / "pip.py").write_text(PIP)
        for name, script in {"pip": "", "wyoming-vibevoice": 'echo "$@"; cat'}.items():
            (venv / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
            (venv / "bin" / name).chmod(0o755)
        self.env["XDG_DATA_HOME"] = str(self.data.parent)
        assert self.installs("setup piper codecs vad") == [".[piper,codecs,vad]"]

    def installs(self, command, status=0, **env):
        """What pip is asked for, with torch's builds as cpu and cuda."""
        script, *words = command.split()
        (log := self.root / "pip.log").write_text("")
        self.done = done = subprocess.run(
            [self.root / "script" / script, *words],
            cwd=self.data,
            env=self.env | env,
            input="typed",
            capture_output=True,
            text=True,
        )
        assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
        assert done.stdout == (f"{' '.join(words)}\ntyped" if script == "run" else "")
        asked = [line.removeprefix("--editable ") for line in log.read_text().splitlines()]
        return [line if line[0] == "." else "cpu" if "cpu" in line else "cuda" for line in asked]


@pytest.fixture(scope="module")
def dependencies(tmp_path_factory):
    return lend(tmp_path_factory.mktemp("lent") / "packages", needs())


@pytest.fixture
def checkout(tmp_path, dependencies):
    return Checkout(tmp_path, dependencies)


def test_a_cpu_gets_no_torch(checkout):
    assert checkout.installs("run") == []
    assert checkout.done.stderr == ""


@pytest.mark.parametrize(
    "command",
    [
        "run --precision float32",
        "run say -5°C -o - --precision=bfloat16",
        "run --precision float32 phrases takes Hello --new 1",
        "run bench --precision float32",
    ],
)
def test_a_flag_that_needs_torch_gets_the_cpu_build_once(checkout, command):
    assert checkout.installs(command) == ["cpu", ".[gpu]"]
    assert checkout.installs(command) == []


def test_the_settings_file_counts_unless_a_flag_outranks_it(checkout):
    (checkout.data / "settings.yaml").write_text("precision: float32")
    assert checkout.installs("run --precision int8") == []
    assert checkout.installs("run --data-dir elsewhere") == []
    assert checkout.installs("run") == ["cpu", ".[gpu]"]


def test_a_gpu_gets_its_build_once(checkout):
    checkout.install_driver([86])
    assert checkout.installs("run") == ["cuda", ".[gpu]"]
    assert checkout.installs("run") == []


@pytest.mark.slow
def test_a_gpu_gets_nothing_for_a_run_that_would_not_use_it(checkout):
    checkout.install_driver([86])
    for words in (
        *("--help", "--version", "say --help", "--no-such-flag", "--steps 0", "--precision"),
        *("--engine piper", "--device cpu", "--precision int8"),
        *("text Hello", "voices", "settings", "doctor", "phrases list"),
        "bench --server tcp://127.0.0.1:1",
    ):
        assert checkout.installs(f"run {words}") == [], words
        assert checkout.done.stderr == ""
    for text in ("engine: piper", "steps: 0", "precision: [", "precision: [float32]"):
        (checkout.data / "settings.yaml").write_text(text)
        assert checkout.installs("run") == [], text


def test_the_cpu_build_is_replaced_once_a_gpu_is_there_and_wanted(checkout):
    assert checkout.installs("setup gpu") == ["cpu", ".[gpu]"]
    assert checkout.installs("setup gpu") == []
    checkout.install_driver([86])
    assert checkout.installs("run --device cpu --precision float32") == []
    assert checkout.installs("setup dev") == [".[dev]"]
    assert checkout.installs("run") == ["cuda", ".[gpu]"]
    assert checkout.installs("setup gpu") == []


def test_a_build_that_the_user_chose_stays(checkout):
    checkout.install_driver([86])
    checkout.install_torch("hip")
    assert checkout.installs("run") == []
    assert checkout.installs("setup gpu") == [".[gpu]"]


def test_the_tests_get_torch_without_a_gpu(checkout):
    assert checkout.installs("setup dev") == ["cpu", ".[dev]"]


def test_without_a_network_the_program_still_starts_and_the_next_run_tries_again(checkout):
    checkout.install_driver([86])
    checkout.install_torch("cpu")
    assert checkout.installs("setup gpu", status=1, OFFLINE="1") == ["cuda"]
    assert checkout.installs("run", OFFLINE="1") == ["cuda"]
    assert "no network" in checkout.done.stderr
    assert checkout.installs("run") == ["cuda", ".[gpu]"]
