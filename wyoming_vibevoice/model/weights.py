"""What a layer is built from: `weights / "mlp"` goes down the checkpoint's names like a path."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from wyoming_vibevoice.model.checkpoint import Checkpoint
from wyoming_vibevoice.model.kernels import Activation, Kernels, Linear, Norm, Product


@dataclass(frozen=True)
class Weights:
    """The tensors under one name prefix, and the kernels to build layers from them."""

    checkpoint: Checkpoint
    kernels: Kernels
    prefix: str = ""

    def __truediv__(self, name: str) -> Self:
        return replace(self, prefix=f"{self.prefix}{name}.")

    def claim(self, name: str, *shape: int) -> Callable[[], Tensor]:
        return self.checkpoint.claim(self.prefix + name, shape)

    def tensor(self, name: str, *shape: int) -> Tensor:
        return self.claim(name, *shape)().to(self.kernels.device, torch.float32, copy=True)

    def norm(self, name: str, width: int, eps: float) -> Norm:
        return Norm(self.tensor(f"{name}.weight", width), eps)

    def linear(
        self,
        inputs: int,
        outputs: dict[str, int],
        *,
        bias: bool = False,
        norm: Norm | None = None,
        activation: Activation = None,
        exact: bool = False,
    ) -> Linear:
        """One product for all the layers named in `outputs`, with their results side by side."""
        matrices = [self.claim(f"{name}.weight", size, inputs) for name, size in outputs.items()]
        biases = [self.tensor(f"{name}.bias", size) for name, size in outputs.items() if bias]

        def joined() -> Tensor:
            return torch.cat([read() for read in matrices])

        return self.kernels.linear(
            Product(
                name=self.prefix + next(iter(outputs)),
                shape=(sum(outputs.values()), inputs),
                read=matrices[0] if len(matrices) == 1 else joined,
                bias=torch.cat(biases) if bias else None,
                norm=norm,
                activation=activation,
                exact=exact,
            )
        )
