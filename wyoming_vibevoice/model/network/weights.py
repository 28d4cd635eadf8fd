"""What a layer is built from: `weights / "mlp"` goes down the checkpoint's names like a path."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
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

    def claim_rows(self, name: str, shape: tuple[int, ...]) -> Callable[[NDArray[Any]], Stored]:
        """The same, but the function reads only the rows with the given numbers."""

    def refuse_leftovers(self, unused_prefixes: tuple[str, ...]) -> None: ...


@dataclass
class Layers:
    """A model's linear layers, by name. Networks that are built with the same ones share them."""

    raised: dict[str, str] = field(default_factory=dict)  # those that need a higher precision
    built: dict[str, tuple[str, Linear]] = field(default_factory=dict)  # each with its precision

    def get(self, backend: Backend, spec: LinearSpec) -> Linear:
        precision = _higher(spec.precision, self.raised.get(spec.name, spec.precision))
        if spec.name not in self.built or self.built[spec.name][0] != precision:
            self.built[spec.name] = precision, backend.linear(replace(spec, precision=precision))
        return self.built[spec.name][1]


def _higher(one: str, other: str) -> str:
    return max(one, other, key=PRECISION_BITS.__getitem__)


@dataclass(frozen=True)
class Weights:
    """The tensors under one name prefix, and how to build layers from them."""

    file: TensorFile
    backend: Backend
    precision: str
    layers: Layers = field(default_factory=Layers)
    prefix: str = ""
    byte_inputs: bool = False  # see `LinearSpec`

    def __truediv__(self, name: str) -> Self:
        return replace(self, prefix=f"{self.prefix}{name}.")

    def at_least(self, precision: str) -> Self:
        """For layers that must not be rounded further than that."""
        return replace(self, precision=_higher(self.precision, precision))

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
        name = self.prefix.rstrip(".")
        on_device = None if bias is None else self.backend.array(bias)
        spec = LinearSpec(
            name, shape, read, self.precision, on_device, norm, activation, self.byte_inputs
        )
        return self.layers.get(self.backend, spec)
