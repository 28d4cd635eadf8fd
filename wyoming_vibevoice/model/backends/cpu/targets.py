"""The kinds of CPU that kernels are compiled for, and which of them this machine is."""

import platform
import re
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from wyoming_vibevoice.errors import ModelError


@dataclass(frozen=True)
class Target:
    name: str
    architecture: str
    flags: str  # that the CPU must have, as /proc/cpuinfo names them
    features: str  # the same, as LLVM names them
    lanes: int  # floats in a vector; LLVM splits it where registers are narrower
    input_bits: int  # of the integers that its dot product takes
    tile_rows: int  # whose sums stay in registers
    short_sums: bool = False  # see `formats`

    @property
    def panel(self) -> int:
        """Outputs that are worked out together, and whose weights lie together."""
        return 2 * self.lanes


_AVX512 = "avx512f avx512bw avx512dq avx512vl"
# The fastest comes first.
TARGETS = {
    target.name: target
    for target in (
        Target(
            "avx512-vnni", "x86_64", f"{_AVX512} avx512_vnni", f"{_AVX512} avx512vnni", 16, 8, 6
        ),
        Target("avx-vnni", "x86_64", "avx2 fma avx_vnni", "avx2 fma avxvnni", 8, 8, 5),
        Target("avx2", "x86_64", "avx2 fma", "avx2 fma", 8, 16, 4, short_sums=True),
        Target("sse2", "x86_64", "", "", 4, 16, 4),
        Target("neon-dot", "aarch64", "asimddp", "dotprod", 8, 8, 6),
        Target("neon", "aarch64", "", "", 4, 16, 6),
    )
}


def usable_targets() -> list[Target]:
    """Those that this machine can run, the fastest first."""
    architecture, flags = platform.machine().replace("arm64", "aarch64"), _cpu_flags()
    usable = [
        target
        for target in TARGETS.values()
        if target.architecture == architecture and flags.issuperset(target.flags.split())
    ]
    if not usable:
        raise ModelError(
            f"int8 and int4 need a 64-bit x86 or ARM processor, and this one is {architecture}"
        )
    return usable


def cpu_advice() -> str | None:
    """For the user, if the processor holds speech back in a way that can often be mended."""
    if platform.machine() != "x86_64" or not (flags := _cpu_flags()) or "avx2" in flags:
        return None
    return (
        "This processor has no AVX2, so speech is made much more slowly. A virtual machine often "
        "hides AVX2. In Proxmox, set the type under Hardware › Processors to host, then shut the "
        "virtual machine down and start it again."
    )


def _cpu_flags() -> set[str]:
    if sys.platform == "darwin":
        return {"asimddp"}  # every Mac with an ARM processor has it
    with suppress(OSError):
        lists = re.findall(r"^(?:flags|Features)\s*:(.*)", Path("/proc/cpuinfo").read_text(), re.M)
        if lists:  # a thread may be moved to any core
            return set.intersection(*(set(flags.split()) for flags in lists))
    return set()
