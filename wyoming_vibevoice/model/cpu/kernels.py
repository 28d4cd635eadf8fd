"""Swaps the compiled kernels in, wherever the sizes fill their vectors."""

from collections.abc import Sequence

import torch
from torch import Tensor

from wyoming_vibevoice.model.attention import Span
from wyoming_vibevoice.model.config import StackConfig
from wyoming_vibevoice.model.cpu import product, rowwise
from wyoming_vibevoice.model.cpu.attention import CompiledAttention
from wyoming_vibevoice.model.cpu.jit import LANES, check_that_code_may_run, cpu_has
from wyoming_vibevoice.model.cpu.linear import PackedLinear
from wyoming_vibevoice.model.cpu.team import Team
from wyoming_vibevoice.model.kernels import Attend, Kernels, Linear


class Int8Kernels(Kernels):
    def __init__(self, threads: int) -> None:
        super().__init__(torch.device("cpu"), "int8")
        check_that_code_may_run()
        self.arithmetic = product.BYTES_BY_SHORTS if cpu_has("avx2") else product.BYTES_BY_FLOATS
        self._team = Team(threads)

    def linear(
        self, weight: Tensor, bias: Tensor | None, *, gelu: bool = False, exact: bool = False
    ) -> Linear:
        width = weight.shape[1]
        exact = exact or width % product.BLOCK > 0 or width > product.MAX_ROUNDED_WIDTH
        arithmetic = product.EXACT if exact else self.arithmetic
        return PackedLinear(self._team, arithmetic, weight, bias, gelu)

    def attention(self, config: StackConfig, spans: Sequence[Span], angles: Tensor) -> Attend:
        if config.head_width % (2 * LANES):
            return super().attention(config, spans, angles)
        return CompiledAttention(self._team, config, spans, angles)

    def rms_norm(self, x: Tensor, gain: Tensor, eps: float) -> Tensor:
        if x.shape[-1] % LANES:
            return super().rms_norm(x, gain, eps)
        return rowwise.rms_norm(self._team, x, gain, eps)

    def add_depthwise(self, x: Tensor, source: Tensor, taps: Tensor, bias: Tensor) -> Tensor:
        if x.shape[-1] % LANES:
            return super().add_depthwise(x, source, taps, bias)
        return rowwise.add_depthwise(self._team, x, source, taps, bias)
