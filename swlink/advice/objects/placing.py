"""Addresses for the sections and symbols of some objects, as a link would give them."""

import zlib
from typing import Dict, Iterator, List, NamedTuple, Optional, Sequence, Set, Tuple

from swlink.elf.image import SHF_ALLOC, SHF_EXECINSTR, SHF_TLS, SHF_WRITE, SHT_NOBITS, Elf, Section
from swlink.elf.symbols import STB_LOCAL, STB_WEAK, STT_SECTION, STT_TLS, Symbols
from swlink.program.ldm import overlay_name
from swlink.program.program import UNDEFINED_CODE, UNDEFINED_DATA

_SHF_COMPRESSED, _COMPRESSION_HEADER = 0x800, 24
_CODE_BELOW_LDM, _LDM_START, _SHARED_LDM = 0x0FBF4000, 0x40, 0x300000000000
# What `ld` would give the names of these sections, in this order.
_FAMILIES = """.text1 .undefined_code .text .rodata .gcc_except_table .eh_frame .ldm_fix .ldm
    .ldm_reuse .tdata_local .tdata_kernel .tdata .got .data .bss .undefined_data
    .ldm_share""".split()
_LARGEST_DEBUG_SECTION, _WIDEST_ALIGNMENT = 1 << 30, 4096
UNDEFINED_SIZES = {UNDEFINED_CODE: 16, UNDEFINED_DATA: 1 << 24}


class Merged:
    """An output section."""

    def __init__(self, name: str, flags: int, is_empty: bool) -> None:
        self.name, self.flags, self.is_empty = name, flags, is_empty
        self.data = bytearray()
        self.address = self.size = self.number = 0

    def add(self, size: int, alignment: int, data: bytes = b"") -> int:
        """Returns the offset that it gets."""
        start = self.size + -self.size % max(min(alignment, _WIDEST_ALIGNMENT), 1)
        self.size = start + size
        if not self.is_empty:
            self.data += bytes(start - len(self.data)) + data
        return start


class Spot(NamedTuple):
    home: Merged
    offset: int

    @property
    def address(self) -> int:
        return self.home.address + self.offset


class Definition(NamedTuple):
    name: bytes
    kind: int
    binding: int
    # None for a number.
    spot: Optional[Spot]
    value: int
    size: int


