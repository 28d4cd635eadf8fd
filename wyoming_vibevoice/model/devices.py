"""From the `--device` and `--precision` settings to kernels."""

import torch

from wyoming_vibevoice.errors import ModelError
from wyoming_vibevoice.model.cpu.kernels import Int8Kernels
from wyoming_vibevoice.model.kernels import Kernels


def choose_kernels(device_name: str, precision: str, threads: int) -> Kernels:
    device = _find_device("cpu" if (device_name, precision) == ("auto", "int8") else device_name)
    if precision == "auto":
        precision = _best_precision(device)
    if precision != "int8":
        return Kernels(device, precision)
    if device.type != "cpu":
        raise ModelError(f"int8 runs on the CPU only; choose another precision for {device}")
    return Int8Kernels(threads)


def share_cores(kernels: Kernels, threads: int) -> None:
    """Give the threads to whoever does the products: two spinning pools starve each other."""
    torch.set_num_threads(1 if isinstance(kernels, Int8Kernels) else threads)


def wait_for_device(device: torch.device) -> None:
    if device.type != "cpu":
        torch.accelerator.synchronize(device)


def _find_device(name: str) -> torch.device:
    present = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present += ["mps"] if torch.backends.mps.is_available() else []
    present += ["cpu"]
    wanted = {"auto": present[0], "cuda": "cuda:0"}.get(name, name)
    if wanted not in present:
        raise ModelError(
            f"there is no device {name}: torch {torch.__version__} sees {', '.join(present)}"
        )
    return torch.device(wanted)


def _best_precision(device: torch.device) -> str:
    if device.type == "cpu":
        return "int8"
    if device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0):
        return "bfloat16"  # older cards only emulate it
    return "float32"
