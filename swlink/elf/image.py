"""The headers, sections, segments and notes of a 64-bit little-endian ELF file.

pyelftools decodes each record. It gets a checked slice, since it takes a file's offsets on trust.
"""

import os
from bisect import bisect_right
from typing import Any, List, NamedTuple, Optional, Sequence, Tuple, Union

from elftools.elf.enums import ENUM_E_MACHINE
from elftools.elf.structs import ELFStructs

from swlink.system.errors import SwlinkError, damaged

MAGIC = b"\x7fELF"
ET_REL, ET_EXEC, ET_DYN = "ET_REL", "ET_EXEC", "ET_DYN"
SHT_SYMTAB, SHT_DYNSYM, SHT_SYMTAB_SHNDX = "SHT_SYMTAB", "SHT_DYNSYM", "SHT_SYMTAB_SHNDX"
SHT_RELA, SHT_NOTE, SHT_NOBITS = "SHT_RELA", "SHT_NOTE", "SHT_NOBITS"
SHF_WRITE, SHF_ALLOC, SHF_EXECINSTR, SHF_TLS = 0x1, 0x2, 0x4, 0x400
PT_LOAD, PT_DYNAMIC, PT_TLS = "PT_LOAD", "PT_DYNAMIC", "PT_TLS"
SHN_XINDEX = 0xFFFF
# Sunway's two numbers, and that of Alpha, whose ABI it inherits.
SUNWAY_MACHINES = (0x9906, 0x9916, 0x9026)
MOST_SECTIONS = 1 << 18
HEADER_BYTES = 64
_NOTE_BYTES = 16

LAYOUTS: Any = ELFStructs(little_endian=True, elfclass=64)
LAYOUTS.create_basic_structs()
LAYOUTS.create_advanced_structs()

# pyelftools' name for a type, or the number if it has none.
Kind = Union[str, int]


class Section(NamedTuple):
    number: int
    name: str
    kind: Kind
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

    @property
    def is_read_only_data(self) -> bool:
        is_plain = not self.flags & (SHF_WRITE | SHF_EXECINSTR | SHF_TLS)
        return is_plain and self.takes_memory and self.kind != SHT_NOBITS


