"""The integers that a rounded layer multiplies. Its kernel and its packed weights follow this.

Without a dot product of bytes, x86 can still multiply bytes twice as fast as 16-bit integers, but
only into *short sums* of 16 bits. Each takes half of a small block's products. It cannot overflow
if that half of the weights and of the inputs each have a length of at most `SHORT_LENGTH`.
"""

from dataclasses import dataclass

from wyoming_vibevoice.model.backends.cpu.targets import Target
from wyoming_vibevoice.model.network.backend import LinearSpec

SHORT_LENGTH = 179  # before rounding, which adds up to 2; and 181 squared fits 15 bits


@dataclass(frozen=True)
class Format:
    bits: int  # of a weight
    input_bits: int
    block: int  # the inputs that share a scale
    offset: int  # added to each weight
    one_pass: bool = False  # for a row without outliers
    short_sums: bool = False


def integer_formats(target: Target) -> dict[str, Format]:
    """By the name of their kernel."""
    wide = target.input_bits
    # Weights are stored without a sign, which unpacks fastest. ARM's bytes need theirs.
    offset = 0 if target.architecture == "aarch64" and wide == 8 else 128
    return {
        "linear int4": Format(4, wide, 64, 8),
        "linear int8": Format(8, wide, 128, offset),
        "linear bytes": (
            Format(8, 8, 32, offset, one_pass=True, short_sums=True)
            if target.short_sums
            else Format(8, wide, 128, offset, one_pass=True)
        ),
    }


def linear_kernel(spec: LinearSpec) -> str:
    of_bytes = spec.byte_inputs and spec.precision == "int8"
    return f"linear {'bytes' if of_bytes else spec.precision}"
