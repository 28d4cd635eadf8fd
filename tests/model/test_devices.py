import platform
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from tests.support import local_settings
from wyoming_vibevoice.errors import DeviceLostError, ModelError
from wyoming_vibevoice.machine import cpu_advice
from wyoming_vibevoice.model.backends import choice, requirements
from wyoming_vibevoice.model.backends.cpu import targets
from wyoming_vibevoice.model.backends.torch import devices
from wyoming_vibevoice.model.backends.torch.backend import TorchBackend


@pytest.fixture
def choose(tmp_path):
    def choose(**values):
        backend = choice.choose_backend(local_settings(tmp_path, **values), tmp_path / "none")
        return backend.device, backend.precision

    return choose


@pytest.fixture
def gpu(monkeypatch):
    """The machine has one, and a build of torch for it."""
    monkeypatch.setattr(requirements, "gpu_present", lambda: True)
    monkeypatch.setattr(choice, "torch_sees_gpus", lambda: True)
    card = SimpleNamespace(failure=None, size=8e9)

    def run_a_kernel(name):
        if card.failure:
            raise card.failure

    monkeypatch.setattr(devices, "_run_a_kernel", run_a_kernel)
    monkeypatch.setattr(devices, "_have_worked", set())
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (8, 6))
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (card.size, card.size))
    return card


@pytest.mark.parametrize(
    ("capability", "mps", "device", "precision"),
    [
        ((8, 6), False, "cuda:0", "bfloat16"),
        ((7, 5), False, "cuda:0", "float16"),
        (None, True, "mps", "float32"),
        (None, False, "cpu", "int8"),
    ],
)
def test_auto_picks_by_device(choose, gpu, monkeypatch, caplog, capability, mps, device, precision):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: int(bool(capability)))
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    for rounded in ("int8", "int4"):
        assert choose(device="auto", precision=rounded) == ("cpu", rounded)
    assert choose(device="auto") == (device, precision)
    assert ("does not see it" in caplog.text) == (device == "cpu")


def test_a_card_that_cannot_run_a_kernel_leaves_the_cpu_and_advice(choose, gpu, caplog):
    gpu.failure = RuntimeError("CUDA error: no kernel image is available\nSearch for ...")
    assert choose(device="auto") == ("cpu", "int8")
    assert "no kernel image is available. Update" in caplog.text
    assert requirements.install_command() in caplog.text
    with pytest.raises(ModelError, match=r"cuda:0 does not work with torch .*no kernel image"):
        choose(device="cuda")


def test_a_small_card_is_used_only_when_it_is_named(choose, gpu, caplog):
    gpu.size = 2e9
    assert choose(device="auto") == ("cpu", "int8")
    assert "cuda:0 has only 2.0 GB" in caplog.text
    assert choose(device="cuda") == ("cuda:0", "bfloat16")


def test_a_card_that_stops_working_is_lost_but_a_full_one_is_not(choose, gpu):
    assert choose(device="auto") == ("cuda:0", "bfloat16")
    gpu.failure = torch.OutOfMemoryError()
    assert choose(device="auto") == ("cpu", "int8")
    gpu.failure = RuntimeError("CUDA error: an illegal memory access was encountered")
    with pytest.raises(DeviceLostError, match="illegal memory access"):
        choose(device="auto")


def test_kernels_that_cannot_be_built_leave_the_plain_ones(gpu, monkeypatch, tmp_path, caplog):
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setitem(sys.modules, "triton", None)
    backend = devices.best_backend(torch.device("cuda:0"), "bfloat16", 1, tmp_path)
    assert type(backend) is TorchBackend
    assert "without fused kernels" in caplog.text


def test_a_gpu_without_its_torch_is_reported_with_the_command(choose, gpu, monkeypatch, caplog):
    monkeypatch.setattr(choice, "torch_sees_gpus", lambda: False)
    assert choose(device="auto") == ("cpu", "int8")
    assert requirements.install_command() in caplog.text


def test_a_device_that_is_not_there_is_named(choose):
    with pytest.raises(ModelError, match=r"no device cuda:99: torch .* sees .*cpu"):
        choose(device="cuda:99")


def test_int4_on_a_gpu_is_refused(choose):
    with pytest.raises(ModelError, match="int4 runs on the CPU only"):
        choose(device="cuda", precision="int4")


def test_the_second_card_is_the_one_that_is_asked_about(choose, gpu, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda card: (8 - card.index, 0))
    assert choose(device="cuda:1") == ("cuda:1", "float16")


@pytest.mark.parametrize("precision", ["auto", "int4"])
def test_a_first_start_on_a_cpu_imports_neither_torch_nor_llvm(tiny, tmp_path, precision):
    flags = ["--model", tiny, "--data-dir", tmp_path, "--device=cpu", f"--precision={precision}"]
    say = ["say", "Hi there.", "--engine=vibevoice", "-o", tmp_path / "a.wav", *flags]
    command = [sys.executable, "-X", "importtime", "-m", "wyoming_vibevoice", *say]
    said = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = set(re.findall(r"\| +(\w+)$", said.stderr, re.M))
    assert "numpy" in imported
    assert not imported & {"torch", "llvmlite"}


@pytest.mark.parametrize(
    ("machine", "flags", "target"),
    [
        ("x86_64", "sse2 avx2 fma avx512f avx512bw avx512dq avx512vl avx512_vnni", "avx512-vnni"),
        ("x86_64", "sse2 avx2 fma avx512f avx512bw avx512dq avx512vl", "avx2"),
        ("x86_64", "sse2 avx2 fma avx_vnni", "avx-vnni"),
        ("x86_64", "sse2 avx", "sse2"),
        ("aarch64", "fp asimd asimddp", "neon-dot"),
        ("aarch64", "fp asimd", "neon"),
    ],
)
def test_each_cpu_gets_the_best_kernels_that_it_can_run(monkeypatch, machine, flags, target):
    label = "flags\t\t" if machine == "x86_64" else "Features\t"
    cpuinfo = f"processor\t: 0\n{label}: {flags}\nvmx flags\t: ept\n\n" * 2
    monkeypatch.setattr(platform, "machine", lambda: machine)
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setattr(Path, "read_text", lambda _: cpuinfo)
    assert targets.usable_targets()[0].name == target
    assert ("Proxmox" in (cpu_advice() or "")) == (target == "sse2")


def test_another_kind_of_processor_is_named(monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "armv7l")
    with pytest.raises(ModelError, match="this one is armv7l"):
        targets.usable_targets()
