"""What the kernels and their callers agree on.

A kernel takes the address of its arguments, which are 64-bit integers, and a task's number. The
caller fills in the tuples below with numbers, and the compiler with the code that loads them.
Arrays are given by their address, strides count elements, and a float is given by its bits.
"""

from typing import Generic, NamedTuple, TypeVar

KERNELS = (
    *("linear float32", "linear int8", "linear bytes", "linear int4", "feed forward"),
    *("store", "attend", "norm", "depthwise", "lead", "help"),
)
ACTIVATIONS = (None, "gelu", "swiglu")
TASK_ROWS = 48
MAX_WIDTH = 16_384  # of a row, since a task keeps its rows on its thread's stack
DEPTHWISE_TAPS = 7
# The thread pool's board: where the caller puts up tasks, and the helpers take them.
UNTAKEN, FINISHED, TASKS, KERNEL, ARGUMENTS, YIELD, BOARD_FIELDS = range(7)

T = TypeVar("T")


class Layer(NamedTuple, Generic[T]):
    """A linear layer. Its kernel takes this, a `Rows`, and a zero for every `TASK_ROWS` rows."""

    kernel: T
    width: T
    outputs: T  # after the activation
    panels: T
    activation: T  # its place in `ACTIVATIONS`
    eps: T  # 0 without a norm
    weights: T
    balance: T  # multiplies the inputs of a rounded layer
    bias: T


class Rows(NamedTuple, Generic[T]):
    rows: T
    threads: T  # each `TASK_ROWS` rows have that many tasks, which share out the panels
    x: T
    y: T
    gate: T  # 0 to store to y; else y += gate * result
    gate_stride: T


class FeedForward(NamedTuple, Generic[T]):
    """Two `Layer`s follow. A task is `TASK_ROWS` rows."""

    rows: T
    x: T
    gate: T


class Attention(NamedTuple, Generic[T]):
    """For storing, in one task, and for attending, in a task for each row and KV head."""

    rows: T
    heads: T
    kv_heads: T
    head_width: T
    positions: T  # that a cache has room for
    layer: T
    places: T  # a `Place` for each row
    turns: T
    qkv: T
    y: T


class Place(NamedTuple, Generic[T]):
    position: T
    cache: T
    prefix: T  # has the cache's first positions
    prefix_length: T


class Normalise(NamedTuple, Generic[T]):
    rows: T
    width: T
    eps: T
    gain: T
    x: T
    y: T
    shift: T  # 0 for neither a shift nor a scale
    shift_stride: T
    scale: T
    scale_stride: T


class Depthwise(NamedTuple, Generic[T]):
    time: T
    task_rows: T
    width: T
    eps: T
    gain: T
    taps: T
    bias: T
    history: T
    history_stride: T
    x: T
    y: T
