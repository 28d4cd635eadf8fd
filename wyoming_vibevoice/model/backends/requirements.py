"""Whether torch is needed, whether it is there, and how to get it. Nothing here imports it.

script/setup asks this before anything is installed, so it uses only the standard library.
"""

import ctypes
import functools
import importlib.util
import os
import platform
import re
import shlex
import subprocess
import sys
from pathlib import Path

from wyoming_vibevoice.errors import ModelError

_COMPILED = ("int8", "int4")
_FLOATS = ("float32", "bfloat16", "float16")
_TORCH = "torch==2.13.0"  # the release that the tests use
_INDEX = "https://download.pytorch.org/whl/"
_ADDON_MARK = "add-on"  # a file that the add-on's Dockerfile leaves in its environment

_AMD_DEVICE = "/dev/kfd"
_CUDA_DRIVER = "libcuda.so.1"
LEAST_GPU_BYTES = 2_900_000_000  # on a smaller card, `auto` takes the CPU
# That release's builds, the default first: the least CUDA of the driver, and the cards it runs on.
_BUILDS = {
    "cu130": (13000, range(75, 1000)),
    "cu126": (12000, range(50, 100)),
}
_DRIVER_TIMEOUT_S = 30
# Prints the driver's CUDA version, then the compute capability of each card that is large enough.
_ASK_DRIVER = """
import ctypes, sys
driver = ctypes.CDLL(sys.argv[1])
def ask(function, *arguments):
    answer = ctypes.c_int()
    if function(ctypes.byref(answer), *arguments):
        sys.exit(1)
    return answer.value
if driver.cuInit(0):
    sys.exit(1)
print(ask(driver.cuDriverGetVersion))
for index in range(ask(driver.cuDeviceGetCount)):
    card = ask(driver.cuDeviceGet, index)
    major, minor = (ask(driver.cuDeviceGetAttribute, number, card) for number in (75, 76))
    size = ctypes.c_size_t()
    driver.cuDeviceTotalMem_v2(ctypes.byref(size), card)
    if size.value >= int(sys.argv[2]):
        print(10 * major + minor)
"""


def gpu_present() -> bool:
    """One that the installed torch, or else a build that we know of, can use.

    With NVIDIA's driver installed, the first call may take seconds.
    """
    if _apple_silicon():
        return True
    build = _gpu_build()
    # Every Ryzen with built-in graphics has this device, and ROCm supports few of them.
    # So it counts only for those who chose that build.
    if build == "hip" and os.access(_AMD_DEVICE, os.R_OK | os.W_OK):
        return True
    if build == "cuda":  # which may have been chosen for an older card or driver
        return bool(_nvidia_cards()[1])
    return _suitable_build() is not None


def needs_torch(device: str, precision: str) -> bool:
    return precision in _FLOATS or (device not in ("auto", "cpu") and precision not in _COMPILED)


def wants_torch(device: str, precision: str) -> bool:
    """Needs it, or would leave a GPU idle without it."""
    if needs_torch(device, precision):
        return True
    return device == "auto" and precision not in _COMPILED and gpu_present()


def torch_installed() -> bool:
    return _torch_folder() is not None


def torch_sees_gpus() -> bool:
    """It is installed, in a build for CUDA, ROCm or Apple's GPUs. There need not be a GPU."""
    return torch_installed() and (_apple_silicon() or _gpu_build() is not None)


def install_command() -> str:
    """Gives this installation the build of torch that suits this machine, from any folder."""
    checkout = Path(__file__).resolve().parents[3]
    setup = checkout / "script" / "setup"
    ours = setup.is_file() and Path(sys.prefix).resolve() == (checkout / ".venv").resolve()
    if ours and not torch_sees_gpus():  # the script keeps any GPU build that it finds
        return shlex.join([str(setup), "gpu"])
    return shlex.join([sys.executable, "-m", "pip", "install", *pip_arguments()])


def pip_arguments() -> list[str]:
    """For the build of torch that suits the driver and the card."""
    if sys.platform != "linux":
        return [_TORCH]
    build = _suitable_build() or "cpu"
    index = [] if build == next(iter(_BUILDS)) else ["--index-url", _INDEX + build]
    # pip would be content with another build of the same release.
    return [_TORCH, *index, *["--force-reinstall"] * torch_installed()]


def require_torch(device: str, precision: str) -> None:
    """Raises if these settings need torch and it is not installed."""
    if not needs_torch(device, precision) or torch_installed():
        return
    names_a_gpu = device not in ("auto", "cpu")
    culprits = {"device": device} if names_a_gpu else {}
    if precision in _FLOATS:
        culprits["precision"] = precision
    named = " with ".join(f"{name} {value}" for name, value in culprits.items())
    reset = f"set {' and '.join(culprits)} to auto"
    if Path(sys.prefix, _ADDON_MARK).exists():
        raise ModelError(
            f"{named} needs torch, which the add-on does not have; "
            f"{reset} on the add-on's page, then restart the add-on"
        )
    problem = f"{named} needs torch, which is not installed"
    if names_a_gpu and not gpu_present():
        problem += ", and no GPU that it can use was found"
    raise ModelError(f"{problem}; {reset}, or add torch with: {install_command()}")


def _apple_silicon() -> bool:
    return sys.platform == "darwin" and platform.machine() == "arm64"


def _torch_folder() -> Path | None:
    spec = importlib.util.find_spec("torch")
    # A folder that an uninstall left behind has no origin.
    return Path(spec.origin).parent if spec and spec.origin else None


def _gpu_build() -> str | None:
    """Either "cuda" or "hip". The package's version cannot tell: on PyPI it has no suffix."""
    if not (folder := _torch_folder()):
        return None
    try:
        text = (folder / "version.py").read_text("utf-8")
    except OSError:
        return None
    found = re.search(r"""^(cuda|hip)\b.*= *['"]\d""", text, re.M)
    return found[1] if found else None


def _suitable_build() -> str | None:
    cuda, capabilities = _nvidia_cards()
    for build, (least_cuda, cards) in _BUILDS.items():
        if cuda >= least_cuda and any(each in cards for each in capabilities):
            return build
    return None


@functools.cache
def _nvidia_cards() -> tuple[int, list[int]]:
    """The driver's CUDA version, and the capability of each card that this process may use."""
    try:
        ctypes.CDLL(_CUDA_DRIVER)  # most machines have none, and are spared the child
        # In a child, since a driver that was started keeps its memory and threads for good.
        answer = subprocess.check_output(
            [sys.executable, "-I", "-S", "-c", _ASK_DRIVER, _CUDA_DRIVER, str(LEAST_GPU_BYTES)],
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=_DRIVER_TIMEOUT_S,
        )
        cuda, *capabilities = map(int, answer.split())
    except (OSError, ValueError, subprocess.SubprocessError):
        return 0, []
    return cuda, capabilities
