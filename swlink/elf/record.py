"""The record of a patch: a section `.swlink` that is never loaded.

It holds the magic, a 32-bit format version, and zlib-compressed JSON. It is added after the end of
the file, with a new copy of the section table, so no byte of the original moves.
"""

import hashlib
import json
import struct
import zlib
from array import array
from itertools import accumulate
from typing import Any, Dict, List, NamedTuple, Optional

from swlink.elf.image import HEADER_BYTES, LAYOUTS, Elf, Section
from swlink.system.errors import SwlinkError
from swlink.system.files import Piece

SECTION, FORMAT = ".swlink", 1
# What made an edit.
DIRECT, IMMEDIATE, SLOT, CONSTANT, BLOCK = "direct", "immediate", "slot", "constant", "table"
_HEAD = struct.Struct("<8sI")
_MAGIC = b"swlink\0\0"
_LARGEST_TEXT = 1 << 28
_MOST_SECTIONS_IN_HEADER = 0xFF00


class Undone(NamedTuple):
    """The file before the patch."""

    elf: Elf
    # Whether it is that to the byte, which `strip` prevents.
    is_exact: bool


class Copy(NamedTuple):
    """Read-only data that has a copy in the LDM."""

    address: int
    size: int
    ldm_address: int


class Record(NamedTuple):
    # By the address of each edit.
    old_words: Dict[int, int]
    made_by: Dict[int, str]
    blocks: List[Copy]
    ldm_base: int
    # The table's address, and its bytes before the patch.
    table: int
    old_table: bytes
    # Of the slave code and the table.
    digest_before: str
    digest_after: str
    old_build_id: bytes
    old_header: bytes
    old_size: int
    old_checksum: int
    ldm_budget: Optional[int]
    # What the link was told of the job, and the swlink that made it. Older records have neither.
    options: Dict[str, Any]
    version: Optional[str]


def digest(elf: Elf, table: int, table_bytes: int) -> str:
    code = b"".join(bytes(elf.contents(section)) for section in elf.slave_sections)
    return hashlib.sha256(code + (elf.read(table, table_bytes) or b"")).hexdigest()


def _section(elf: Elf) -> Optional[Section]:
    return next((it for it in elf.sections if it.name == SECTION and it.size), None)


def read_record(elf: Elf) -> Optional[Record]:
    section = _section(elf)
    if not section:
        return None
    data = bytes(elf.contents(section))
    try:
        magic, version = _HEAD.unpack_from(data)
        if magic == _MAGIC and version > FORMAT:
            raise SwlinkError(f"{elf.path}: patched by a newer swlink; upgrade this one")
        text = zlib.decompressobj().decompress(data[_HEAD.size :], _LARGEST_TEXT)
        return _parse(json.loads(text))
    except (
        struct.error,
        zlib.error,
        ValueError,
        TypeError,
        KeyError,
        AttributeError,
        OverflowError,
        RecursionError,
    ):
        raise elf.damaged(f"its record of edits, section {SECTION}, cannot be read") from None


def _parse(fields: Dict[str, Any]) -> Record:
    addresses = list(accumulate(map(int, fields["steps"])))
    return Record(
        dict(zip(addresses, array("I", fields["old_words"]))),
        dict(zip(addresses, map(str, fields["passes"]))),
        [Copy(*map(int, block)) for block in fields["blocks"]],
        int(fields["ldm_base"]),
        int(fields["table"]),
        bytes.fromhex(fields["old_table"]),
        str(fields["digest_before"]),
        str(fields["digest_after"]),
        bytes.fromhex(fields["old_build_id"]),
        bytes.fromhex(fields["old_header"]),
        int(fields["old_size"]),
        int(fields["old_checksum"]),
        None if fields.get("ldm_budget") is None else int(fields["ldm_budget"]),
        {name: _option(name, value) for name, value in fields.get("options", {}).items()},
        fields.get("version") and str(fields["version"]),
    )


def _option(name: str, value: Any) -> Any:
    if name in ("stack", "heap"):
        return [[str(function), int(size)] for function, size in value]
    return value if isinstance(value, bool) else int(value)


