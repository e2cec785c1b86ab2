"""Relocation sections, as columns. The type numbers are Alpha's, plus Sunway's two for the LDM."""

from itertools import compress
from typing import AbstractSet, Dict, Iterable, Iterator, List, NamedTuple, Sequence, Tuple

from swlink.elf.image import SHF_ALLOC, SHT_RELA, Elf, Section

REFLONG, REFQUAD, GPREL32 = 1, 2, 3
LITERAL, LITUSE, GPDISP, BRADDR, HINT = 4, 5, 6, 7, 8
GPRELHIGH, GPRELLOW, GPREL16, BRSGP = 17, 18, 19, 28
GOTDTPREL, GOTTPREL = 32, 37
TPRELHI, TPRELLO, TPREL16 = 39, 40, 41
LDM_HIGH, LDM_LOW = 42, 43
GOT_LOADS = frozenset((LITERAL, GOTDTPREL, GOTTPREL))
BRANCHES = frozenset((BRADDR, BRSGP))

# The addends of LITUSE that mark a call. Division routines have their own convention.
LITUSE_CALL, LITUSE_DIVISION = 3, 6
LITUSE_CALLS = (LITUSE_CALL, LITUSE_DIVISION)
_ROWS_AT_ONCE = 4096


class Relocations(NamedTuple):
    """In file order, where a LITERAL is followed by its LITUSEs."""

    offsets: Sequence[int]
    kinds: Sequence[int]
    symbols: Sequence[int]
    addends: Sequence[int]

    def row(self, number: int) -> Tuple[int, int, int, int]:
        return self.offsets[number], self.kinds[number], self.symbols[number], self.addends[number]

    def of_kinds(self, kinds: Iterable[int]) -> "Relocations":
        return self._chosen(bytes(map(frozenset(kinds).__contains__, self.kinds)))

    def without(self, kinds: Iterable[int]) -> "Relocations":
        return self.of_kinds(set(self.kinds).difference(kinds))

    def _chosen(self, is_chosen: bytes) -> "Relocations":
        return Relocations(*(list(compress(column, is_chosen)) for column in self))

    def calls(self, number: int) -> List[int]:
        """The instructions that call the symbol of a row."""
        call_sites = [self.offsets[number]] if self.kinds[number] in BRANCHES else []
        for use in range(number + 1, len(self.kinds)) if self.kinds[number] == LITERAL else ():
            if self.kinds[use] != LITUSE:
                break
            call_sites += [self.offsets[use]] if self.addends[use] in LITUSE_CALLS else []
        return call_sites


def relocation_sections(elf: Elf) -> Dict[int, List[Section]]:
    """By the number of the section that they apply to."""
    by_section: Dict[int, List[Section]] = {}
    for section in elf.of_kind(SHT_RELA):
        by_section.setdefault(elf.section_at(section.info).number, []).append(section)
    return by_section


def read_relocations(elf: Elf, section: Section) -> Relocations:
    data = elf.table(section, 24)
    halves = data.cast("I")
    return Relocations(data.cast("Q")[::3], halves[2::6], halves[3::6], data.cast("q")[2::3])


def slave_relocations(elf: Elf) -> Relocations:
    """Of all the slave code of a linked file."""
    columns: List[List[int]] = [[], [], [], []]
    tables = relocation_sections(elf)
    for section in elf.slave_sections:
        for table in tables.get(section.number, ()):
            for column, more in zip(columns, read_relocations(elf, table)):
                column += more
    return Relocations(*columns)


def self_relative(elf: Elf) -> Iterator[int]:
    """The words of read-only data whose meaning may depend on where they stand."""
    for number, tables in relocation_sections(elf).items():
        section = elf.sections[number]
        for table in tables if section.is_read_only_data and section.name != ".eh_frame" else ():
            rows = read_relocations(elf, table)
            yield from (at for at, kind in zip(rows.offsets, rows.kinds) if kind > GPREL32)


def relocations_naming(
    elf: Elf, symbols: AbstractSet[int]
) -> Iterator[Tuple[Section, Relocations, List[int]]]:
    """Outside the slave code: each section's relocations, and the rows that name a symbol."""
    for number, tables in relocation_sections(elf).items():
        section = elf.sections[number]
        if not section.takes_memory or section.is_slave_code:
            continue
        for table in tables:
            if table.flags & SHF_ALLOC:  # the dynamic linker's, with other symbol indices
                continue
            columns = read_relocations(elf, table)
            rows: List[int] = []
            # Few do, and a set rules out a whole block of rows much faster than each row.
            for start in range(0, len(columns.symbols), _ROWS_AT_ONCE):
                block = columns.symbols[start : start + _ROWS_AT_ONCE]
                if not symbols.isdisjoint(block):
                    rows += (row for row, named in enumerate(block, start) if named in symbols)
            yield section, columns, rows
