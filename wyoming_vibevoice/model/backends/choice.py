"""From the `device` and `precision` settings to a backend. torch is imported only if it is used."""

import functools
import gc
import logging
from pathlib import Path

from wyoming_vibevoice.errors import ModelError
from wyoming_vibevoice.model.backends.cpu.backend import CpuBackend
from wyoming_vibevoice.model.backends.cpu.converted import ConvertedWeights
from wyoming_vibevoice.model.backends.cpu.targets import usable_targets
from wyoming_vibevoice.model.backends.requirements import (
    install_command,
    needs_torch,
    require_torch,
    torch_sees_gpus,
    wants_torch,
)
from wyoming_vibevoice.model.network.backend import Backend
from wyoming_vibevoice.settings import Settings

_LOGGER = logging.getLogger(__name__)


def choose_backend(settings: Settings, checkpoint: Path) -> Backend:
    name, precision = settings.device, settings.precision
    require_torch(name, precision)
    if needs_torch(name, precision) or runs_on_gpu(settings):
        from wyoming_vibevoice.model.backends.torch import devices

        _freeze_imports()
        device, kernels = devices.find_device(name), settings.data_dir / "models" / "gpu-kernels"
        precision = devices.best_precision(device) if precision == "auto" else precision
        return devices.best_backend(device, precision, settings.threads, kernels)
    if name not in ("auto", "cpu"):
        raise ModelError(f"{precision} runs on the CPU only; choose another precision for {name}")
    if notice := idle_gpu_notice(settings):
        _LOGGER.warning("%s", notice)
    target = usable_targets()[0]
    converted = ConvertedWeights(settings.data_dir, checkpoint, target)
    return CpuBackend(target, precision.replace("auto", "int8"), settings.threads, converted)


@functools.cache
def _freeze_imports() -> None:
    """Or each full collection would stop all threads for 0.1 s, to go through torch's objects."""
    gc.collect()
    gc.freeze()


def runs_on_gpu(settings: Settings) -> bool:
    """May take seconds, where there is a GPU."""
    if not (wants_torch(settings.device, settings.precision) and torch_sees_gpus()):
        return False
    if settings.device != "auto":
        return settings.device != "cpu"
    from wyoming_vibevoice.model.backends.torch.devices import find_device

    return find_device("auto").type != "cpu"


def idle_gpu_notice(settings: Settings) -> str | None:
    """For a model that runs on the CPU: why `auto` left a GPU unused. May take seconds."""
    name, precision = settings.device, settings.precision
    if needs_torch(name, precision) or not wants_torch(name, precision):
        return None
    if torch_sees_gpus():
        from wyoming_vibevoice.model.backends.torch.devices import why_no_gpu

        why = why_no_gpu()
    else:
        why = f"using it takes torch's build for GPUs. Add that with: {install_command()}"
    return f"This machine has a GPU, but {why}"
