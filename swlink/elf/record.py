"""The record of a patch: a section `.swlink` that is never loaded.

It holds the magic, a 32-bit format version, and zlib-compressed JSON. It is added after the end of
the file, with a new copy of the section table, so no byte of the original moves.
"""

import hashlib
import json
import struct
import zlib
from typing import Any, Dict, List, NamedTuple, Optional, Tuple

from swlink.elf.image import HEADER_BYTES, LAYOUTS, Elf, Section
from swlink.system.errors import SwlinkError

SECTION, FORMAT = ".swlink", 1
# What made an edit.
DIRECT, IMMEDIATE, SLOT, CONSTANT, BLOCK = "direct", "immediate", "slot", "constant", "table"
_HEAD = struct.Struct("<8sI")
_MAGIC = b"swlink\0\0"
_LARGEST_TEXT = 1 << 28
_MOST_SECTIONS_IN_HEADER = 0xFF00


class Edit(NamedTuple):
    old_word: int
    made_by: str


class Copy(NamedTuple):
    """Read-only data that has a copy in the LDM."""

    address: int
    size: int
    ldm_address: int


class Record(NamedTuple):
    edits: Dict[int, Edit]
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
    ldm_budget: Optional[int] = None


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
    except (struct.error, zlib.error, ValueError, TypeError, KeyError, RecursionError):
        raise elf.damaged(f"its record of edits, section {SECTION}, cannot be read") from None


def _parse(fields: Dict[str, Any]) -> Record:
    edits, address = {}, 0
    for step, word, made_by in zip(fields["steps"], fields["old_words"], fields["passes"]):
        address += int(step)
        edits[address] = Edit(int(word) & 0xFFFFFFFF, str(made_by))
    return Record(
        edits,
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
    )


def _encoded(record: Record) -> bytes:
    fields = {
        name: value.hex() if isinstance(value, bytes) else value
        for name, value in record._asdict().items()
        if name != "edits"
    }
    addresses = sorted(record.edits)
    fields["steps"] = [this - last for last, this in zip([0, *addresses], addresses)]
    fields["old_words"] = [record.edits[address].old_word for address in addresses]
    fields["passes"] = [record.edits[address].made_by for address in addresses]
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


def undo(elf: Elf, record: Record) -> Tuple[Elf, bool]:
    """The file before the patch, and whether it is that to the byte, which `strip` prevents."""
    data = bytearray(elf.data)
    placed = 0
    for code in elf.slave_sections:
        start, end, shift = code.address, code.end - 3, code.offset - code.address
        for address, edit in record.edits.items():
            if start <= address < end:
                struct.pack_into("<I", data, address + shift, edit.old_word)
                placed += 1
    home = elf.holding(record.table) if elf.read(record.table, len(record.old_table)) else None
    if placed != len(record.edits) or (record.old_table and not home):
        raise elf.damaged("its record of edits does not fit its sections")
    if home:
        start = home.offset + record.table - home.address
        data[start : start + len(record.old_table)] = record.old_table
    start, end = elf.build_id() or (0, 0)
    if end - start == len(record.old_build_id):
        data[start:end] = record.old_build_id

    body = memoryview(data)[HEADER_BYTES : record.old_size]
    is_exact = zlib.crc32(body, zlib.crc32(record.old_header)) == record.old_checksum
    body.release()
    section = _section(elf)
    if is_exact:
        data[:HEADER_BYTES] = record.old_header
        del data[record.old_size :]
    elif section:
        _change(data, elf.header.e_shoff + section.number * LAYOUTS.Elf_Shdr.sizeof(), sh_size=0)
    return Elf(elf.path, memoryview(data)), is_exact
