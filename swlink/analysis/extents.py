"""How much read-only data an address may be used to reach: its whole input section.

A symbol's size is no guide. `t[i - 8]` points into the neighbour, and assembly reaches several
tables from one base. The output does not list input sections, but under -q the addend of a section
symbol stays relative to one, so value - addend is where one starts. A start that no relocation
shows only makes a block larger.
"""

from bisect import bisect_left, bisect_right
from typing import Dict, Iterator, List, Optional, Set

from swlink.analysis.facts import Facts
from swlink.elf.relocations import (
    GPREL16,
    GPRELHIGH,
    GPRELLOW,
    LITERAL,
    REFQUAD,
    Relocations,
    relocations_naming,
)
from swlink.elf.symbols import STT_OBJECT, STT_SECTION

# Further apart, the two halves may be those of different objects.
_FARTHEST_HIGH_HALF = 32 * 4


class Extents:
    def __init__(self, facts: Facts) -> None:
        self._facts, self._elf, self._symbols = facts, facts.program.elf, facts.program.symbols
        sections = [section for section in self._elf.sections if section.is_read_only_data]
        inside = self._symbols.inside(sections)
        anchors = {index for index in inside if self._symbols.kind(index) == STT_SECTION}
        starts = sorted(set(self._starts(anchors)))
        # Merged constants can suggest a start where none is.
        doubted: Set[int] = set()
        for index in inside:
            if self._symbols.kind(index) == STT_OBJECT:
                value, size = self._symbols.values[index], self._symbols.sizes[index]
                doubted.update(
                    starts[bisect_right(starts, value) : bisect_left(starts, value + size)]
                )
        edges = {edge for section in sections for edge in (section.address, section.end)}
        self._edges: List[int] = sorted(edges.union(starts) - (doubted - edges))

    def around(self, address: int) -> Optional[range]:
        home = self._elf.holding(address)
        if not home or not home.is_read_only_data:
            return None
        position = bisect_right(self._edges, address)
        return range(self._edges[position - 1], self._edges[position])

    def of_reference(self, symbol: int, addend: int, value: int) -> Optional[range]:
        """The input section of the symbol that a relocation names."""
        origin, home = value - addend, self._symbols.section(symbol)
        own = self.around(origin)
        if not home or not home.is_read_only_data or not home.address <= origin <= home.end:
            return None
        if self._symbols.kind(symbol) == STT_SECTION or self._symbols.sizes[symbol]:
            return own if origin < home.end else None
        if not self._symbols.name(symbol).startswith((".", "$")):
            return range(home.address, home.end)  # the linker's, such as __start_X, span many
        # A compiler's label may mark the end of the section before.
        before = self.around(origin - 1) if origin > home.address else None
        parts = [part for part in (before, own if origin < home.end else None) if part]
        return range(parts[0].start, parts[-1].stop) if parts else None

    def _starts(self, anchors: Set[int]) -> Iterator[int]:
        for section, table, rows in relocations_naming(self._elf, anchors):
            highs: Dict[int, Dict[int, int]] = {}
            for row in sorted(rows, key=table.offsets.__getitem__):
                address, symbol, addend = table.offsets[row], table.symbols[row], table.addends[row]
                if table.kinds[row] == GPRELHIGH:
                    highs.setdefault(symbol, {})[addend] = address
                    continue
                gps = self._facts.gps
                gp = gps.at(address) if section.is_slave_code else gps.only
                value = self._value(table, row, gp, highs.get(symbol, {}).get(addend, 0))
                home = self._symbols.section(symbol)
                if value is not None and home and home.address < value - addend < home.end:
                    yield value - addend

    def _value(self, table: Relocations, row: int, gp: Optional[int], high: int) -> Optional[int]:
        address, kind = table.offsets[row], table.kinds[row]
        if kind == REFQUAD:
            return self._elf.integer(address, 8)
        low = self._elf.integer(address, 2)
        if gp is None or low is None:
            return None
        if kind == LITERAL:
            return self._facts.program.got_entry(gp + low)
        if kind == GPRELLOW and address - high <= _FARTHEST_HIGH_HALF:
            return gp + ((self._elf.integer(high, 2) or 0) << 16) + low
        return gp + low if kind == GPREL16 else None
