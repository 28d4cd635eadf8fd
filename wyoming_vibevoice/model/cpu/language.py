"""Just enough language to write a kernel as arithmetic on vectors.

Python runs once, while the code is written: a Python `for` unrolls, and `Code.loop` stays a loop.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

from llvmlite import ir

I8, I16, I32, I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))
F32, POINTER, VOID = ir.FloatType(), ir.PointerType(), ir.VoidType()
LANES = 8  # floats in a vector; LLVM splits it where registers are narrower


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

    def compare(self, relation: str, other: "Value | int") -> "Value":
        return Value(
            self.code, self.code.builder.icmp_signed(relation, self.llvm, self.like(other).llvm)
        )

    def convert(self, operation: str, element: Any) -> "Value":
        """Convert each lane with an LLVM cast such as `sext` or `sitofp`."""
        lanes = getattr(self.llvm.type, "count", None)
        return self.cast(operation, ir.VectorType(element, lanes) if lanes else element)

    def cast(self, operation: str, kind: Any) -> "Value":
        return Value(self.code, getattr(self.code.builder, operation)(self.llvm, kind))

    def spread(self) -> "Value":
        """A vector with this number in every lane."""
        builder, blank = self.code.builder, ir.Constant(ir.VectorType(self.llvm.type, LANES), None)
        first = builder.insert_element(blank, self.llvm, I32(0))
        return Value(
            self.code, builder.shuffle_vector(first, blank, ir.VectorType(I32, LANES)(None))
        )

    def pick(self, lanes: Sequence[int], other: "Value | None" = None) -> "Value":
        """Those lanes, counting on through `other`."""
        mask = ir.VectorType(I32, len(lanes))(list(lanes))
        second = (other or self).llvm
        return Value(self.code, self.code.builder.shuffle_vector(self.llvm, second, mask))

    def halves(self) -> tuple["Value", "Value"]:
        count = self.llvm.type.count
        return self.pick(range(count // 2)), self.pick(range(count // 2, count))

    def apply(self, intrinsic: str, *others: "Value | float") -> "Value":
        """An LLVM intrinsic whose result has this value's type, such as `fabs` or `smin`."""
        operands = [self, *map(self.like, others)]
        return self.code.call(f"llvm.{intrinsic}.{self._type_name}", self.llvm.type, *operands)

    def fold(self, operation: str) -> "Value":
        """Combine the lanes with `fadd`, `fmax` or `smax`, in any order."""
        start = [Value(self.code, F32(0))] if operation == "fadd" else []
        name = f"llvm.vector.reduce.{operation}.{self._type_name}"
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

    def _combine(self, other: "Value | float", integer: str, real: str) -> "Value":
        # "contract" lets a product and a sum become one instruction.
        name, flags = (real, ["contract"]) if self.element == F32 else (integer, [])
        emit = getattr(self.code.builder, name)
        return Value(self.code, emit(self.llvm, self.like(other).llvm, flags=flags))

    @property
    def _type_name(self) -> str:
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

    def vector(self, index: Value | int, lanes: int = LANES) -> Value:
        return (self + index).load(ir.VectorType(self.element, lanes))

    def load(self, kind: Any) -> Value:
        return Value(
            self.start.code, self.start.code.builder.load(self.start.llvm, typ=kind, align=1)
        )

    def prefetch(self) -> None:
        """Never faults, so it may run past the end."""
        code = self.start.code
        code.call("llvm.prefetch.p0", VOID, self.start, *(Value(code, I32(n)) for n in (0, 3, 1)))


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

    def __init__(self) -> None:
        self.module = ir.Module()
        function = ir.Function(self.module, self.SIGNATURE, "kernel")
        entry, body = function.append_basic_block(), function.append_basic_block()
        ir.IRBuilder(entry).branch(body)
        self.builder = ir.IRBuilder(body)
        self.arguments = Array(Value(self, function.args[0]), I64)
        self.number = Value(self, function.args[1])
        self._arguments_taken = 0

    def take_integer(self) -> Value:
        self._arguments_taken += 1
        return self.arguments[self._arguments_taken - 1]

    def take_array(self, element: Any) -> Array:
        return Array.at(self.take_integer(), element)

    def scratch(self, element: Any, count: Value) -> Array:
        """Room on the stack until the function returns, so not for use in a loop."""
        start = self.builder.alloca(element, count.llvm)
        start.type, start.align = POINTER, 64
        return Array(Value(self, start), element)

    def integer(self, value: Value | int) -> Value:
        return self.number.like(value)

    def zeros(self, element: Any) -> Value:
        return Value(self, ir.VectorType(element, LANES)(None))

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
