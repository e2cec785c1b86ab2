"""The headers, sections and segments of a 64-bit little-endian ELF file."""

import os
import struct
from typing import Iterator, List, NamedTuple, Optional, Tuple

from swlink.errors import SwlinkError, damaged

MAGIC = b"\x7fELF"
ET_REL, ET_EXEC, ET_DYN = 1, 2, 3
SHT_SYMTAB, SHT_RELA, SHT_NOTE, SHT_NOBITS, SHT_DYNSYM, SHT_SYMTAB_SHNDX = 2, 4, 7, 8, 11, 18
SHF_ALLOC, SHF_EXECINSTR, SHF_GROUP, SHF_TLS = 0x2, 0x4, 0x200, 0x400
PT_LOAD, PT_DYNAMIC, PT_TLS = 1, 2, 7
SHN_XINDEX = 0xFFFF
NT_GNU_BUILD_ID = 3
# Sunway's two numbers, and that of Alpha, whose ABI it inherits.
SUNWAY_MACHINES = (0x9906, 0x9916, 0x9026)
MOST_SECTIONS = 1 << 18

_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
_SECTION = struct.Struct("<IIQQQQIIQQ")
_SEGMENT = struct.Struct("<IIQQQQQQ")
_NOTE = struct.Struct("<III")


class Section(NamedTuple):
    number: int
    name: str
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int

    @property
    def end(self) -> int:
        return self.address + self.size

    @property
    def is_slave_code(self) -> bool:
        return self.name == ".text1" or self.name.startswith(".text1.")

    @property
    def takes_memory(self) -> bool:
        is_tbss = self.flags & SHF_TLS and self.kind == SHT_NOBITS
        return bool(self.flags & SHF_ALLOC and self.size and not is_tbss)


class Segment(NamedTuple):
    kind: int
    flags: int
    offset: int
    address: int
    physical_address: int
    file_size: int
    memory_size: int
    alignment: int


class StringTable:
    def __init__(self, elf: "Elf", data: memoryview) -> None:
        self.data = bytes(data)
        self._elf = elf

    def __getitem__(self, offset: int) -> str:
        return os.fsdecode(self.raw(offset))

    def raw(self, offset: int) -> bytes:
        end = self.data.find(0, offset)
        if end < 0:
            raise self._elf.damaged("a name lies outside its string table")
        return self.data[offset:end]


