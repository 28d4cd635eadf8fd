"""Reads a `torch.save` archive of a voice as plain data.

Python's unpickler is not used. Even with no code to run, a small pickle can make it hash a tuple
for ever, overflow the stack, or copy a mapping until memory ends.
"""

import pickletools
import zipfile
from dataclasses import dataclass
from typing import Any

import numpy as np

from wyoming_vibevoice.model.network.stored import BFLOAT16, Floats, widened

MAX_ARCHIVE_BYTES = 64 << 20  # unpacked; Microsoft's voices are 2 to 7 MB
MAX_PICKLE_BYTES = 256 << 10  # theirs are 10 kB

_PACKINGS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)  # zipfile unpacks others without a bound
_MAX_FIELDS = 32
_MAX_DIMENSIONS = 8

_TENSOR = "torch._utils._rebuild_tensor_v2"
_RECORDS = (
    "collections.OrderedDict",
    "transformers.cache_utils.DynamicCache",
    "transformers.modeling_outputs.BaseModelOutputWithPast",
)
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_LITERALS = {"BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT", "BINUNICODE", "SHORT_BINUNICODE"}


@dataclass(frozen=True)
class StoredTensor:
    """Where a tensor lies in the archive. Check `shape` before reading: the file chooses it."""

    entry: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class Archive:
    def __init__(self, file: zipfile.ZipFile) -> None:
        entries = file.infolist()
        if sum(entry.file_size for entry in entries) > MAX_ARCHIVE_BYTES:
            raise ValueError(f"it unpacks to more than {MAX_ARCHIVE_BYTES >> 20} MiB")
        pickles = [entry for entry in entries if entry.filename.endswith("/data.pkl")]
        if len(pickles) != 1 or any(entry.compress_type not in _PACKINGS for entry in entries):
            raise ValueError("it was not written by torch.save")
        if pickles[0].file_size > MAX_PICKLE_BYTES:
            raise ValueError(f"its index is larger than {MAX_PICKLE_BYTES >> 10} KiB")
        self._file = file
        self._folder = pickles[0].filename.removesuffix("data.pkl")
        self._storages: dict[str, bytes] = {}  # tensors may share one, and it is unpacked once
        self.contents = _Index().read(self._read("data.pkl"))

    def tensor(self, stored: StoredTensor) -> Floats:
        if stored.entry not in self._storages:
            self._storages[stored.entry] = self._read(f"data/{stored.entry}")
        data, size = self._storages[stored.entry], BFLOAT16.itemsize
        last = sum((n - 1) * stride for n, stride in zip(stored.shape, stored.strides, strict=True))
        if (stored.offset + last + 1) * size > len(data):
            raise ValueError("a tensor reaches past the end of its data")
        strides = [size * stride for stride in stored.strides]
        return widened(np.ndarray(stored.shape, BFLOAT16, data, size * stored.offset, strides))

    def _read(self, name: str) -> bytes:
        entry = self._file.getinfo(self._folder + name)
        with self._file.open(entry) as stream:
            return stream.read(entry.file_size)  # unpacks no more than the entry declares


class _StrangeName(Exception):
    """Unlike a ValueError, it keeps its own message."""


class _Index:
    """Follows the opcodes that a voice needs. Each takes time in proportion to its own bytes."""

    def __init__(self) -> None:
        self._stack: list[Any] = []
        self._marks: list[int] = []
        self._memo: dict[int, Any] = {}

    def read(self, data: bytes) -> dict[str, Any]:
        try:
            for opcode, argument, _ in pickletools.genops(data):
                self._follow(opcode.name, argument)
            [contents] = self._stack
        except (ValueError, TypeError, LookupError, AttributeError):
            raise ValueError("its index is damaged") from None
        if not isinstance(contents, dict):
            raise ValueError("it does not hold a voice")
        return contents

    def _follow(self, opcode: str, argument: Any) -> None:
        stack = self._stack
        match opcode:
            case "PROTO" | "FRAME" | "STOP":
                pass
            case "MARK":
                self._marks.append(len(stack))
            case "BINPUT" | "LONG_BINPUT" | "MEMOIZE":
                self._memo[len(self._memo) if argument is None else argument] = stack[-1]
            case "APPEND" | "APPENDS":
                items = self._take(1 if opcode == "APPEND" else None)
                stack[-1].extend(items)
            case "SETITEM" | "SETITEMS":
                items = self._take(2 if opcode == "SETITEM" else None)
                pairs = zip(items[::2], items[1::2], strict=True)
                stack[-1].update(pair for pair in pairs if isinstance(pair[0], str))
            case "BUILD":
                if not isinstance(state := stack.pop(), dict) or len(state) > _MAX_FIELDS:
                    raise ValueError
                stack[-1].update(state)
            case _:
                stack.append(self._made_by(opcode, argument))

    def _made_by(self, opcode: str, argument: Any) -> Any:
        match opcode:
            case "BINGET" | "LONG_BINGET":
                return self._memo[argument]
            case "EMPTY_LIST" | "EMPTY_DICT":
                return [] if opcode == "EMPTY_LIST" else {}
            case "TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3":
                return self._take(None if opcode == "TUPLE" else int(opcode[-1]))
            case "GLOBAL" | "STACK_GLOBAL":
                return _known(".".join(argument.split(" ") if argument else self._take(2)))
            case "BINPERSID":
                _kind, _dtype, entry, _device, _count = self._stack.pop()
                return entry
            case "REDUCE" | "NEWOBJ":
                name, arguments = self._take(2)
                if name not in (_TENSOR, *_RECORDS):
                    raise ValueError
                # A record's values come again, by name.
                return _stored_tensor(*arguments[:4]) if name == _TENSOR else {}
        return argument if opcode in _LITERALS else _CONSTANTS[opcode]

    def _take(self, count: int | None) -> tuple[Any, ...]:
        """The last of the stack; for None, all since the last mark."""
        start = self._marks.pop() if count is None else -count
        taken = tuple(self._stack[start:])
        del self._stack[start:]
        return taken


def _known(name: str) -> str:
    if name not in (_TENSOR, *_RECORDS, "torch.BFloat16Storage"):
        raise _StrangeName(f"it names {ascii(name[:100])[1:-1]}, which no voice file may")
    return name


def _stored_tensor(entry: Any, offset: Any, shape: Any, strides: Any) -> StoredTensor:
    """Messages quote these, so they must be small."""
    if not (
        isinstance(entry, str)
        and len(entry) <= 64
        and len(shape) == len(strides) <= _MAX_DIMENSIONS
        and all(type(n) is int and 0 <= n < 1 << 31 for n in (offset, *shape, *strides))
    ):
        raise ValueError
    return StoredTensor(entry, offset, tuple(shape), tuple(strides))
