"""Triton kernels. A frame is hundreds of small operations, so a GPU's time goes by their number.

An argument that is None leaves its step out of the compiled kernel.
"""

import triton
import triton.language as tl


@triton.jit(do_not_specialize=["rows"])
def linear(
    x, weight, bias, gain, gate, out, rows, outputs, inputs, gate_stride, eps,
    ACTIVATION: tl.constexpr, ADD: tl.constexpr,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr,
):  # fmt: skip
    """One tile of `activation(norm(x) @ weight.T + bias)`, times `gate`, added to or in `out`."""
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    column = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    y, up = tl.zeros((ROWS, COLUMNS), tl.float32), tl.zeros((ROWS, COLUMNS), tl.float32)
    squares = tl.zeros((ROWS, DEPTH), tl.float32)
    for start in range(0, inputs, DEPTH):
        at = start + tl.arange(0, DEPTH)
        across, down = at[None, :], at[:, None]
        values = tl.load(x + row * inputs + across, (row < rows) & (across < inputs), 0.0)
        if gain is not None:
            squares += values * values
            values *= tl.load(gain + across, across < inputs, 0.0)
        values = values.to(weight.dtype.element_ty)
        weights, inside = weight + column * inputs + down, (column < outputs) & (down < inputs)
        y = _dot(values, tl.load(weights, inside, 0.0), y)
        if ACTIVATION == "swiglu":
            up = _dot(values, tl.load(weights + outputs * inputs, inside, 0.0), up)
    if gain is not None:  # a row's norm is one factor, so it can wait until here
        factor = tl.rsqrt(tl.sum(squares, 1) / inputs + eps)[:, None]
        y, up = y * factor, up * factor
    if bias is not None:
        y += tl.load(bias + column, column < outputs, 0.0)
        if ACTIVATION == "swiglu":
            up += tl.load(bias + outputs + column, column < outputs, 0.0)
    if ACTIVATION == "swiglu":
        y = y * tl.sigmoid(y) * up
    if ACTIVATION == "gelu":
        y = 0.5 * y * (1 + tl.erf(y * 0.7071067811865476))
    inside = (row < rows) & (column < outputs)
    if gate is not None:
        y *= tl.load(gate + row * gate_stride + column, inside, 0.0)
    if ADD:
        y += tl.load(out + row * outputs + column, inside, 0.0)
    tl.store(out + row * outputs + column, y, inside)


@triton.jit
def store(
    qkv, turns, row_caches, row_positions, caches, positions,
    HEADS: tl.constexpr, KV_HEADS: tl.constexpr, WIDTH: tl.constexpr,
):  # fmt: skip
    """Puts one row's rotated key and its value, of one head, into its cache."""
    row, head, channel = tl.program_id(0), tl.program_id(1), tl.arange(0, WIDTH)
    key = qkv + (row * (HEADS + 2 * KV_HEADS) + HEADS + head) * WIDTH
    keys = caches + (tl.load(row_caches + row) * 2 * KV_HEADS + head) * positions * WIDTH
    place = keys + tl.load(row_positions + row) * WIDTH + channel
    tl.store(place, _rotated(key, turns + row * WIDTH, channel, WIDTH))
    tl.store(place + KV_HEADS * positions * WIDTH, tl.load(key + KV_HEADS * WIDTH + channel))


@triton.jit
def attend(
    qkv, turns, row_caches, row_positions, caches, out, positions,
    HEADS: tl.constexpr, KV_HEADS: tl.constexpr, WIDTH: tl.constexpr,
    GROUP: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """What one row's queries see, of those that share a head of the cache. It is read in place."""
    row, head, channel = tl.program_id(0), tl.program_id(1), tl.arange(0, WIDTH)[None, :]
    member = tl.arange(0, GROUP)[:, None]  # padded, with copies of the last query
    own = head * (HEADS // KV_HEADS) + tl.minimum(member, HEADS // KV_HEADS - 1)
    query = qkv + (row * (HEADS + 2 * KV_HEADS) + own) * WIDTH
    queries = _rotated(query, turns + row * WIDTH, channel, WIDTH).to(caches.dtype.element_ty)
    keys = caches + (tl.load(row_caches + row) * 2 * KV_HEADS + head) * positions * WIDTH
    length = tl.load(row_positions + row).to(tl.int32) + 1
    highest = tl.full((GROUP,), float("-inf"), tl.float32)
    total, mixed = tl.zeros((GROUP,), tl.float32), tl.zeros((GROUP, WIDTH), tl.float32)
    for start in range(0, length, BLOCK):  # a softmax that is corrected as higher scores turn up
        at = start + tl.arange(0, BLOCK)
        block, inside = keys + at[:, None] * WIDTH + channel, at[:, None] < length
        scores = _dot(queries, tl.trans(tl.load(block, inside, 0.0)), None) * WIDTH**-0.5
        scores = tl.where(at[None, :] < length, scores, float("-inf"))
        higher = tl.maximum(highest, tl.max(scores, 1))
        shares, fade = tl.exp(scores - higher[:, None]), tl.exp(highest - higher)
        values = tl.load(block + KV_HEADS * positions * WIDTH, inside, 0.0)
        mixed = _dot(shares.to(values.dtype), values, mixed * fade[:, None])
        highest, total = higher, total * fade + tl.sum(shares, 1)
    seen = out + (row * HEADS + own) * WIDTH + channel
    tl.store(seen, mixed / total[:, None], member < HEADS // KV_HEADS)


@triton.jit
def _rotated(vector, turn, channel, WIDTH: tl.constexpr):
    half = channel % (WIDTH // 2)
    cos, sin = tl.load(turn + half), tl.load(turn + WIDTH // 2 + half)
    partner = tl.load(vector + (channel + WIDTH // 2) % WIDTH)
    return tl.load(vector + channel) * cos + partner * tl.where(channel == half, -sin, sin)


@triton.jit
def _dot(a, b, total):
    # Triton's default would round float32 to 10 bits. Three such products make up for that.
    return tl.dot(a, b, total, input_precision="tf32x3")
