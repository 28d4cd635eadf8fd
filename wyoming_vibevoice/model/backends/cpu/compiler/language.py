"""Just enough language to write a kernel as arithmetic on vectors.

Python runs once, while the code is written: a Python `for` unrolls, and `Code.loop` stays a loop.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

from llvmlite import ir

from wyoming_vibevoice.model.backends.cpu.targets import Target

I8, I16, I32, I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))
F32, POINTER, VOID = ir.FloatType(), ir.PointerType(), ir.VoidType()


@dataclass(frozen=True)
class Value:
    """A number or a vector that exists when the code runs."""

    code: "Code"
    llvm: Any

    def __add__(self, other: "Value | float") -> "Value":
        return self._combine(other, "add", "fadd")

    def __sub__(self, other: "Value | float") -> "Value":
        return self._combine(other, "sub", "fsub")

    def __mul__(self, other: "Value | float") -> "Value":
        return self._combine(other, "mul", "fmul")

    def __truediv__(self, other: "Value | float") -> "Value":
        return self._combine(other, "sdiv", "fdiv")

    def __mod__(self, other: "Value | float") -> "Value":
        return self._combine(other, "srem", "frem")

    def __floordiv__(self, other: "Value | int") -> "Value":
        return self / other

    @property
    def element(self) -> Any:
        return getattr(self.llvm.type, "element", self.llvm.type)

    def like(self, other: "Value | float") -> "Value":
        """`other` in this value's type."""
        if isinstance(other, Value):
            return other
        return Value(self.code, ir.Constant(self.llvm.type, other))

    def chunks(self, size: "Value | int") -> "Value":
        """How many of that size it takes to hold this many."""
        return (self + size - 1) // size

    def compare(self, relation: str, other: "Value | float") -> "Value":
        builder = self.code.builder
        emit = builder.fcmp_ordered if self.element == F32 else builder.icmp_signed
        return Value(self.code, emit(relation, self.llvm, self.like(other).llvm))

    def at_most(self, limit: "Value | float") -> "Value":
        """A NaN stays one, here and in `at_least`."""
        return self._limited(">", limit)

    def at_least(self, limit: "Value | float") -> "Value":
        return self._limited("<", limit)

    def bit_field(self, shift: int, mask: int) -> "Value":
        shifted = self.code.builder.lshr(self.llvm, self.like(shift).llvm)
        return Value(self.code, self.code.builder.and_(shifted, self.like(mask).llvm))

    def floats(self) -> "Array":
        """An argument that is the address of some."""
        return Array.at(self, F32)

    def as_float(self) -> "Value":
        """An argument that is the bits of one."""
        return self.cast("trunc", I32).cast("bitcast", F32)

    def convert(self, operation: str, element: Any) -> "Value":
        """Convert each lane with an LLVM cast such as `sext` or `sitofp`."""
        lanes = getattr(self.llvm.type, "count", None)
        return self.cast(operation, ir.VectorType(element, lanes) if lanes else element)

    def cast(self, operation: str, kind: Any) -> "Value":
        return Value(self.code, getattr(self.code.builder, operation)(self.llvm, kind))

    def split(self, bits: int) -> "Value":
        """The same bits, as a vector of narrower integers."""
        count = self.llvm.type.count * self.element.width // bits
        return self.cast("bitcast", ir.VectorType(ir.IntType(bits), count))

    def swapped(self, distance: int) -> "Value":
        """Each lane changes places with the one that far away, a power of two."""
        return self.pick([lane ^ distance for lane in range(self.llvm.type.count)])

    def spread(self, lanes: int = 0) -> "Value":
        """A vector with this number in every lane."""
        lanes = lanes or self.code.target.lanes
        blank = ir.Constant(ir.VectorType(self.llvm.type, lanes), None)
        first = self.code.builder.insert_element(blank, self.llvm, I32(0))
        return Value(self.code, first).pick([0] * lanes)

    def pick(self, lanes: Sequence[int], other: "Value | None" = None) -> "Value":
        """Those lanes, counting on through `other`."""
        mask = ir.VectorType(I32, len(lanes))(list(lanes))
        second = (other or self).llvm
        return Value(self.code, self.code.builder.shuffle_vector(self.llvm, second, mask))

    def halves(self) -> tuple["Value", "Value"]:
        count = self.llvm.type.count
        return self.pick(range(count // 2)), self.pick(range(count // 2, count))

    def apply(self, intrinsic: str) -> "Value":
        """An LLVM intrinsic whose result has this value's type, such as `fabs`."""
        return self.code.call(f"llvm.{intrinsic}.{self.type_name}", self.llvm.type, self)

    def fold(self, operation: str) -> "Value":
        """Combine the lanes with `add`, `fadd` or `smax`, in any order."""
        start = [Value(self.code, F32(0))] if operation == "fadd" else []
        name = f"llvm.vector.reduce.{operation}.{self.type_name}"
        folded = self.code.call(name, self.element, *start, self)
        if start:
            folded.llvm.fastmath.add("reassoc")
        return folded

    def polynomial(self, coefficients: Sequence[float]) -> "Value":
        """The constant term comes first."""
        total = self.like(coefficients[-1])
        for coefficient in coefficients[-2::-1]:
            total = total * self + coefficient
        return total

    def _limited(self, beyond: str, limit: "Value | float") -> "Value":
        past = self.compare(beyond, limit).llvm
        return Value(self.code, self.code.builder.select(past, self.like(limit).llvm, self.llvm))

    def _combine(self, other: "Value | float", integer: str, real: str) -> "Value":
        # "contract" lets a product and a sum become one instruction.
        name, flags = (real, ["contract"]) if self.element == F32 else (integer, [])
        emit = getattr(self.code.builder, name)
        return Value(self.code, emit(self.llvm, self.like(other).llvm, flags=flags))

    @property
    def type_name(self) -> str:
        lanes = getattr(self.llvm.type, "count", None)
        return f"{f'v{lanes}' if lanes else ''}{self.element.intrinsic_name}"


@dataclass(frozen=True)
class Array:
    """Memory at an address. Nothing checks an index: the caller vouches for the sizes."""

    start: Value
    element: Any

    @classmethod
    def at(cls, address: Value, element: Any) -> "Array":
        return cls(address.cast("inttoptr", POINTER), element)

    @property
    def address(self) -> Value:
        return self.start.cast("ptrtoint", I64)

    def __add__(self, index: Value | int) -> "Array":
        code = self.start.code
        at = code.builder.gep(
            self.start.llvm, [code.integer(index).llvm], source_etype=self.element
        )
        at.type = POINTER
        return Array(Value(code, at), self.element)

    def __getitem__(self, index: Value | int) -> Value:
        return (self + index).load(self.element)

    def __setitem__(self, index: Value | int, value: Value) -> None:
        self.start.code.builder.store(value.llvm, (self + index).start.llvm, align=1)

    def vector(self, index: Value | int, lanes: int = 0) -> Value:
        lanes = lanes or self.start.code.target.lanes
        return (self + index).load(ir.VectorType(self.element, lanes))

    def load(self, kind: Any) -> Value:
        return Value(
            self.start.code, self.start.code.builder.load(self.start.llvm, typ=kind, align=1)
        )

    def latest(self) -> Value:
        """The first integer, which other threads change."""
        code = self.start.code
        return Value(code, code.builder.load_atomic(self.start.llvm, "acquire", 8, typ=I64))

    def change(self, operation: str, operand: Value | int) -> Value:
        """Changes that integer atomically, and returns what it was."""
        code = self.start.code
        amount = code.integer(operand).llvm
        return Value(code, code.builder.atomic_rmw(operation, self.start.llvm, amount, "acq_rel"))

    def prefetch(self) -> None:
        """Never faults, so it may run past the end."""
        code = self.start.code
        code.call("llvm.prefetch.p0", VOID, self.start, *(Value(code, I32(n)) for n in (0, 3, 1)))


@dataclass(frozen=True)
class Part:
    """One vector's place in a row. At the row's end, `mask` tells the lanes that are inside it."""

    start: Value
    mask: Value | None = None

    def load(self, row: Array) -> Value:
        """Lanes past the end are zero."""
        if self.mask is None:
            return row.vector(self.start)
        code, zeros = self.start.code, self.start.code.zeros(F32)
        name = f"llvm.masked.load.{zeros.type_name}.p0"
        return code.call(name, zeros.llvm.type, (row + self.start).start, self.mask, zeros)

    def store(self, row: Array, value: Value) -> None:
        if self.mask is None:
            row[self.start] = value
        else:
            name = f"llvm.masked.store.{value.type_name}.p0"
            value.code.call(name, VOID, value, (row + self.start).start, self.mask)


class Variable:
    def __init__(self, first: Value) -> None:
        self._code = first.code
        with self._code.builder.goto_entry_block():
            self._slot = self._code.builder.alloca(first.llvm.type)
        self.value = first

    @property
    def value(self) -> Value:
        return Value(self._code, self._code.builder.load(self._slot))

    @value.setter
    def value(self, value: Value) -> None:
        self._code.builder.store(value.llvm, self._slot)


class Code:
    """A function being written. It takes the address of some 64-bit integers, and one more."""

    SIGNATURE = ir.FunctionType(VOID, [POINTER, I64])

    def __init__(self, module: Any, name: str, target: Target) -> None:
        self.module, self.target = module, target
        function = ir.Function(module, self.SIGNATURE, name)
        function.attributes.add("nounwind")
        entry, body = function.append_basic_block(), function.append_basic_block()
        ir.IRBuilder(entry).branch(body)
        self.builder = ir.IRBuilder(body)
        self.arguments = Array(Value(self, function.args[0]), I64)
        self.number = Value(self, function.args[1])
        self._arguments_taken = 0

    def take(self, group: Any) -> Any:
        """The next arguments, as that named tuple."""
        first = self._arguments_taken
        self._arguments_taken += len(group._fields)
        return group(*(self.arguments[i] for i in range(first, self._arguments_taken)))

    def scratch(self, element: Any, count: Value | int) -> Array:
        """Room on the stack until the function returns, so not for use in a loop."""
        start = self.builder.alloca(element, self.integer(count).llvm)
        start.type, start.align = POINTER, 64
        return Array(Value(self, start), element)

    def integer(self, value: Value | int) -> Value:
        return self.number.like(value)

    def zeros(self, element: Any, lanes: int = 0) -> Value:
        return Value(self, ir.VectorType(element, lanes or self.target.lanes)(None))

    def call(self, name: str, result: Any, *operands: Value) -> Value:
        signature = ir.FunctionType(result, [operand.llvm.type for operand in operands])
        function = self.module.globals.get(name) or ir.Function(self.module, signature, name)
        return Value(self, self.builder.call(function, [operand.llvm for operand in operands]))

    def call_kernel(self, address: Value, arguments: Array, number: Value) -> None:
        kernel = address.cast("inttoptr", self.SIGNATURE.as_pointer())
        self.builder.call(kernel.llvm, [arguments.start.llvm, number.llvm])

    def when(self, condition: Value) -> AbstractContextManager[object]:
        block: AbstractContextManager[object] = self.builder.if_then(condition.llvm)
        return block

    @contextmanager
    def repeat_while(self, condition: Callable[[], Value]) -> Iterator[None]:
        test, body, after = (self.builder.append_basic_block() for _ in range(3))
        self.builder.branch(test)
        self.builder.position_at_end(test)
        self.builder.cbranch(condition().llvm, body, after)
        self.builder.position_at_end(body)
        yield
        self.builder.branch(test)
        self.builder.position_at_end(after)

    @contextmanager
    def loop(self, start: Value | int, stop: Value | int, step: int = 1) -> Iterator[Value]:
        index = Variable(self.integer(start))
        with self.repeat_while(lambda: index.value.compare("<", stop)):
            yield index.value
            index.value += step

    def vectors(self, length: Value) -> Iterator[Part]:
        """The parts of a row. The loop's body is written twice: for whole ones, and for the end."""
        whole = length - length % self.target.lanes
        with self.loop(0, whole, self.target.lanes) as start:
            yield Part(start)
        yield from self._last_part(whole, length)

    def vector_at(self, start: Value, length: Value) -> Iterator[Part]:
        """Like `vectors`, for the one part that starts there, if the row reaches it."""
        with self.when((start + self.target.lanes).compare("<=", length)):
            yield Part(start)
        with self.when((start + self.target.lanes).compare(">", length)):
            yield from self._last_part(start, length)

    def _last_part(self, start: Value, length: Value) -> Iterator[Part]:
        with self.when(start.compare("<", length)):
            lanes = self.target.lanes
            numbers = Value(self, ir.VectorType(I32, lanes)(list(range(lanes))))
            yield Part(start, numbers.compare("<", (length - start).cast("trunc", I32).spread()))
