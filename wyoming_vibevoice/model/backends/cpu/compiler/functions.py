"""Functions of vectors that several kernels use."""

import math

from wyoming_vibevoice.model.backends.cpu.compiler.language import F32, I32, Array, Value, Variable

# Abramowitz and Stegun 7.1.28: erfc(z) is this polynomial to the power of -16, within 3e-7.
_ERFC = (1, 0.0705230784, 0.0422820123, 0.0092705272, 0.0001520143, 0.0002765672, 0.0000430638)
# Floats of this size have steps of one, so adding it rounds. The low bits are the integer.
_ROUNDER, _ROUNDER_BITS = 1.5 * 2**23, 0x4B400000


def nearest(x: Value) -> tuple[Value, Value]:
    """The nearest whole number, as a float and as an integer, for x below two million."""
    shifted = x + _ROUNDER
    return shifted - _ROUNDER, shifted.convert("bitcast", I32) - _ROUNDER_BITS


def exp(x: Value) -> Value:
    """For x up to 0: a power of two, times Taylor's series for the rest."""
    x = x.at_least(-50)  # as good as nothing, and keeps slow subnormals out of the sums
    twos, exponent = nearest(x * (1 / math.log(2)))
    series = (x - twos * math.log(2)).polynomial([1 / math.factorial(n) for n in range(8)])
    return series * ((exponent + 127) * (1 << 23)).convert("bitcast", F32)


def gelu(x: Value) -> Value:
    size = x.apply("fabs")
    near = size.at_most(8)  # beyond that, GELU is ReLU
    power = near.polynomial([term * 0.5 ** (n / 2) for n, term in enumerate(_ERFC)])
    for _ in range(4):
        power *= power
    return (x + size - near / power) * 0.5


def silu(x: Value) -> Value:
    size = x.apply("fabs")
    small = exp(size * -1)
    return (x + size) * 0.5 - size * small / (small + 1)


def inverse_rms(row: Array, width: Value, eps: Value) -> Value:
    code = width.code
    squares = Variable(code.zeros(F32))
    for part in code.vectors(width):
        values = part.load(row)
        squares.value += values * values
    rms = (squares.value.fold("fadd") / width.convert("sitofp", F32) + eps).apply("sqrt")
    return rms.like(1) / rms
