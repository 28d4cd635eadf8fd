"""Turns an object file into an image that runs wherever it is mapped, at the start of a page.

The kernels call no library, so all that is left to fill in is where their constants lie.
"""

import io
import struct
from collections.abc import Sequence
from typing import Any

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

_PAGE_BITS = 12
# Relocations, by their numbers in the two processors' ELF specifications.
_X86_PC32, _ARM_PAGE = 2, 275
# These hold an address's place in its page. The value is how many of its low bits they drop.
_ARM_IN_PAGE = {277: 0, 278: 0, 284: 1, 285: 2, 286: 3, 299: 4}


def link(object_file: bytes, functions: Sequence[str]) -> bytes:
    """The image starts with the offsets of the functions."""
    elf: Any = ELFFile(io.BytesIO(object_file))
    image, starts = bytearray(8 * len(functions)), {}
    for number, section in enumerate(elf.iter_sections()):
        if section["sh_flags"] & SH_FLAGS.SHF_ALLOC:
            image += bytes(-len(image) % section["sh_addralign"])
            starts[number] = len(image)
            image += section.data()
    symbols = elf.get_section_by_name(".symtab")

    def offset_of(symbol: Any) -> int:
        if symbol["st_shndx"] not in starts:
            raise ValueError(f"a kernel needs {symbol.name}, which is not in the image")
        return int(starts[symbol["st_shndx"]] + symbol["st_value"])

    for table in elf.iter_sections("SHT_RELA"):
        for entry in table.iter_relocations():
            at = starts[table["sh_info"]] + entry["r_offset"]
            to = offset_of(symbols.get_symbol(entry["r_info_sym"])) + entry["r_addend"]
            [word] = struct.unpack_from("<I", image, at)
            struct.pack_into("<I", image, at, _relocated(entry["r_info_type"], word, at, to))
    offsets = [offset_of(symbols.get_symbol_by_name(name)[0]) for name in functions]
    struct.pack_into(f"<{len(offsets)}q", image, 0, *offsets)
    return bytes(image)


def _relocated(kind: int, word: int, at: int, to: int) -> int:
    if kind == _X86_PC32:
        return (to - at) & 0xFFFFFFFF
    if kind == _ARM_PAGE:
        pages = (to >> _PAGE_BITS) - (at >> _PAGE_BITS)
        return word | (pages & 3) << 29 | (pages >> 2 & 0x7FFFF) << 5
    if kind in _ARM_IN_PAGE:
        return word | (to % (1 << _PAGE_BITS)) >> _ARM_IN_PAGE[kind] << 10
    raise ValueError(f"a kernel needs the relocation {kind}, which is not supported")