class Placement:
    def __init__(self, objects: Sequence[Elf]) -> None:
        self.objects, self.symbols = objects, [Symbols(elf) for elf in objects]
        self.merged: Dict[str, Merged] = {}
        # By the object's number and the section's.
        self.spots: Dict[Tuple[int, int], Spot] = {}
        self.globals: Dict[bytes, Definition] = {}
        # By the object's number: the slave functions that an earlier object defines too.
        self.shadowed: Dict[int, List[bytes]] = {}
        groups: Set[bytes] = set()
        for number, elf in enumerate(objects):
            repeated = set(self._repeated(number, groups))
            for section in elf.sections:
                if section.number not in repeated:
                    self._place(number, section)
            for index in self.symbols[number].defined_globals():
                self._define(number, self.own(number, index))

    def own(self, number: int, index: int) -> Optional[Definition]:
        """None if the object does not define it, or a repeated COMDAT group does."""
        symbols = self.symbols[number]
        home, value, size = symbols.section(index), symbols.values[index], symbols.sizes[index]
        start = self.spots.get((number, home.number)) if home else None
        if not symbols.is_defined(index) or (home and not start):
            return None
        spot = start and Spot(start.home, start.offset + value)
        if symbols.is_common(index) and symbols.raw_name(index) not in self.globals:
            zeros = self.section(".bss", SHF_ALLOC | SHF_WRITE, is_empty=True)
            spot = Spot(zeros, zeros.add(size, value))
        name = b"" if symbols.kind(index) == STT_SECTION else symbols.raw_name(index)
        binding = STB_WEAK if symbols.is_common(index) else symbols.binding(index)
        return Definition(name, symbols.kind(index), binding, spot, value, size)

    def declare(self, name: bytes, is_code: bool) -> None:
        """What no object defines gets an address all the same, so that it can be named."""
        family = UNDEFINED_CODE if is_code else UNDEFINED_DATA
        home = self.section(family, SHF_ALLOC | SHF_WRITE, is_empty=True)
        size = UNDEFINED_SIZES[family]
        self.globals[name] = Definition(name, 0, STB_WEAK, Spot(home, home.add(size, 16)), 0, size)

    def section(self, name: str, flags: int, is_empty: bool = False) -> Merged:
        return self.merged.setdefault(name, Merged(name, flags, is_empty))

    def lay_out(self, ldm_base: int) -> List[Merged]:
        ordered = sorted(self.merged.values(), key=_rank)
        address = ldm_base - _CODE_BELOW_LDM
        # Where the areas of each name start.
        overlays: Dict[Tuple[int, str], int] = {}
        for number, merged in enumerate(ordered, 1):
            merged.number = number
            if _rank(merged) >= (_FAMILIES.index(".ldm_fix"), ""):
                address = max(address, ldm_base + _LDM_START)
            address += -address % (8 if merged.name.startswith(".ldm") else 32)
            if merged.name == ".ldm_share":
                merged.address = _SHARED_LDM
            elif merged.flags & SHF_ALLOC:
                is_overlay = overlay_name(merged.name) is not None
                merged.address = (
                    overlays.setdefault(_rank(merged), address) if is_overlay else address
                )
                address = max(address, merged.address + merged.size)
        return ordered

    def value(self, definition: Definition) -> int:
        """As the symbol table has it: a thread-local one counts from the first such section."""
        if not definition.spot:
            return definition.value
        is_local = definition.kind == STT_TLS or definition.spot.home.flags & SHF_TLS
        first = (
            min(it.address for it in self.merged.values() if it.flags & SHF_TLS) if is_local else 0
        )
        return definition.spot.address - first

    def _define(self, number: int, definition: Optional[Definition]) -> None:
        if definition and definition.binding != STB_LOCAL:
            rival = self.globals.setdefault(definition.name, definition)
            if rival.binding == STB_WEAK != definition.binding:
                self.globals[definition.name] = definition
            elif rival is not definition and definition.binding != STB_WEAK:
                if definition.spot and definition.spot.home.name == ".text1":
                    self.shadowed.setdefault(number, []).append(definition.name)

    def _repeated(self, number: int, groups: Set[bytes]) -> Iterator[int]:
        """The sections of the COMDAT groups that an earlier object has."""
        elf, symbols = self.objects[number], self.symbols[number]
        for group in elf.of_kind("SHT_GROUP"):
            signature = symbols.raw_name(group.info) if group.info < len(symbols) else b""
            yield from elf.words(group)[1:] if signature in groups else ()
            groups.update([signature] if signature else [])

    def _place(self, number: int, section: Section) -> None:
        elf, name = self.objects[number], _family(section)
        if not name:
            return
        is_empty = name == ".bss"
        data = b"" if section.kind == SHT_NOBITS else bytes(elf.contents(section))
        if section.flags & _SHF_COMPRESSED or section.name.startswith(".zdebug"):
            start = _COMPRESSION_HEADER if section.flags & _SHF_COMPRESSED else 12
            data = zlib.decompressobj().decompress(data[start:], _LARGEST_DEBUG_SECTION)
        is_empty = is_empty or name.startswith((".ldm", ".tdata"))
        size = section.size if is_empty else len(data)
        merged = self.section(
            name, section.flags & (SHF_WRITE | SHF_ALLOC | SHF_EXECINSTR | SHF_TLS), is_empty
        )
        alignment = 1 if name.startswith(".debug") or name == ".eh_frame" else section.alignment
        if section.is_slave_code:
            alignment = max(alignment, 4)
        self.spots[number, section.number] = Spot(merged, merged.add(size, alignment, data))


def _rank(section: Merged) -> Tuple[int, str]:
    overlay = overlay_name(section.name)
    if overlay:
        family = ".ldm_reuse" if section.name.startswith(".ldm") else ".tdata_kernel"
        return _FAMILIES.index(family), overlay[1]
    return (_FAMILIES.index(section.name) if section.name in _FAMILIES else len(_FAMILIES)), ""


def _family(section: Section) -> Optional[str]:
    name = section.name
    if not section.flags & SHF_ALLOC:
        return "." + name.lstrip(".z") if name.startswith((".debug_", ".zdebug_")) else None
    if overlay_name(name):
        return name.replace(".tbss", ".tdata")
    own = (
        ".ldm_share",
        ".ldm_fix",
        ".ldm",
        ".tdata_local",
        ".eh_frame",
        ".gcc_except_table",
    )
    for family in own:
        if name.replace(".tbss", ".tdata").startswith(family):
            return family
    if section.flags & SHF_EXECINSTR:
        return ".text1" if section.is_slave_code else ".text"
    if section.flags & SHF_TLS:
        return ".tdata"
    if section.kind == SHT_NOBITS:
        return ".bss"
    return ".data" if section.flags & SHF_WRITE else ".rodata"
