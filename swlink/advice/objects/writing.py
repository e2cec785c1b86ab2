"""An executable's sections as an ELF file, for reading only: it has no segments."""

import struct
from typing import List, NamedTuple, Tuple

from swlink.elf.image import HEADER_BYTES, MAGIC

SYMBOL, RELOCATION = struct.Struct("<IBBHQQ"), struct.Struct("<QIIq")
PROGBITS, SYMTAB, STRTAB, RELA, NOBITS = 1, 2, 3, 4, 8
_SECTION, _HEADER = struct.Struct("<IIQQQQIIQQ"), struct.Struct("<16sHHIQQQIHHHHHH")
_EXECUTABLE = 2


class Output(NamedTuple):
    name: str
    kind: int
    data: bytes
    flags: int = 0
    address: int = 0
    size: int = 0
    link: int = 0
    info: int = 0
    entry_size: int = 0


def strings(names: List[bytes]) -> Tuple[bytes, List[int]]:
    """A string table, and the offset of each name in it."""
    offsets = [1]
    for name in names:
        offsets.append(offsets[-1] + len(name) + 1)
    return b"\0".join([b"", *names, b""]), offsets[:-1]


def write_elf(machine: int, outputs: List[Output]) -> bytes:
    """The sections are numbered from 1."""
    table, names = strings([it.name.encode(errors="replace") for it in outputs] + [b".shstrtab"])
    body, headers = bytearray(HEADER_BYTES), [bytes(_SECTION.size)]
    for name, it in zip(names, [*outputs, Output("", STRTAB, table)]):
        place = it.address, len(body), it.size or len(it.data)
        headers.append(
            _SECTION.pack(name, it.kind, it.flags, *place, it.link, it.info, 8, it.entry_size)
        )
        body += it.data + bytes(-len(it.data) % 8)
    sizes = HEADER_BYTES, 0, 0, _SECTION.size, len(headers), len(headers) - 1
    _HEADER.pack_into(
        body, 0, MAGIC + b"\2\1\1", _EXECUTABLE, machine, 1, 0, 0, len(body), 0, *sizes
    )
    return bytes(body) + b"".join(headers)
