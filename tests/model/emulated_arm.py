"""Runs the kernels' ARM code on any machine, in an emulator that sees this process's memory."""

import mmap
from unittest.mock import patch

import numpy as np
import unicorn
from unicorn import arm64_const as arm

from wyoming_vibevoice.model.backends.cpu import backend
from wyoming_vibevoice.model.backends.cpu.machine_code import entry_points

_REGION = 1 << 28
# The Raspberry Pi 4's, which lacks dot products, and one that has them.
_PROCESSORS = {"neon": arm.UC_CPU_ARM64_A72, "neon-dot": arm.UC_CPU_ARM64_MAX}


class EmulatedCode:
    def __init__(self, image, target):
        self._memory = np.frombuffer(mmap.mmap(-1, 8 << 20), np.uint8)  # the image, then the stack
        self._memory[: len(image)] = np.frombuffer(image, np.uint8)
        self._start = self._memory.ctypes.data
        self.addresses = {name: self._start + at for name, at in entry_points(image).items()}
        self._cpu = unicorn.Uc(unicorn.UC_ARCH_ARM64, unicorn.UC_MODE_ARM)
        self._cpu.ctl_set_cpu_model(_PROCESSORS[target.name])
        self._cpu.ctl_set_tlb_mode(unicorn.UC_TLB_VIRTUAL)  # its addresses are as wide as ours
        self._cpu.hook_add(unicorn.UC_HOOK_MEM_UNMAPPED, self._map)

    def call(self, kernel, arguments, number):
        self._cpu.reg_write(arm.UC_ARM64_REG_X0, arguments.buffer_info()[0])
        self._cpu.reg_write(arm.UC_ARM64_REG_X1, number)
        self._cpu.reg_write(arm.UC_ARM64_REG_SP, self._start + len(self._memory))
        self._cpu.reg_write(arm.UC_ARM64_REG_LR, self._start)
        self._cpu.emu_start(self.addresses[kernel], until=self._start)

    @staticmethod
    def _map(cpu, _access, address, *_):
        start = address - address % _REGION
        cpu.mem_map_ptr(start, _REGION, unicorn.UC_PROT_ALL, start)
        return True


def emulated_backend(target):
    with patch.object(backend, "MachineCode", lambda image: EmulatedCode(image, target)):
        return backend.CpuBackend(target, "int8", threads=1)
