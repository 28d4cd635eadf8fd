"""Functions of vectors that several kernels use."""

import math

from wyoming_vibevoice.model.cpu.language import F32, I32, LANES, Array, Value, Variable

# Abramowitz and Stegun 7.1.28: erfc(z) is this polynomial to the power of -16, within 3e-7.
_ERFC = (1, 0.0705230784, 0.0422820123, 0.0092705272, 0.0001520143, 0.0002765672, 0.0000430638)


def exp(x: Value) -> Value:
    """For x up to 0: a power of two, times Taylor's series for the rest."""
    x = x.apply("maximum", -50)  # as good as nothing, and keeps slow subnormals out of the sums
    twos = (x * (1 / math.log(2))).apply("rint")
    series = (x - twos * math.log(2)).polynomial([1 / math.factorial(n) for n in range(8)])
    return series * ((twos.convert("fptosi", I32) + 127) * (1 << 23)).convert("bitcast", F32)


def gelu(x: Value) -> Value:
    size = x.apply("fabs")
    near = size.apply("minnum", 8)  # beyond that, GELU is ReLU
    power = (near * math.sqrt(0.5)).polynomial(_ERFC)
    for _ in range(4):
        power *= power
    return (x + size - near / power) * 0.5


def silu(x: Value) -> Value:
    size = x.apply("fabs")
    small = exp(size * -1)
    return (x + size) * 0.5 - size * small / (small + 1)


def inverse_rms(row: Array, width: Value, eps: Value | float) -> Value:
    code = width.code
    squares = Variable(code.zeros(F32))
    with code.loop(0, width, LANES) as i:
        squares.value += row.vector(i) * row.vector(i)
    rms = (squares.value.fold("fadd") / width.convert("sitofp", F32) + eps).apply("sqrt")
    return rms.like(1) / rms
