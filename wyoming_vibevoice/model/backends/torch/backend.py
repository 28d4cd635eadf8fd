"""`Backend` in torch."""

from contextlib import AbstractContextManager, suppress
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from wyoming_vibevoice.model.backends.torch.attention import TorchCaches
from wyoming_vibevoice.model.backends.torch.cuda_graphs import graph_capture
from wyoming_vibevoice.model.network.backend import (
    Capture,
    Linear,
    LinearSpec,
    Norm,
    with_history,
)
from wyoming_vibevoice.model.network.config import StackConfig
from wyoming_vibevoice.model.network.stored import BFLOAT16


class TorchBackend:
    xp: Any = torch

    def __init__(self, device: torch.device, precision: str, threads: int | None = None) -> None:
        self._device, self.device, self.precision = device, str(device), precision
        self.weight_bytes = 0
        if threads:
            torch.set_num_threads(threads)
        # Partial sums in 16 bits would be a little faster, and float16's could overflow.
        torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
        torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False

    def kernels(self) -> str:
        on = (
            torch.cuda.get_device_name(self._device) if self._device.type == "cuda" else self.device
        )
        return f"{type(self).__name__} of torch {torch.__version__} on {on}"

    def array(self, values: NDArray[Any], into: Tensor | None = None) -> Tensor:
        queued = self._device.type == "cuda"  # a blocking copy would wait for all earlier work
        if into is None:
            return torch.from_numpy(values).to(self._device, non_blocking=queued)
        return into.copy_(torch.from_numpy(values), non_blocking=queued)

    def host(self, values: Tensor) -> NDArray[Any]:
        return values.cpu().numpy()

    def linear(self, spec: LinearSpec) -> Linear:
        stored = spec.read()
        if stored.dtype == BFLOAT16:
            weight = torch.from_numpy(stored.view("<i2")).view(torch.bfloat16)
        else:
            weight = torch.from_numpy(stored)
        weight = weight.to(self._device, getattr(torch, spec.precision))
        self.weight_bytes += weight.nbytes
        return self._layer(spec, weight)

    def add_feed_forward(self, x: Tensor, expand: Linear, contract: Linear, gate: Tensor) -> None:
        contract.add(expand(x), to=x, gate=gate)

    def rms_norm(self, x: Tensor, norm: Norm, *shift_and_scale: Tensor) -> Tensor:
        normed = _rms_norm(x, norm)
        if not shift_and_scale:
            return normed
        shift, scale = shift_and_scale
        return torch.addcmul(normed, normed, scale).add_(shift)

    def depthwise(
        self, x: Tensor, history: Tensor, norm: Norm, taps: Tensor, bias: Tensor
    ) -> Tensor:
        source = with_history(torch, _rms_norm(x, norm), history)
        # Shifted multiply-adds: torch's depthwise convolution is very slow without oneDNN (ARM).
        x = x + bias
        for shift, tap in enumerate(taps):
            x.addcmul_(source.narrow(1, shift, x.shape[1]), tap)
        return x

    def new_caches(self, config: StackConfig, count: int, positions: int) -> TorchCaches:
        return TorchCaches(config, count, positions, self._cache_type(config), self._device)

    def running(self) -> AbstractContextManager[object]:
        return torch.inference_mode()

    def graph_capture(self) -> Capture | None:
        return graph_capture(self._device) if self._device.type == "cuda" else None

    def wait(self) -> None:
        if self._device.type != "cpu":
            torch.accelerator.synchronize(self._device)

    def peak_gpu_bytes(self) -> int:
        return torch.cuda.max_memory_reserved(self._device) if self._device.type == "cuda" else 0

    def release_memory(self) -> None:
        if self._device.type == "cuda":
            with suppress(RuntimeError):  # a lost device, which the next load reports
                torch.cuda.empty_cache()
        elif self._device.type == "mps":
            torch.mps.empty_cache()

    def _layer(self, spec: LinearSpec, weight: Tensor) -> Linear:
        return TorchLinear(spec, weight)

    def _cache_type(self, config: StackConfig) -> torch.dtype:
        # Never bfloat16: the real model's keys reach 150, where its steps are 1.
        exact = self.precision == "float32" or config.float32_caches
        return torch.float32 if exact else torch.float16


def _rms_norm(x: Tensor, norm: Norm) -> Tensor:
    return functional.rms_norm(x, norm.gain.shape, norm.gain, norm.eps)


class TorchLinear:
    def __init__(self, spec: LinearSpec, weight: Tensor) -> None:
        self._weight, self._bias = weight, spec.bias
        self._norm, self._activation = spec.norm, spec.activation

    def __call__(self, x: Tensor) -> Tensor:
        return self._in_any_type(x).float()

    def add(self, x: Tensor, *, to: Tensor, gate: Tensor | None = None) -> None:
        if gate is None:
            to.add_(self._in_any_type(x))
        else:
            to.addcmul_(self._in_any_type(x), gate)

    def _in_any_type(self, x: Tensor) -> Tensor:
        """Whatever comes next widens it on the way, which saves a GPU one launch."""
        x = _rms_norm(x, self._norm) if self._norm else x
        y = functional.linear(x.to(self._weight.dtype), self._weight)
        if self._bias is not None:
            y = self._bias + y  # in float32: Qwen2's key biases would swamp a 16-bit sum
        if self._activation == "swiglu":
            gate, up = y.float().chunk(2, dim=-1)
            return functional.silu(gate).mul_(up)
        return functional.gelu(y) if self._activation == "gelu" else y