class Segment(NamedTuple):
    kind: Kind
    offset: int
    address: int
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
        header = bytes(self.slice(0, HEADER_BYTES, "the ELF header"))
        if header[4:6] != b"\2\1":
            raise SwlinkError(f"{path}: not 64-bit little-endian ELF; pass a Sunway file")
        self.header = LAYOUTS.Elf_Ehdr.parse(header)
        self.kind: Kind = self.header.e_type
        self.machine: int = ENUM_E_MACHINE.get(self.header.e_machine, self.header.e_machine)
        self.segments = self._read_segments()
        self.names_index = 0
        self.sections = self._read_sections()
        self._loaded = sorted(
            filter(lambda it: it.takes_memory, self.sections), key=lambda it: it.address
        )
        self._starts = [section.address for section in self._loaded]

    def damaged(self, cause: str) -> SwlinkError:
        return damaged(self.path, cause)

    def require_sunway(self) -> None:
        if self.machine not in SUNWAY_MACHINES:
            raise SwlinkError(
                f"{self.path}: built for another architecture (machine {self.machine:#x}); "
                "pass a Sunway file"
            )
        code = [part for part in self.sections if part.flags & SHF_EXECINSTR and part.size]
        if code and all(part.kind == SHT_NOBITS for part in code):
            raise SwlinkError(
                f"{self.path}: holds debug information only, and no code; pass the program itself"
            )

    def slice(self, offset: int, size: int, what: str) -> memoryview:
        if offset + size > len(self.data):
            raise self.damaged(f"{what} ends past the end of the file (truncated?)")
        return self.data[offset : offset + size]

    def contents(self, section: Section) -> memoryview:
        if section.kind == SHT_NOBITS:
            raise self.damaged(f"section {section.name} has no contents")
        return self.slice(section.offset, section.size, f"section {section.name}")

    def holding(self, address: int) -> Optional[Section]:
        """The loaded section at an address."""
        position = bisect_right(self._starts, address) - 1
        section = self._loaded[position] if position >= 0 else None
        return section if section and address < section.address + section.size else None

    def read(self, address: int, size: int) -> Optional[bytes]:
        """The file's bytes for an address range within one section."""
        home = self.holding(address)
        if not home or home.kind == SHT_NOBITS or address + size > home.address + home.size:
            return None
        start = home.offset + address - home.address
        return bytes(self.data[start : start + size])

    def integer(self, address: int, size: int) -> Optional[int]:
        """Signed."""
        data = self.read(address, size)
        return int.from_bytes(data, "little", signed=True) if data else None

    def words(self, section: Section) -> Sequence[int]:
        return self.contents(section)[: section.size & ~3].cast("I")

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

    def of_kind(self, kind: Kind) -> List[Section]:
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
            if section.name == ".note.gnu.build-id" and section.size > _NOTE_BYTES:
                note = LAYOUTS.Elf_Nhdr.parse(bytes(self.contents(section)[:_NOTE_BYTES]))
                is_whole = note.n_descsz <= section.size - _NOTE_BYTES
                if (note.n_namesz, note.n_type) == (4, "NT_GNU_BUILD_ID") and is_whole:
                    start = section.offset + _NOTE_BYTES
                    return start, start + note.n_descsz
        return None

    def _rows(self, layout: Any, offset: int, entry_size: int, count: int, what: str) -> List[Any]:
        if count and entry_size != layout.sizeof():
            raise self.damaged(f"{what} headers have size {entry_size}")
        table = bytes(self.slice(offset, count * entry_size, f"the {what} table"))
        return [layout.parse(table[n * entry_size : (n + 1) * entry_size]) for n in range(count)]

    def _read_segments(self) -> List[Segment]:
        place = self.header.e_phoff, self.header.e_phentsize, self.header.e_phnum
        return [
            Segment(row.p_type, row.p_offset, row.p_vaddr, row.p_filesz, row.p_memsz, row.p_align)
            for row in self._rows(LAYOUTS.Elf_Phdr, *place, "segment")
        ]

    def _read_sections(self) -> List[Section]:
        header = self.header
        if not header.e_shoff:
            return []
        place = LAYOUTS.Elf_Shdr, header.e_shoff, header.e_shentsize
        # Numbers too large for the ELF header stand in section 0.
        (first,) = self._rows(*place, 1, "section")
        count = header.e_shnum or first.sh_size
        self.names_index = first.sh_link if header.e_shstrndx == SHN_XINDEX else header.e_shstrndx
        if count > MOST_SECTIONS:
            raise self.damaged(f"it claims {count} sections, and the limit is {MOST_SECTIONS}")
        rows = self._rows(*place, count, "section")
        if self.names_index >= count:
            raise self.damaged(
                f"the index of the section names, {self.names_index}, is out of bounds"
            )
        names = rows[self.names_index]
        strings = StringTable(self, self.slice(names.sh_offset, names.sh_size, "section names"))
        sections = []
        # Names share their bytes, as .rela.text does with .text, but not without end.
        name_budget = 4 * len(self.data)
        for number, row in enumerate(rows):
            section = Section(
                number,
                strings[row.sh_name],
                *(row.sh_type, row.sh_flags, row.sh_addr, row.sh_offset, row.sh_size),
                *(row.sh_link, row.sh_info, row.sh_addralign, row.sh_entsize),
            )
            name_budget -= len(section.name)
            if name_budget < 0:
                raise self.damaged("its section names are longer than the file allows")
            if number and section.kind != SHT_NOBITS:
                self.contents(section)
            sections.append(section)
        return sections