def _encoded(record: Record) -> bytes:
    fields = {
        name: value.hex() if isinstance(value, bytes) else value
        for name, value in record._asdict().items()
        if name != "made_by"
    }
    addresses = sorted(record.old_words)
    fields["steps"] = [this - last for last, this in zip([0, *addresses], addresses)]
    fields["old_words"] = [record.old_words[address] for address in addresses]
    fields["passes"] = [record.made_by[address] for address in addresses]
    text = json.dumps(fields, separators=(",", ":"), sort_keys=True)
    return _HEAD.pack(_MAGIC, FORMAT) + zlib.compress(text.encode(), 3)


def add_record(data: bytearray, elf: Elf, record: Record) -> None:
    """`data` has the layout of `elf`."""
    size = LAYOUTS.Elf_Shdr.sizeof()
    table = bytearray(elf.slice(elf.header.e_shoff, size * len(elf.sections), "the sections"))
    old_names = bytes(elf.contents(elf.sections[elf.names_index]))
    contents, names = _encoded(record), old_names + SECTION.encode() + b"\0"
    table += bytes(size)
    count = len(elf.sections) + 1
    place = {"sh_offset": len(data), "sh_size": len(contents), "sh_addralign": 1}
    _change(table, size * (count - 1), sh_name=len(old_names), sh_type="SHT_PROGBITS", **place)
    _change(table, size * elf.names_index, sh_offset=len(data) + len(contents), sh_size=len(names))
    data += contents + names
    data += bytes(-len(data) % 8)
    header = LAYOUTS.Elf_Ehdr.parse(bytes(data[:HEADER_BYTES]))
    header.e_shoff, header.e_shnum = len(data), count if count < _MOST_SECTIONS_IN_HEADER else 0
    if not header.e_shnum:
        _change(table, 0, sh_size=count)
    # Not its first 16 bytes, whose padding pyelftools would clear.
    data[16:HEADER_BYTES] = LAYOUTS.Elf_Ehdr.build(header)[16:]
    data += table


def _change(data: bytearray, offset: int, **fields: object) -> None:
    place = slice(offset, offset + LAYOUTS.Elf_Shdr.sizeof())
    header = LAYOUTS.Elf_Shdr.parse(bytes(data[place]))
    for name, value in fields.items():
        setattr(header, name, value)
    data[place] = LAYOUTS.Elf_Shdr.build(header)


def with_words(elf: Elf, changes: Dict[int, int]) -> List[Piece]:
    """The sections of slave code, with other words at some addresses."""
    pieces, changed = [], 0
    for section in elf.slave_sections:
        words = array("I", bytes(elf.contents(section)[: section.size & ~3]))
        start, stop = section.address, section.end - 3
        for address, word in changes.items():
            if start <= address < stop:
                words[(address - start) >> 2] = word
                changed += 1
        pieces.append(Piece(section.offset, words.tobytes()))
    if changed != len(changes):
        raise elf.damaged("its record of edits does not fit its sections")
    return pieces


def old_pieces(elf: Elf, record: Record) -> List[Piece]:
    """The slave code, the table and the build-id, as they were before the patch."""
    pieces = with_words(elf, record.old_words)
    home = elf.holding(record.table) if elf.read(record.table, len(record.old_table)) else None
    if record.old_table and not home:
        raise elf.damaged("its record of edits does not fit its sections")
    if home:
        pieces.append(Piece(home.offset + record.table - home.address, record.old_table))
    start, end = elf.build_id() or (0, 0)
    if end - start == len(record.old_build_id):
        pieces.append(Piece(start, record.old_build_id))
    return pieces


def undo(elf: Elf, record: Record) -> Undone:
    data = bytearray(elf.data)
    for offset, old in old_pieces(elf, record):
        data[offset : offset + len(old)] = old
    with memoryview(data)[HEADER_BYTES : record.old_size] as body:
        is_exact = zlib.crc32(body, zlib.crc32(record.old_header)) == record.old_checksum
    section = _section(elf)
    if is_exact:
        data[:HEADER_BYTES] = record.old_header
        del data[record.old_size :]
    elif section:
        _change(data, elf.header.e_shoff + section.number * LAYOUTS.Elf_Shdr.sizeof(), sh_size=0)
    return Undone(Elf(elf.path, memoryview(data)), is_exact)
