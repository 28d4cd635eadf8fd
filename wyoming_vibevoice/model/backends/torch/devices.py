"""From the `--device` setting to a device, and what is best on it."""

import torch

from wyoming_vibevoice.errors import ModelError


def find_device(name: str) -> torch.device:
    present = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present += ["mps"] if torch.backends.mps.is_available() else []
    present += ["cpu"]
    wanted = {"auto": present[0], "cuda": "cuda:0"}.get(name, name)
    if wanted not in present:
        raise ModelError(
            f"there is no device {name}: torch {torch.__version__} sees {', '.join(present)}"
        )
    return torch.device(wanted)


def best_precision(device: torch.device) -> str:
    if device.type == "cuda":  # cards before Ampere only emulate bfloat16
        return "bfloat16" if torch.cuda.get_device_capability(device) >= (8, 0) else "float16"
    return "float32"
