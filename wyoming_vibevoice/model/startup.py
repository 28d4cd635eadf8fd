"""The first seconds of a start: importing torch, and what another core can do meanwhile."""

import ctypes
import gc
import importlib.util
import os
import sys
import threading
from contextlib import suppress
from pathlib import Path

from wyoming_vibevoice.errors import ModelError
from wyoming_vibevoice.model.cpu.converted import ConvertedWeights
from wyoming_vibevoice.settings import Settings


def prepare_int8_meanwhile(folder: Path, settings: Settings) -> ConvertedWeights:
    """Only torch can tell whether there is a GPU, but weights on disk show that there was none."""
    converted = ConvertedWeights(settings.data_dir, folder / "model.safetensors")

    def prepare() -> None:
        if converted.read():
            from wyoming_vibevoice.model.cpu import arithmetic, jit, product

            with suppress(ModelError):  # loading meets it again
                for way in (arithmetic.best_arithmetic(), arithmetic.EXACT):
                    jit.compiled(product.write_product, way)

    if settings.precision in ("auto", "int8") and settings.device in ("auto", "cpu"):
        threading.Thread(target=prepare, name="int8 start").start()
    return converted


def import_torch() -> None:
    """On a worker thread, without stopping the event loop for half a second.

    Give it a call of its own: its callers' frames are frozen with all that they come to hold.
    """
    if "torch" in sys.modules:
        return
    _open_library()
    # A full collection of torch's objects holds the GIL for longer than a frame lasts.
    gc.disable()
    try:
        import torch  # noqa: F401

        gc.freeze()
    finally:
        gc.enable()


def runs_on_gpu(settings: Settings) -> bool:
    """May take seconds. A CPU build of torch is not imported for it, which would cost memory."""
    if settings.device != "auto":
        return settings.device != "cpu"
    if settings.precision == "int8" or (sys.platform == "linux" and _cpu_only_library()):
        return False
    import_torch()
    from wyoming_vibevoice.model.devices import find_device

    return find_device("auto").type != "cpu"


def _open_library() -> None:
    """Python holds the GIL while it opens a library, but not during a call through ctypes."""
    # GPU builds must open their libraries in their own order. A failure here is harmless.
    if library := _cpu_only_library():
        ctypes.CDLL(None).dlopen(bytes(library), os.RTLD_NOW)


def _cpu_only_library() -> Path | None:
    spec = importlib.util.find_spec("torch")
    if spec and spec.origin:
        folder = Path(spec.origin).parent / "lib"
        if not any((folder / f"libtorch_{gpu}.so").exists() for gpu in ("cuda", "hip", "xpu")):
            return folder / "libtorch_cpu.so"
    return None
