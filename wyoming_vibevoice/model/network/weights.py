"""What a layer is built from: `weights / "mlp"` goes down the checkpoint's names like a path."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from wyoming_vibevoice.model.network.backend import (
    PRECISION_BITS,
    Activation,
    Array,
    Backend,
    Linear,
    LinearSpec,
    Norm,
)
from wyoming_vibevoice.model.network.stored import Floats, Stored, joined, widened


class TensorFile(Protocol):
    def claim(self, name: str, shape: tuple[int, ...]) -> Callable[[], Stored]:
        """Check the tensor now. The function reads it."""

    def claim_rows(self, name: str, shape: tuple[int, int]) -> Callable[[NDArray[Any]], Stored]:
        """The same, but the function reads only the rows with the given numbers."""

    def refuse_leftovers(self, unused_prefixes: tuple[str, ...]) -> None: ...


@dataclass(frozen=True)
class Weights:
    """The tensors under one name prefix, and how to build layers from them."""

    file: TensorFile
    backend: Backend
    precision: str
    prefix: str = ""
    byte_inputs: bool = False  # see `LinearSpec`

    def __truediv__(self, name: str) -> Self:
        return replace(self, prefix=f"{self.prefix}{name}.")

    def at_least(self, precision: str) -> Self:
        """For layers that must not be rounded further than that."""
        return replace(
            self, precision=max(self.precision, precision, key=PRECISION_BITS.__getitem__)
        )

    def claim(self, name: str, *shape: int) -> Callable[[], Stored]:
        return self.file.claim(self.prefix + name, shape)

    def floats(self, name: str, *shape: int) -> Floats:
        return widened(self.claim(name, *shape)())

    def array(self, name: str, *shape: int) -> Array:
        return self.backend.array(self.floats(name, *shape))

    def norm(self, name: str, width: int, eps: float) -> Norm:
        return Norm(self.array(f"{name}.weight", width), eps)

    def linear(
        self,
        inputs: int,
        outputs: dict[str, int],
        *,
        bias: bool = False,
        norm: Norm | None = None,
        activation: Activation = None,
    ) -> Linear:
        """One layer for all those named in `outputs`, with their results side by side."""
        matrices = [self.claim(f"{name}.weight", size, inputs) for name, size in outputs.items()]
        biases = [self.floats(f"{name}.bias", size) for name, size in outputs.items() if bias]
        return (self / next(iter(outputs))).linear_from(
            (sum(outputs.values()), inputs),
            lambda: joined([read() for read in matrices]),
            np.concatenate(biases) if bias else None,
            norm,
            activation,
        )

    def linear_from(
        self,
        shape: tuple[int, int],
        read: Callable[[], Stored],
        bias: Floats | None = None,
        norm: Norm | None = None,
        activation: Activation = None,
    ) -> Linear:
        """For a matrix that the file holds in another shape."""
        name, on_device = (
            self.prefix.rstrip("."),
            None if bias is None else self.backend.array(bias),
        )
        return self.backend.linear(
            LinearSpec(
                name, shape, read, self.precision, on_device, norm, activation, self.byte_inputs
            )
        )
