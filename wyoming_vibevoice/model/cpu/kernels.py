"""Swaps the compiled kernels in, wherever the sizes fill their vectors."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from wyoming_vibevoice.model.attention import Span
from wyoming_vibevoice.model.config import StackConfig
from wyoming_vibevoice.model.cpu import rowwise
from wyoming_vibevoice.model.cpu.arithmetic import BLOCK, EXACT, best_arithmetic
from wyoming_vibevoice.model.cpu.attention import CompiledAttention
from wyoming_vibevoice.model.cpu.converted import ConvertedWeights
from wyoming_vibevoice.model.cpu.language import LANES
from wyoming_vibevoice.model.cpu.linear import PackedLinear
from wyoming_vibevoice.model.cpu.packing import Packed, pack_exact, pack_rounded
from wyoming_vibevoice.model.cpu.product import MAX_ROUNDED_WIDTH
from wyoming_vibevoice.model.cpu.team import Team
from wyoming_vibevoice.model.kernels import Attend, Kernels, Linear, Norm, Product, TorchLinear
from wyoming_vibevoice.model.pages import Bytes


class Int8Kernels(Kernels):
    def __init__(self, threads: int, converted: ConvertedWeights | None = None) -> None:
        super().__init__(torch.device("cpu"), "int8")
        self.arithmetic = best_arithmetic()
        self._team = Team(threads)
        self._converted = converted

    def linear(self, product: Product) -> Linear:
        width = product.shape[1]
        if product.norm and width % LANES:
            return TorchLinear(self, product, torch.float32)
        if product.exact or width % BLOCK or width > MAX_ROUNDED_WIDTH:
            packed = pack_exact(product)
            self.weight_bytes += packed.values.nbytes
            return PackedLinear(self._team, EXACT, product, packed)
        size, group = sum(Packed.sizes(product)), self.arithmetic.group

        def convert(blob: Bytes) -> None:
            pack_rounded(product, group, Packed.inside(blob, product))

        if self._converted:
            blob = self._converted.get(f"{product.name} in groups of {group}", size, convert)
        else:
            convert(blob := np.empty(size, np.uint8))
        self.weight_bytes += size
        return PackedLinear(self._team, self.arithmetic, product, Packed.inside(blob, product))

    def finish_loading(self) -> None:
        if self._converted:
            self._converted.close()

    def attention(
        self, config: StackConfig, caches: Tensor, spans: Sequence[Span], turns: Tensor
    ) -> Attend:
        if config.head_width % (2 * LANES):
            return super().attention(config, caches, spans, turns)
        return CompiledAttention(self._team, config, caches, spans, turns)

    def rms_norm(self, x: Tensor, norm: Norm) -> Tensor:
        if x.shape[-1] % LANES:
            return super().rms_norm(x, norm)
        return rowwise.rms_norm(self._team, x, norm)

    def modulated_norm(self, x: Tensor, norm: Norm, shift: Tensor, scale: Tensor) -> Tensor:
        if x.shape[-1] % LANES:
            return super().modulated_norm(x, norm, shift, scale)
        return rowwise.rms_norm(self._team, x, norm, shift, scale)

    def add_feed_forward(self, x: Tensor, expand: Linear, contract: Linear, gate: Tensor) -> None:
        if isinstance(expand, PackedLinear) and isinstance(contract, PackedLinear):
            expand.add_through(contract, x, gate)
        else:
            super().add_feed_forward(x, expand, contract, gate)

    def depthwise(
        self, x: Tensor, history: Tensor, norm: Norm, taps: Tensor, bias: Tensor
    ) -> Tensor:
        if x.shape[-1] % LANES:
            return super().depthwise(x, history, norm, taps, bias)
        return rowwise.depthwise(self._team, x, history, norm, taps, bias)
