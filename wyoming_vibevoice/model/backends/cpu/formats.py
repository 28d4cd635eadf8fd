"""The integers that a rounded layer multiplies. Its kernel and its packed weights follow this.

AVX2 has no dot product of bytes. It can still multiply them twice as fast as 16-bit integers, but
only into *short sums* of 16 bits. Two of those share a *run* of inputs, taking pairs in turn. With
4-bit weights they cannot overflow. With 8 bits, the scales are chosen so that the weights and the
inputs of one sum each have a length of at most `SHORT_LENGTH`, which bounds their product.
"""

from dataclasses import dataclass

from wyoming_vibevoice.model.backends.cpu.targets import Target
from wyoming_vibevoice.model.network.backend import LinearSpec

SHORT_LENGTH = 179  # before rounding, which adds up to 2; and 181 squared fits 15 bits


@dataclass(frozen=True)
class Format:
    bits: int  # of a weight
    block: int  # the inputs that share a scale
    offset: int  # added to each weight
    input_bits: int
    max_crest: float = 0  # a row's peaks over its mean size, up to which one pass of bytes will do
    run: int = 0  # 0 without short sums

    @property
    def limits_lengths(self) -> bool:
        return bool(self.run) and self.bits == 8


def integer_formats(target: Target) -> dict[str, Format]:
    """By the name of their kernel."""
    # Weights are stored without a sign, which unpacks fastest. ARM's bytes need theirs.
    offset = 0 if target.architecture == "aarch64" and target.input_bits == 8 else 128
    narrowest, run = (8, 32) if target.short_sums else (target.input_bits, 0)
    # One pass keeps a row within 33 dB at a crest of 10, and within 27 dB at 20.
    return {
        "linear int8": Format(8, 128, offset, target.input_bits),
        "linear bytes": Format(8, 128, offset, narrowest, max_crest=10, run=run),
        "linear int4": Format(4, 64, 8, narrowest, max_crest=20, run=2 * run),
    }


def linear_kernel(spec: LinearSpec) -> str:
    of_bytes = spec.byte_inputs and spec.precision == "int8"
    return f"linear {'bytes' if of_bytes else spec.precision}"
