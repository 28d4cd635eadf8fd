"""Strict reading of `model.safetensors`: every tensor is asked for by name and shape."""

import threading
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from wyoming_vibevoice.errors import ModelError, UnavailableError
from wyoming_vibevoice.model.kernels import Kernels, Linear


class Checkpoint:
    def __init__(self, path: Path, stop: threading.Event | None = None) -> None:
        self._path = path
        self._stop = stop or threading.Event()
        with self._open() as file:
            names = file.keys()
            self._shapes = {name: tuple(file.get_slice(name).get_shape()) for name in names}
        self._unread = set(self._shapes)

    def mapped(self, name: str, shape: tuple[int, ...]) -> Tensor:
        """The tensor as stored, backed by the file: only the pages touched take memory."""
        if self._stop.is_set():
            raise UnavailableError("loading was stopped")
        if name not in self._shapes:
            raise ModelError(f"{self._path} has no tensor {name}")
        if self._shapes[name] != shape:
            raise ModelError(
                f"tensor {name} in {self._path} has shape {list(self._shapes[name])}, "
                f"but config.json implies {list(shape)}"
            )
        self._unread.discard(name)
        # A mapping of its own ends with the tensor; one for the whole load would grow to 2 GB.
        with self._open() as file:
            tensor: Tensor = file.get_tensor(name)
        if not tensor.is_floating_point():
            raise ModelError(f"tensor {name} in {self._path} is {tensor.dtype}, not floating point")
        return tensor

    def refuse_leftovers(self, unused_prefixes: tuple[str, ...]) -> None:
        """A tensor nobody asked for means that config.json describes a smaller network."""
        if extra := sorted(name for name in self._unread if not name.startswith(unused_prefixes)):
            raise ModelError(
                f"{self._path} has {len(extra)} tensor(s) that config.json has no place for, "
                f"such as {extra[0]}"
            )

    def _open(self) -> Any:
        try:
            return safe_open(self._path, framework="pt")
        except (OSError, SafetensorError) as error:
            raise ModelError(f"cannot read {self._path}: {error}") from error


@dataclass(frozen=True)
class Weights:
    """The tensors under one name prefix, and the kernels to build layers from them."""

    checkpoint: Checkpoint
    kernels: Kernels
    prefix: str = ""

    def __truediv__(self, name: str) -> Self:
        return replace(self, prefix=f"{self.prefix}{name}.")

    def stored(self, name: str, *shape: int) -> Tensor:
        return self.checkpoint.mapped(self.prefix + name, shape)

    def tensor(self, name: str, *shape: int) -> Tensor:
        return self.stored(name, *shape).to(self.kernels.device, torch.float32, copy=True)

    def linear(
        self,
        inputs: int,
        outputs: dict[str, int],
        *,
        bias: bool = False,
        gelu: bool = False,
        exact: bool = False,
    ) -> Linear:
        """One product for all the layers named in `outputs`, with their results side by side."""
        matrices = [self.stored(f"{name}.weight", size, inputs) for name, size in outputs.items()]
        biases = [self.tensor(f"{name}.bias", size) for name, size in outputs.items() if bias]
        matrix = torch.cat(matrices) if len(matrices) > 1 else matrices[0]
        return self.kernels.linear(
            matrix, torch.cat(biases) if bias else None, gelu=gelu, exact=exact
        )
