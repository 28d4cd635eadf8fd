"""From the `--device` setting to a device that works, and what is best on it."""

import logging
import os
from pathlib import Path

import numpy as np
import torch

from wyoming_vibevoice.errors import DeviceLostError, ModelError
from wyoming_vibevoice.model.backends.memory import is_out_of_memory
from wyoming_vibevoice.model.backends.requirements import LEAST_GPU_BYTES, install_command
from wyoming_vibevoice.model.backends.torch.backend import TorchBackend
from wyoming_vibevoice.model.network.backend import LinearSpec, Norm, Span
from wyoming_vibevoice.model.network.config import StackConfig
from wyoming_vibevoice.restart import has_restarted

_LOGGER = logging.getLogger(__name__)

_TRIAL_TOLERANCE = 0.03  # of the result; bfloat16 rounds to a tenth of that

_have_worked: set[str] = set()  # in this process


def find_device(name: str) -> torch.device:
    """`auto` is the first GPU that works, or else the CPU."""
    gpus = _gpus()
    if name == "auto":
        return torch.device(next((gpu for gpu in gpus if not _why_unfit(gpu)), "cpu"))
    wanted = "cuda:0" if name == "cuda" else name
    if wanted not in (present := [*gpus, "cpu"]):
        raise ModelError(
            f"there is no device {name}: torch {torch.__version__} sees {', '.join(present)}"
        )
    if wanted != "cpu" and (fault := _fault(wanted)):
        raise ModelError(fault)
    return torch.device(wanted)


def why_no_gpu() -> str:
    """For when `auto` has taken the CPU."""
    causes = filter(None, map(_why_unfit, _gpus()))
    return next(causes, f"torch {torch.__version__} does not see it. {_advice()}")


def best_precision(device: torch.device) -> str:
    if device.type == "cuda":
        return "bfloat16" if _has_bfloat16(device) else "float16"
    return "float32"


def best_backend(device: torch.device, precision: str, threads: int, folder: Path) -> TorchBackend:
    """With fused kernels where they work. They are compiled once, into `folder`."""
    plain = TorchBackend(device, precision, threads)
    if not (device.type == "cuda" and torch.version.cuda and _has_bfloat16(device)):
        return plain
    if has_restarted():
        _LOGGER.warning("Running without fused kernels, in case they made the GPU stop working")
        return plain
    os.environ.setdefault("TRITON_CACHE_DIR", str(folder))
    try:
        from wyoming_vibevoice.model.backends.torch.fused import FusedBackend

        got, wanted = trial(FusedBackend(device, precision)), trial(TorchBackend(device, precision))
        if not (got - wanted).norm() <= _TRIAL_TOLERANCE * wanted.norm():
            raise ModelError("their results are wrong on this card")
    except Exception as error:  # Triton's have no common base
        _LOGGER.warning(
            "Running without fused kernels, which is slower. They need Triton, a C compiler and "
            "Python's headers (Debian: apt install gcc python3-dev), and failed with: %s",
            _first_line(error),
        )
        return plain
    return FusedBackend(device, precision, threads)


def trial(backend: TorchBackend) -> torch.Tensor:
    """A made-up layer, which takes as much of the card as any kernel does."""
    config, generator = StackConfig(1, 128, 128, 2, 1, 1e-6, 1e6), np.random.default_rng(0)

    def noise(*shape: int) -> torch.Tensor:
        return backend.array(generator.standard_normal(shape, np.float32))

    weight = generator.standard_normal((512, 512), np.float32) / 20
    x, norm = noise(3, 512), Norm(noise(512), config.norm_eps)
    spec = LinearSpec("", (512, 512), lambda: weight, backend.precision, None, norm, "swiglu")
    caches = backend.new_caches(config, 1, 32)
    caches.begin(0, noise(*config.cache_shape(20)), 0)
    span = Span(backend.array(np.array([0])), backend.array(np.array([[20, 21, 22]])))
    attend = caches.attention([span], noise(3, 64).sin(), 32)
    return torch.as_tensor(attend(backend.linear(spec)(x), 0), dtype=torch.float32)


def _gpus() -> list[str]:
    """These include cards that the driver or this build of torch cannot run."""
    cards = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    return cards + ["mps"] * torch.backends.mps.is_available()


def _why_unfit(gpu: str) -> str | None:
    if fault := _fault(gpu):
        return fault
    if gpu != "mps" and (size := torch.cuda.mem_get_info(gpu)[1]) < LEAST_GPU_BYTES:
        return f"{gpu} has only {size / 1e9:.1f} GB of memory."
    return None


def _fault(gpu: str) -> str | None:
    try:
        _run_a_kernel(gpu)
    except Exception as error:
        cause = _first_line(error)
        if is_out_of_memory(error):
            return f"{gpu} has no memory free."
        if gpu in _have_worked:  # CUDA never forgets such an error
            raise DeviceLostError(f"{gpu} has stopped working: {cause}") from error
        return f"{gpu} does not work with torch {torch.__version__}: {cause}. {_advice()}"
    _have_worked.add(gpu)
    return None


def _run_a_kernel(gpu: str) -> None:
    ones = torch.ones(16, 16, device=gpu)
    (ones @ ones).sum().item()


def _has_bfloat16(device: torch.device) -> bool:
    return torch.cuda.get_device_capability(device) >= (8, 0)  # older cards only emulate it


def _advice() -> str:
    return f"Update the card's driver, or install the torch that suits it: {install_command()}"


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".")[:300] or type(error).__name__
