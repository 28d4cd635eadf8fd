"""Each question is asked in a process of its own, on a machine that a scratch folder makes up."""

import ast
import re
import shlex
import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement

from tests.made_up_machine import ROOT, MadeUpMachine
from wyoming_vibevoice.model.backends import requirements

ASK = """
import sys
import wyoming_vibevoice.model.backends.requirements as r
from wyoming_vibevoice.errors import ModelError
{before}
try:
    print(repr({question}))
except ModelError as error:
    print(repr(str(error)))
"""
APPLE = "sys.platform = 'darwin'; r.platform.machine = lambda: '{}'"


@pytest.fixture
def machine(tmp_path):
    return MadeUpMachine(tmp_path)


@pytest.fixture
def ask(machine):
    def ask(question, before=""):
        # Without site-packages, as script/setup has it at first.
        command = [sys.executable, "-S", "-c", ASK.format(question=question, before=before)]
        env = machine.env | {"PYTHONPATH": str(machine.packages)}
        return ast.literal_eval(subprocess.check_output(command, cwd=ROOT, env=env, text=True))

    return ask


@pytest.mark.parametrize(
    ("device", "precision", "needs", "wants_with_a_gpu"),
    [
        ("auto", "auto", False, True),
        ("auto", "int8", False, False),
        ("auto", "int4", False, False),
        ("cpu", "auto", False, False),
        ("cuda", "int8", False, False),  # a mistake that torch would not mend
        ("auto", "float16", True, True),
        ("cpu", "float32", True, True),
        ("cpu", "bfloat16", True, True),
        ("cuda:1", "auto", True, True),
        ("mps", "auto", True, True),
    ],
)
def test_which_settings_call_for_torch(device, precision, needs, wants_with_a_gpu, monkeypatch):
    assert requirements.needs_torch(device, precision) == needs
    monkeypatch.setattr(requirements, "gpu_present", lambda: False)
    assert requirements.wants_torch(device, precision) == needs
    monkeypatch.setattr(requirements, "gpu_present", lambda: True)
    assert requirements.wants_torch(device, precision) == wants_with_a_gpu


@pytest.mark.parametrize(
    ("build", "cuda", "cards", "present"),
    [
        (None, 13000, [75], True),
        ("cpu", 13010, [61, 120], True),
        (None, 13000, [], False),
        (None, 13000, [37], False),  # any build would be 5 GB for nothing
        ("cpu", 11080, [86], False),
        ("cpu", 12060, [120], False),
        ("cuda", 12060, [61], True),
        ("cuda", 13000, [], False),
    ],
)
def test_an_nvidia_card_counts_if_torch_can_use_it(machine, ask, build, cuda, cards, present):
    machine.install_torch(build)
    machine.install_driver(cards, cuda)
    assert ask("r.gpu_present()") == present


def test_a_card_too_small_for_the_model_does_not_count(machine, ask):
    machine.install_driver([61], gb=2)
    assert ask("r.gpu_present()") is False


@pytest.mark.parametrize("start", ["return 100", "__builtin_trap()", "for (;;) sleep(1)"])
def test_a_driver_that_fails_crashes_or_hangs_is_no_gpu(machine, ask, start):
    machine.install_driver([86], start=start)
    assert ask("r.gpu_present()", "r._DRIVER_TIMEOUT_S = 1") is False


def test_the_driver_is_started_once_and_never_in_the_server(machine, ask, tmp_path):
    starts = tmp_path / "starts"
    machine.install_driver([86], start=f'fprintf(fopen("{starts}", "a"), "%d ", getpid())')
    *answers, server = ask("(r.gpu_present(), r.gpu_present(), r.os.getpid())")
    [starter] = starts.read_text().split()
    assert all(answers) and int(starter) != server


def test_without_a_driver_no_process_is_started(ask):
    before = "r._CUDA_DRIVER = 'libabsent.so'; r.subprocess.check_output = None"
    assert ask("r.gpu_present()", before) is False


@pytest.mark.parametrize("build", [None, "cpu", "cuda", "hip"])
def test_amd_graphics_count_only_with_the_rocm_build(machine, ask, build, tmp_path):
    machine.install_torch(build)
    before = f"r._AMD_DEVICE = {str(tmp_path / 'kfd')!r}"
    assert ask("r.gpu_present()", before) is False
    (tmp_path / "kfd").touch()
    assert ask("r.gpu_present()", before) == (build == "hip")


