"""Reads a `torch.save` archive of a voice as plain data, so that its pickle cannot run code."""

import io
import pickle
import pickletools
import zipfile
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

MAX_ARCHIVE_BYTES = 64 << 20  # unpacked; Microsoft's voices are 2 to 7 MB
MAX_PICKLE_BYTES = 256 << 10  # theirs are 10 kB

_RECORDS = {
    ("collections", "OrderedDict"),
    ("transformers.cache_utils", "DynamicCache"),
    ("transformers.modeling_outputs", "BaseModelOutputWithPast"),
}


@dataclass(frozen=True)
class StoredTensor:
    """Where a tensor lies in the archive. Check `shape` before reading: the file chooses it."""

    entry: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class Archive:
    def __init__(self, file: zipfile.ZipFile) -> None:
        if sum(entry.file_size for entry in file.infolist()) > MAX_ARCHIVE_BYTES:
            raise ValueError(f"it unpacks to more than {MAX_ARCHIVE_BYTES >> 20} MiB")
        pickles = [entry for entry in file.infolist() if entry.filename.endswith("/data.pkl")]
        if len(pickles) != 1:
            raise ValueError("it was not written by torch.save")
        if pickles[0].file_size > MAX_PICKLE_BYTES:
            raise ValueError(f"its index is larger than {MAX_PICKLE_BYTES >> 10} KiB")
        self._file = file
        self._folder = pickles[0].filename.removesuffix("data.pkl")
        self.contents = _unpickle(self._read("data.pkl"))

    def tensor(self, stored: StoredTensor) -> Tensor:
        data = bytearray(self._read(f"data/{stored.entry}"))
        values = torch.frombuffer(data, dtype=torch.bfloat16)
        return values.as_strided(stored.shape, stored.strides, stored.offset).float()

    def _read(self, name: str) -> bytes:
        entry = self._file.getinfo(self._folder + name)
        with self._file.open(entry) as stream:
            return stream.read(entry.file_size)  # unpacks no more than the entry declares


def _unpickle(data: bytes) -> Any:
    # This pass also refuses declared lengths that the data does not have.
    for opcode, argument, _ in pickletools.genops(data):
        # The unpickler sizes its memo by the largest index it meets.
        if opcode.name.endswith("PUT") and isinstance(argument, int) and argument > len(data):
            raise ValueError("its index is damaged")
    return _InertUnpickler(io.BytesIO(data)).load()


class _InertUnpickler(pickle.Unpickler):
    """Knows five names, and answers each with a fresh object that does nothing but hold data."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) in _RECORDS:

            class Record(dict[str, Any]):
                def __init__(self, *_: object) -> None:
                    pass  # the values come again, by name

                def __setstate__(self, state: dict[str, Any]) -> None:
                    self.update(state)

            return Record
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda entry, offset, shape, strides, *_: StoredTensor(
                entry, offset, shape, strides
            )
        if (module, name) == ("torch", "BFloat16Storage"):
            return name
        raise pickle.UnpicklingError(f"it names {module}.{name}, which no voice file may")

    def persistent_load(self, pid: Any) -> Any:
        _kind, _dtype, entry, _device, _count = pid
        return entry
