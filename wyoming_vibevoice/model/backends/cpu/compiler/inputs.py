"""Rounds rows of inputs to integers, with a scale for each block, so outliers spoil little.

Where the inputs are bytes, a row becomes two *passes*: its bytes, and those of what their rounding
left over. A format may allow one pass, and a row then gets it if it has no outliers.
Nothing here depends on another row, so a reply sounds the same whoever shares its batch.
"""

from llvmlite import ir

from wyoming_vibevoice.model.backends.cpu.compiler.functions import nearest
from wyoming_vibevoice.model.backends.cpu.compiler.language import (
    F32,
    I16,
    I32,
    I64,
    Array,
    Value,
    Variable,
)
from wyoming_vibevoice.model.backends.cpu.formats import SHORT_LENGTH, Format
from wyoming_vibevoice.model.backends.cpu.kernels import Layer


class RoundedInputs:
    """Each array goes by block, then by pass."""

    def __init__(self, form: Format, layer: Layer[Value], x: Array, rows: Value) -> None:
        code = self._code = rows.code
        block = self._block = form.block
        self._format, self._bits, self.blocks = form, form.input_bits, layer.width.chunks(block)
        self._room = rows * (16 // self._bits)
        self._values = code.scratch(ir.IntType(self._bits), self._room * self.blocks * block)
        self._scales = code.scratch(F32, self._room * self.blocks)
        self._run = form.run or block
        self._starts = code.scratch(I32, self._room * self.blocks * (block // self._run))
        self.first_pass = code.scratch(I64, rows + 1)  # of each row; the last entry counts them
        self._row, self._peaks = (
            code.scratch(F32, self.blocks * block),
            code.scratch(F32, self.blocks),
        )
        self.first_pass[0] = code.integer(0)
        with code.loop(0, rows) as row:
            with code.loop((self.blocks - 1) * block, self.blocks * block, code.target.lanes) as i:
                self._row[i] = code.zeros(F32)  # the padding
            for part in code.vectors(layer.width):
                balance = part.load(layer.balance.floats())
                part.store(self._row, part.load(x + row * layer.width) * balance)
            self.first_pass[row + 1] = self._round_row(layer, self.first_pass[row])

    def at(self, block: Value, number: Value) -> tuple[Array, Array, Array]:
        """From that pass on: the integers, their scales, and what each run's sums start from."""
        index = block * self._room + number
        starts = self._starts + index * (self._block // self._run)
        return self._values + index * self._block, self._scales + index, starts

    def _round_row(self, layer: Layer[Value], first: Value) -> Value:
        """Returns the number of the next row's first pass."""
        code, largest = self._code, (1 << self._bits - 1) - 1
        smooth, end = self._measure(layer.width), Variable(first + 1)
        self._round(first, 1 / largest)
        if self._bits == 8:
            # Each input has up to half a step left, so a short sum's have a length of up to 2.
            left = 2 / SHORT_LENGTH if self._format.limits_lengths else 0.5 / largest
            with code.when(smooth.compare("==", 0)):
                self._subtract(first)
                self._round(first + 1, left / largest)
                end.value = first + 2
        return end.value

    def _measure(self, width: Value) -> Value:
        """Notes each block's peak. Returns 1 if the row has no outliers, else 0."""
        code = self._code
        sizes, peak_power = Variable(code.zeros(F32)), Variable(Value(code, F32(0)))
        with code.loop(0, self.blocks) as block:
            # Floats order like their bits, and there a NaN is the largest, so it is passed on.
            peak = (code.zeros(F32) + 1e-20).convert("bitcast", I32)
            for run in self._runs():
                parts = [self._row.vector(block * self._block + i).apply("fabs") for i in run]
                for size in _short_sum_sizes(parts) if self._format.limits_lengths else parts:
                    peak = peak.at_least(size.convert("bitcast", I32))
                sizes.value += sum(parts[1:], parts[0])
            self._peaks[block] = top = peak.fold("smax").cast("bitcast", F32)
            peak_power.value += top * top
        limit = sizes.value.fold("fadd") / width.convert("sitofp", F32) * self._format.max_crest
        smooth = peak_power.value.compare("<", limit * limit * self.blocks.convert("sitofp", F32))
        return smooth.cast("zext", I64)

    def _round(self, number: Value, step_of_peak: float) -> None:
        code = self._code
        with code.loop(0, self.blocks) as block:
            values, scale, starts = self.at(block, number)
            scale[0] = step = self._peaks[block] * step_of_peak
            inverse, row = (step.like(1) / step).spread(), self._row + block * self._block
            for index, run in enumerate(self._runs()):
                parts = [nearest(row.vector(i) * inverse)[1] for i in run]
                for at in range(0, len(parts), 4):  # as many as make one vector of bytes
                    values[run[at]] = _joined(parts[at : at + 4]).convert("trunc", values.element)
                total = sum(parts[1:], parts[0]) * -self._format.offset  # takes that out again
                starts[index] = _as_short_sums(total) if self._format.run else total.fold("add")

    def _subtract(self, number: Value) -> None:
        """Leaves in the row what that pass left over."""
        with self._code.loop(0, self.blocks) as block:
            values, scale, _ = self.at(block, number)
            row, step = self._row + block * self._block, scale[0].spread()
            for i in range(0, self._block, self._code.target.lanes):
                row[i] = row.vector(i) - values.vector(i).convert("sitofp", F32) * step

    def _runs(self) -> list[range]:
        """Where the vectors of each run begin, in a block."""
        lanes = self._code.target.lanes
        return [range(at, at + self._run, lanes) for at in range(0, self._block, self._run)]


def _joined(vectors: list[Value]) -> Value:
    if len(vectors) == 1:
        return vectors[0]
    low, high = _joined(vectors[: len(vectors) // 2]), _joined(vectors[len(vectors) // 2 :])
    return low.pick(range(2 * low.llvm.type.count), high)


def _by_short_sum(vector: Value) -> Value:
    """Each of the eight lanes becomes the total of the four that go to its short sum."""
    pairs = vector + vector.swapped(1)
    return pairs + pairs.swapped(4)


def _as_short_sums(vector: Value) -> Value:
    return _by_short_sum(vector).pick([0, 2]).convert("trunc", I16).cast("bitcast", I32)


def _short_sum_sizes(parts: list[Value]) -> list[Value]:
    """All that must stay within 127 steps. A pair's two products are added with saturation."""
    squares = sum((part * part for part in parts[1:]), parts[0] * parts[0])
    lengths = _by_short_sum(squares).apply("sqrt")
    return [*(part + part.swapped(1) for part in parts), lengths * (127 / SHORT_LENGTH)]