def test_a_mac_has_a_gpu_unless_it_is_intels_and_the_plain_build_sees_it(machine, ask):
    both = "(r.gpu_present(), r.torch_sees_gpus())"
    assert ask(both, APPLE.format("arm64")) == (True, False)
    machine.install_torch("cpu")
    assert ask(both, APPLE.format("arm64")) == (True, True)
    assert ask(both, APPLE.format("x86_64")) == (False, False)


@pytest.mark.parametrize("build", [None, "cpu", "cuda", "hip"])
def test_the_build_is_told_without_an_import(machine, ask, build):
    machine.install_torch(build)
    assert ask("r.torch_sees_gpus()") == (build in ("cuda", "hip"))


@pytest.mark.skipif(sys.platform != "linux", reason="Apple's build names no GPU")
def test_the_real_torch_agrees():
    import torch

    assert requirements.torch_sees_gpus() == bool(torch.version.cuda or torch.version.hip)


def test_a_folder_left_by_an_uninstall_is_no_torch(machine, ask):
    (machine.packages / "torch" / "lib").mkdir(parents=True)
    assert "not installed" in ask("r.require_torch('cpu', 'float32')")


def test_a_checkout_is_told_to_run_its_own_setup(ask):
    command = ask("r.install_command()", f"sys.prefix = {str(ROOT / '.venv')!r}")
    assert shlex.split(command) == [str(ROOT.resolve() / "script/setup"), "gpu"]


@pytest.mark.parametrize(
    ("build", "cuda", "cards", "index"),
    [
        (None, 13000, [], "cpu"),
        (None, 13000, [86], None),
        ("cpu", 13000, [86], None),
        (None, 13000, [61], "cu126"),
        ("cuda", 12020, [86], "cu126"),
        (None, 12090, [120], "cpu"),
    ],
)
def test_any_other_environment_is_told_the_build_for_its_driver_and_card(
    machine, ask, tmp_path, build, cuda, cards, index
):
    machine.install_torch(build)
    machine.install_driver(cards, cuda)
    command = ask("r.install_command()", f"sys.prefix = {str(tmp_path / '.venv')!r}")
    flags = ["--index-url", f"https://download.pytorch.org/whl/{index}"] if index else []
    flags += ["--force-reinstall"] if build else []
    assert shlex.split(command) == [sys.executable, "-m", "pip", "install", "torch==2.13.0", *flags]


def test_the_release_for_gpus_is_the_same_everywhere(ask):
    pinned = ask("r.pip_arguments()")[0]
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    [extra] = project["optional-dependencies"]["gpu"]
    assert pinned.removeprefix("torch==") in Requirement(extra).specifier
    for path in ("deploy/cuda.Dockerfile", "docs/install.md"):
        assert set(re.findall(r"torch==[\d.]+", (ROOT / path).read_text())) == {pinned}


@pytest.mark.parametrize(
    ("device", "precision", "start", "way_out"),
    [
        ("cpu", "float32", "precision float32 needs", "set precision to auto"),
        ("cuda", "auto", "device cuda needs", "set device to auto"),
        ("mps", "float16", "device mps with precision float16", "set device and precision to"),
    ],
)
def test_the_error_names_the_setting_and_the_command(
    machine, ask, device, precision, start, way_out
):
    question = f"r.require_torch({device!r}, {precision!r})"
    error, command = ask(question), ask("r.install_command()")
    assert error.startswith(start) and way_out in error and error.endswith(command)
    assert ("no GPU" in error) == (device != "cpu")
    machine.install_torch("cpu")
    assert ask(question) is None


def test_a_gpu_without_torch_is_no_error(machine, ask):
    machine.install_driver([86])
    assert ask("(r.wants_torch('auto', 'auto'), r.require_torch('auto', 'auto'))") == (True, None)


def test_the_add_on_is_told_to_change_the_setting(ask, tmp_path):
    (tmp_path / "venv").mkdir()
    [mark] = [line for line in (ROOT / "Dockerfile").read_text().split("&&") if "touch " in line]
    (tmp_path / mark.split()[1]).touch()
    error = ask("r.require_torch('auto', 'float32')", f"sys.prefix = {str(tmp_path / 'venv')!r}")
    assert "set precision to auto on the add-on's page" in error and "install" not in error
