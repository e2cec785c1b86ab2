"""Relocation sections, as columns. The type numbers are Alpha's, plus Sunway's two for the LDM."""

from typing import Dict, List, NamedTuple, Sequence

from swlink.elf.image import SHT_RELA, Elf, Section

LITERAL, LITUSE, GPDISP, BRADDR, HINT = 4, 5, 6, 7, 8
GPRELHIGH, GPREL16, BRSGP = 17, 19, 28
GOTDTPREL, GOTTPREL = 32, 37
LDM_HIGH, LDM_LOW = 42, 43
GOT_LOADS = frozenset((LITERAL, GOTDTPREL, GOTTPREL))
BRANCHES = frozenset((BRADDR, BRSGP))

# The addends of LITUSE that mark a call. Division routines have their own convention.
LITUSE_CALL, LITUSE_DIVISION = 3, 6
LITUSE_CALLS = (LITUSE_CALL, LITUSE_DIVISION)


class Relocations(NamedTuple):
    """In file order, where a LITERAL is followed by its LITUSEs."""

    offsets: Sequence[int]
    kinds: Sequence[int]
    symbols: Sequence[int]
    addends: Sequence[int]


def relocation_sections(elf: Elf) -> Dict[int, List[Section]]:
    """By the number of the section that they apply to."""
    found: Dict[int, List[Section]] = {}
    for section in elf.of_kind(SHT_RELA):
        found.setdefault(elf.section_at(section.info).number, []).append(section)
    return found


def read_relocations(elf: Elf, section: Section) -> Relocations:
    data = elf.table(section, 24)
    halves = data.cast("I")
    return Relocations(data.cast("Q")[::3], halves[2::6], halves[3::6], data.cast("q")[2::3])
