"""The operations that the network is written in. Each backend provides them.

Only the inside of a linear layer or of attention is ever rounded. Everything between is float32,
which is what keeps float16 from overflowing.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from numpy.typing import NDArray

from wyoming_vibevoice.model.network.config import StackConfig
from wyoming_vibevoice.model.network.stored import Stored

# A numpy array or a torch tensor. The network uses only what both have.
Array = Any
Activation = Literal["gelu", "swiglu"] | None
# From a layer's queries, keys and values, and its number, to what the queries see: (rows, width).
# It stores the keys and values first.
Attend = Callable[[Array, int], Array]
# Records the work without doing it. Gives its result's buffer, and a function that does it.
Capture = Callable[[Callable[[], Any]], tuple[Any, Callable[[], None]]]

PRECISION_BITS = {"int4": 4, "int8": 8, "bfloat16": 16, "float16": 16, "float32": 32}


@dataclass(frozen=True)
class Norm:
    gain: Array
    eps: float


@dataclass(frozen=True)
class LinearSpec:
    """`activation(norm(x) @ weight.T + bias)`, where SwiGLU gates the second half by the first."""

    name: str
    shape: tuple[int, int]  # of the weight: outputs, inputs
    read: Callable[[], Stored]  # the weight; not called if a converted one is at hand
    precision: str
    bias: Array | None = None
    norm: Norm | None = None
    activation: Activation = None
    byte_inputs: bool = False  # a row of x without outliers may be rounded to 8 bits


@dataclass(frozen=True, slots=True)
class Span:
    """Consecutive rows of a pass: equally many for each of some caches."""

    caches: Array  # (caches,)
    positions: Array  # (caches, rows for each)


class Linear(Protocol):
    def __call__(self, x: Array) -> Array:
        """(..., inputs) to (..., outputs)."""

    def add(self, x: Array, *, to: Array, gate: Array | None = None) -> None:
        """`to += gate * self(x)`, with one gate for all rows or one for each."""


class Caches(Protocol):
    """The rotated keys and the values of some sequences, in every layer of one stack."""

    def begin(self, cache: int, prefix: Array, used_positions: int) -> None:
        """Start a sequence behind `prefix`, in place of one that had used that many positions."""

    def attention(self, spans: Sequence[Span], turns: Array, reach: int) -> Attend:
        """One pass, for every layer. No position is as high as `reach`.

        `turns` has RoPE's cosines, then its sines, for each row.
        """


class Backend(Protocol):
    xp: Any  # numpy or torch, for the functions that both have, such as `concat`
    device: str
    precision: str  # of the layers that do not ask for more
    weight_bytes: int  # of all linear layers so far

    def kernels(self) -> str:
        """Tells apart what computes differently under one device's name."""

    def array(self, values: NDArray[Any], into: Array | None = None) -> Array:
        """On the device, without waiting for it. It may share memory with `values`."""

    def host(self, values: Array) -> NDArray[Any]:
        """Waits for the device."""

    def linear(self, spec: LinearSpec) -> Linear: ...

    def add_feed_forward(self, x: Array, expand: Linear, contract: Linear, gate: Array) -> None:
        """`x += gate * contract(expand(x))`, with one gate for all rows."""

    def rms_norm(self, x: Array, norm: Norm, *shift_and_scale: Array) -> Array:
        """`norm(x)`, or `norm(x) * (1 + scale) + shift`. All three are (rows, width)."""

    def depthwise(self, x: Array, history: Array, norm: Norm, taps: Array, bias: Array) -> Array:
        """`x` plus each channel of its norm, filtered by its column of `taps`.

        `x` is (streams, time, channels), and `history` is as for `with_history`.
        """

    def new_caches(self, config: StackConfig, count: int, positions: int) -> Caches: ...

    def running(self) -> AbstractContextManager[object]:
        """Frames are made inside this."""

    def graph_capture(self) -> Capture | None:
        """Where the device has graphs."""

    def wait(self) -> None:
        """Until the device has done all that it was given."""

    def peak_gpu_bytes(self) -> int:
        """The most that was reserved on a CUDA device; the driver takes some more."""

    def release_memory(self) -> None:
        """Hand back what is kept for later, once nothing refers to the network any more."""


def with_history(xp: Any, x: Array, history: Array) -> Array:
    """`x` behind the rows that came before it. `history`, (streams, values), moves on with it."""
    joined = xp.concat([history.reshape(len(x), -1, x.shape[2]), x], axis=1)
    history[...] = joined[:, x.shape[1] :].reshape(history.shape)
    return joined
