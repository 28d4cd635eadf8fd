"""`Backend` in compiled kernels."""

from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wyoming_vibevoice.errors import ModelError
from wyoming_vibevoice.machine import return_freed_memory
from wyoming_vibevoice.model.backends.cpu.addresses import float_bits, floats, rows_of
from wyoming_vibevoice.model.backends.cpu.attention import CpuCaches
from wyoming_vibevoice.model.backends.cpu.converted import ConvertedWeights
from wyoming_vibevoice.model.backends.cpu.kernels import (
    DEPTHWISE_TAPS,
    MAX_WIDTH,
    Depthwise,
    Normalise,
)
from wyoming_vibevoice.model.backends.cpu.linear import PackedLinear
from wyoming_vibevoice.model.backends.cpu.machine_code import MachineCode, kernel_image
from wyoming_vibevoice.model.backends.cpu.packing import Packing
from wyoming_vibevoice.model.backends.cpu.targets import Target
from wyoming_vibevoice.model.backends.cpu.threads import ThreadPool
from wyoming_vibevoice.model.backends.pages import HugePages, zeros_on_demand
from wyoming_vibevoice.model.network.backend import Linear, LinearSpec, Norm
from wyoming_vibevoice.model.network.config import StackConfig
from wyoming_vibevoice.model.network.stored import Floats

_TASK_VALUES = 1 << 14


class CpuBackend:
    xp: Any = np
    device = "cpu"

    def __init__(
        self,
        target: Target,
        precision: str,
        threads: int,
        converted: ConvertedWeights | None = None,
        image: bytes | None = None,
    ) -> None:
        self.target, self.precision, self.weight_bytes = target, precision, 0
        image = image or kernel_image(target, converted.kernels_folder if converted else None)
        self.pool = ThreadPool(MachineCode(image), threads)
        self._converted, self._pages = converted, HugePages()

    def kernels(self) -> str:
        return self.target.name

    def array(self, values: NDArray[Any], into: NDArray[Any] | None = None) -> NDArray[Any]:
        if into is None:
            return values
        into[...] = values
        return into

    def host(self, values: NDArray[Any]) -> NDArray[Any]:
        return values

    def linear(self, spec: LinearSpec) -> Linear:
        if spec.shape[1] > MAX_WIDTH:
            raise ModelError(
                f"{spec.name} has {spec.shape[1]} inputs, and {self.precision} allows "
                f"{MAX_WIDTH}; use --precision float32"
            )
        packing = Packing(spec, self.target)
        rounded = spec.precision != "float32"
        # Huge pages are never given back, and some float32 layers are used only while loading.
        blob = self._pages.take(packing.size) if rounded else zeros_on_demand(packing.size)

        def convert() -> None:
            with self.running():
                packing.pack(blob)
            if rounded:
                return_freed_memory()  # so that a first start needs no more than a later one

        if self._converted and rounded:
            self._converted.fill(f"{spec.name}.{spec.precision}", blob, convert)
        else:
            convert()
        self.weight_bytes += packing.size
        return PackedLinear(self.pool, spec, packing, blob)

    def add_feed_forward(self, x: Floats, expand: Linear, contract: Linear, gate: Floats) -> None:
        assert isinstance(expand, PackedLinear) and isinstance(contract, PackedLinear)
        expand.add_through(contract, x, gate)

    def rms_norm(self, x: Floats, norm: Norm, *shift_and_scale: Floats) -> Floats:
        """For the few rows of a stack or the head, so on one thread."""
        x, (rows, width) = np.ascontiguousarray(x), x.shape
        y = np.empty_like(x)
        shift, scale = [rows_of(part, rows, width) for part in shift_and_scale] or [(0, 0)] * 2
        constants = (rows, width, float_bits(norm.eps), floats(norm.gain, width))
        self.pool.run("norm", 1, Normalise(*constants, floats(x), floats(y), *shift, *scale))
        return y

    def depthwise(
        self, x: Floats, history: Floats, norm: Norm, taps: Floats, bias: Floats
    ) -> Floats:
        x, (streams, time, width) = np.ascontiguousarray(x), x.shape
        y = np.empty_like(x)
        # At least the taps, so that only a stream's first task needs its history.
        task_rows = max(DEPTHWISE_TAPS, _TASK_VALUES // width)
        histories, history_stride = rows_of(history, streams, (DEPTHWISE_TAPS - 1) * width)
        arguments = Depthwise(
            time=time,
            task_rows=task_rows,
            width=width,
            eps=float_bits(norm.eps),
            gain=floats(norm.gain, width),
            taps=floats(taps, DEPTHWISE_TAPS, width),
            bias=floats(bias, width),
            history=histories,
            history_stride=history_stride,
            x=floats(x),
            y=floats(y),
        )
        self.pool.run("depthwise", streams * -(-time // task_rows), arguments)
        return y

    def new_caches(self, config: StackConfig, count: int, positions: int) -> CpuCaches:
        return CpuCaches(self.pool, config, count, positions)

    def running(self) -> AbstractContextManager[object]:
        # Values that are not numbers are reported once, when they reach the audio.
        return np.errstate(all="ignore")

    def graph_capture(self) -> None:
        return None

    def wait(self) -> None:
        """Every kernel has finished when its call returns."""

    def peak_gpu_bytes(self) -> int:
        return 0

    def release_memory(self) -> None:
        self._pages = HugePages()  # the last of the old ones also hold weights
