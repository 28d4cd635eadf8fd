"""The kinds of CPU that kernels are compiled for, and which of them this machine is."""

import platform
from dataclasses import dataclass

from wyoming_vibevoice.errors import ModelError
from wyoming_vibevoice.machine import cpu_flags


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
    architecture, flags = platform.machine().replace("arm64", "aarch64"), cpu_flags()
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
