"""Imports torch on a worker thread without stopping the event loop for half a second."""

import ctypes
import gc
import importlib.util
import os
import sys
from pathlib import Path


def import_torch() -> None:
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


def _open_library() -> None:
    """Python holds the GIL while it opens a library, but not during a call through ctypes."""
    spec = importlib.util.find_spec("torch")
    if spec and spec.origin:
        folder = Path(spec.origin).parent / "lib"
        # GPU builds must open their libraries in their own order. A failure here is harmless.
        if not any((folder / f"libtorch_{gpu}.so").exists() for gpu in ("cuda", "hip", "xpu")):
            ctypes.CDLL(None).dlopen(bytes(folder / "libtorch_cpu.so"), os.RTLD_NOW)
