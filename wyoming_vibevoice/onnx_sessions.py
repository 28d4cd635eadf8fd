"""ONNX Runtime sessions that share one thread pool.

The int8 kernels are hundreds of sessions, whose own pools would fight for the cores. Once a shared
pool exists the runtime refuses sessions that do not use it, so Piper's come from here too.
"""

import threading
from pathlib import Path

import onnxruntime

_pool_lock = threading.Lock()
_pool_exists = False


def open_session(model: bytes | Path, threads: int) -> onnxruntime.InferenceSession:
    """Open `model` on the CPU. The first call in a process fixes the number of threads."""
    global _pool_exists
    with _pool_lock:
        if not _pool_exists:
            onnxruntime.set_global_thread_pool_sizes(threads, 1)
            _pool_exists = True
    options = onnxruntime.SessionOptions()
    options.use_per_session_threads = False
    options.enable_cpu_mem_arena = False  # an arena never shrinks, and each session has its own
    options.enable_mem_pattern = False
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    # The wrapper keeps a second copy of the weights, only to reopen them on another provider.
    session.disable_fallback()
    session._model_bytes = None
    return session