class Elf:
    def __init__(self, path: str, data: memoryview) -> None:
        self.path = path
        self.data = data
        if not data:
            raise SwlinkError(f"{path}: the file is empty; build it again")
        if data[:4] != MAGIC:
            raise SwlinkError(f"{path}: not an ELF file; pass a file that the toolchain made")
        header = _HEADER.unpack(self.slice(0, _HEADER.size, "the ELF header"))
        if header[0][4:6] != b"\2\1":
            raise SwlinkError(f"{path}: not 64-bit little-endian ELF; pass a Sunway file")
        self.kind: int = header[1]
        self.machine: int = header[2]
        self.entry: int = header[4]
        self.segments = [
            Segment(*row)
            for row in self._rows(_SEGMENT, header[5], header[9], header[10], "segment")
        ]
        self.sections = self._read_sections(header[6], *header[11:14])

    def damaged(self, cause: str) -> SwlinkError:
        return damaged(self.path, cause)

    def require_sunway(self) -> None:
        if self.machine not in SUNWAY_MACHINES:
            raise SwlinkError(
                f"{self.path}: built for another architecture (machine {self.machine:#x}); "
                "pass a Sunway file"
            )

    def slice(self, offset: int, size: int, what: str) -> memoryview:
        if offset + size > len(self.data):
            raise self.damaged(f"{what} ends past the end of the file (truncated?)")
        return self.data[offset : offset + size]

    def contents(self, section: Section) -> memoryview:
        if section.kind == SHT_NOBITS:
            raise self.damaged(f"section {section.name} has no contents")
        return self.slice(section.offset, section.size, f"section {section.name}")

    def words(self, section: Section) -> List[int]:
        return self.contents(section)[: section.size & ~3].cast("I").tolist()

    def addresses(self, section: Section) -> memoryview:
        return self.contents(section)[: section.size & ~7].cast("Q")

    def table(self, section: Section, entry_size: int) -> memoryview:
        if section.entry_size != entry_size or section.size % entry_size:
            raise self.damaged(f"section {section.name} is not made of {entry_size}-byte entries")
        return self.contents(section)

    def section_at(self, number: int) -> Section:
        if number >= len(self.sections):
            raise self.damaged(f"section index {number} is out of bounds")
        return self.sections[number]

    def named(self, name: str) -> Optional[Section]:
        return next((section for section in self.sections if section.name == name), None)

    def of_kind(self, kind: int) -> List[Section]:
        return [section for section in self.sections if section.kind == kind]

    @property
    def slave_sections(self) -> List[Section]:
        return [section for section in self.sections if section.is_slave_code and section.size]

    @property
    def is_dynamic(self) -> bool:
        return self.kind == ET_DYN or any(part.kind == PT_DYNAMIC for part in self.segments)

    @property
    def has_kept_relocations(self) -> bool:
        """An object has, and so has a link with -q. The dynamic linker's do not count."""
        return self.kind == ET_REL or any(not it.flags & SHF_ALLOC for it in self.of_kind(SHT_RELA))

    def is_mapped(self, section: Section) -> bool:
        """Whether the loader, which reads only segments, puts these bytes at this address."""
        overlapping = [
            part
            for part in self.segments
            if part.kind == PT_LOAD
            and part.address < section.end
            and section.address < part.address + part.memory_size
        ]
        return bool(overlapping) and all(
            part.address <= section.address
            and section.end <= part.address + part.file_size
            and section.address - part.address == section.offset - part.offset
            for part in overlapping
        )

    def build_id(self) -> Optional[Tuple[int, int]]:
        """The file range of the build-id's bytes."""
        for section in self.of_kind(SHT_NOTE):
            if section.name == ".note.gnu.build-id" and section.size > _NOTE.size + 4:
                name_size, size, kind = _NOTE.unpack_from(self.contents(section))
                if (name_size, kind) == (4, NT_GNU_BUILD_ID) and size <= section.size - 16:
                    return section.offset + 16, section.offset + 16 + size
        return None

    def _rows(
        self, layout: struct.Struct, offset: int, entry_size: int, count: int, what: str
    ) -> Iterator[Tuple[int, ...]]:
        if count and entry_size != layout.size:
            raise self.damaged(f"{what} headers have size {entry_size}")
        return layout.iter_unpack(self.slice(offset, count * layout.size, f"the {what} table"))

    def _read_sections(self, offset: int, entry_size: int, count: int, names: int) -> List[Section]:
        if not offset:
            return []
        # Numbers too large for the ELF header stand in section 0.
        first = next(self._rows(_SECTION, offset, entry_size, 1, "section"))
        count = count or first[5]
        names = first[6] if names == SHN_XINDEX else names
        if count > MOST_SECTIONS:
            raise self.damaged(f"it claims {count} sections, and the limit is {MOST_SECTIONS}")
        rows = list(self._rows(_SECTION, offset, entry_size, count, "section"))
        if names >= count:
            raise self.damaged(f"the index of the section names, {names}, is out of bounds")
        strings = StringTable(self, self.slice(rows[names][4], rows[names][5], "section names"))
        sections = []
        # Names share their bytes, as .rela.text does with .text, but not without end.
        name_budget = 4 * len(self.data)
        for number, row in enumerate(rows):
            section = Section(number, strings[row[0]], *row[1:])
            name_budget -= len(section.name)
            if name_budget < 0:
                raise self.damaged("its section names are longer than the file allows")
            if number and section.kind != SHT_NOBITS:
                self.contents(section)
            sections.append(section)
        return sections
