"""Turns a kernel into machine code for this CPU, once."""

import ctypes
import functools
import platform
import threading
from collections.abc import Callable, Hashable
from typing import Any

from llvmlite import binding

from wyoming_vibevoice.errors import ModelError
from wyoming_vibevoice.model.cpu.language import Code

_AT_HWCAP, _HWCAP_ASIMDDP = 16, 1 << 20
_COMPILING = threading.Lock()


class Compiled:
    """Owns a function's machine code. `call` releases the GIL."""

    def __init__(self, write: Callable[[Code], None]) -> None:
        machine = _this_machine()
        self._engine = binding.create_mcjit_compiler(optimised(write, machine), machine)
        self._engine.finalize_object()
        self.address: int = self._engine.get_function_address("kernel")
        self.call = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)(self.address)


def compiled(write: Callable[..., None], *constants: Hashable) -> Compiled:
    """The kernel that `write(*constants, code)` writes."""
    with _COMPILING:
        return _compile(write, *constants)


@functools.cache
def _compile(write: Callable[..., None], *constants: Hashable) -> Compiled:
    _check_that_code_may_run()
    return Compiled(functools.partial(write, *constants))


def optimised(write: Callable[[Code], None], machine: Any) -> Any:
    code = Code()
    write(code)
    code.builder.ret_void()
    module = binding.parse_assembly(str(code.module))
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    passes = binding.create_pass_builder(machine, binding.PipelineTuningOptions(speed_level=1))
    passes.getModulePassManager().run(module, passes)
    return module


def _check_that_code_may_run() -> None:
    """LLVM itself would crash the process."""
    try:
        binding.check_jit_execution()
    except OSError:
        raise ModelError(
            "int8 compiles its kernels at start, but this system forbids executable memory "
            "(SELinux's execmem, systemd's MemoryDenyWriteExecute); allow it or use --engine piper"
        ) from None


def cpu_has(feature: str) -> bool:
    return bool(_cpu_features().get(feature))


def _cpu_features() -> Any:
    try:
        features = binding.get_host_cpu_features()
    except RuntimeError:  # LLVM cannot tell on every system; the CPU's name then decides
        features = binding.FeatureMap()
    if platform.machine() == "aarch64" and ctypes.CDLL(None).getauxval(_AT_HWCAP) & _HWCAP_ASIMDDP:
        features["dotprod"] = True  # which LLVM does not look for
    return features


def _this_machine() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding.Target.from_triple(binding.get_process_triple()).create_target_machine(
        binding.get_host_cpu_name(), _cpu_features().flatten(), opt=3, jit=True
    )
