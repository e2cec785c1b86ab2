"""A file's slave code: its words, its relocations and its functions, all by address.

An object's sections have no addresses yet, so they are laid end to end from 0.
"""

import copy
from array import array
from bisect import bisect_right
from typing import Dict, List, NamedTuple, Optional, Tuple

from swlink.elf.image import ET_REL, Elf, Section
from swlink.elf.relocations import (
    BRADDR,
    GOT_LOADS,
    GPDISP,
    LITUSE,
    LITUSE_CALLS,
    read_relocations,
    relocation_sections,
)
from swlink.elf.symbols import STT_FUNC, Symbols

# Address, type, symbol index, addend. A plain tuple, since there can be a million.
Relocation = Tuple[int, int, int, int]


class Function(NamedTuple):
    start: int
    end: int
    symbol: int


class Site(NamedTuple):
    """An instruction that the compiler emitted as a GOT load."""

    address: int
    kind: int
    symbol: int
    addend: int
    # The LITUSE relocations that name its uses.
    uses: List[Relocation]

    @property
    def calls(self) -> List[int]:
        return [use[0] for use in self.uses if use[1] == LITUSE and use[3] in LITUSE_CALLS]


class SlaveCode:
    def __init__(self, elf: Elf, symbols: Symbols) -> None:
        self.sections = elf.slave_sections
        self._is_object = elf.kind == ET_REL
        if not self._is_object:
            self.sections.sort(key=lambda section: section.address)
        self._starts = self._lay_out(elf)
        self._start_of = {part.number: start for part, start in zip(self.sections, self._starts)}
        self.start = self._starts[0] if self.sections else 0
        self.words = self._read_words(elf)
        self.relocations = self._read_relocations(elf, len(symbols))
        self.sites, self.gp_pairs = self._find_sites(elf)
        self.symbols = symbols.inside(self.sections)
        self.functions = self._find_functions(symbols)
        self._function_starts = [function.start for function in self.functions]

    def rewritten(self, elf: Elf) -> "SlaveCode":
        """The same code with the words of a copy in which no table differs."""
        twin = copy.copy(self)
        twin.words = self._read_words(elf)
        return twin

    def word(self, address: int) -> int:
        return self.words[(address - self.start) >> 2]

    def holds(self, address: int) -> bool:
        position = bisect_right(self._starts, address) - 1
        if position < 0 or address & 3:
            return False
        return address + 4 <= self._starts[position] + self.sections[position].size

    def locate(self, address: int) -> Tuple[Section, int]:
        position = bisect_right(self._starts, address) - 1
        return self.sections[position], address - self._starts[position]

    def address_of(self, symbols: Symbols, index: int) -> int:
        home = symbols.section(index) if self._is_object else None
        return symbols.values[index] + (self._start_of.get(home.number, 0) if home else 0)

    def function_at(self, address: int) -> Optional[Function]:
        position = bisect_right(self._function_starts, address) - 1
        if position >= 0 and address < self.functions[position].end:
            return self.functions[position]
        return None

    def _lay_out(self, elf: Elf) -> List[int]:
        starts: List[int] = []
        end = 0
        for section in self.sections:
            start = (end + 3) & ~3 if self._is_object else section.address
            if start < end or start & 3:
                raise elf.damaged(f"section {section.name} is misaligned or overlaps another")
            starts.append(start)
            end = start + section.size
        if starts and end - starts[0] > len(elf.data):
            raise elf.damaged("the slave code is larger than the file")
        return starts

    def _read_words(self, elf: Elf) -> "array[int]":
        words = array("I")
        for section, start in zip(self.sections, self._starts):
            words.frombytes(bytes(start - self.start - 4 * len(words)))
            words.frombytes(elf.contents(section)[: section.size & ~3])
        return words

    def _read_relocations(self, elf: Elf, symbol_count: int) -> List[Relocation]:
        found: List[Relocation] = []
        tables = relocation_sections(elf)
        for section, start in zip(self.sections, self._starts):
            for table in tables.get(section.number, ()):
                offsets, kinds, symbols, addends = read_relocations(elf, table)
                addresses = [start + at for at in offsets] if self._is_object else list(offsets)
                if max(symbols, default=0) >= max(symbol_count, 1):
                    raise elf.damaged(f"a symbol index in {table.name} is out of bounds")
                last = start + section.size - 4
                rows = list(zip(addresses, kinds, symbols, addends))
                if rows and not start <= min(addresses) <= max(addresses) <= last:
                    # ld voids some relocations by zeroing them.
                    rows = [row for row in rows if row[1]]
                    if not all(start <= row[0] <= last for row in rows):
                        raise elf.damaged(f"an offset in {table.name} is out of bounds")
                found += rows
        if found and not symbol_count:
            raise elf.damaged("it has relocations but no symbol table")
        return found

    def _find_sites(self, elf: Elf) -> Tuple[List[Site], Dict[int, int]]:
        """The GOT loads in order of address, and each gp pair's `ldi` by its `ldih`."""
        sites: List[Site] = []
        pairs: Dict[int, int] = {}
        uses: Optional[List[Relocation]] = None
        for relocation in self.relocations:
            address, kind, symbol, addend = relocation
            if kind in GOT_LOADS:
                uses = []
                sites.append(Site(address, kind, symbol, addend, uses))
            elif kind == GPDISP:
                pairs[address] = address + addend
                uses = None
            # A relaxing ld turns a use into a branch, which may still rely on the load.
            elif uses is not None and (
                kind == LITUSE or (kind == BRADDR and symbol == sites[-1].symbol)
            ):
                uses.append(relocation)
            else:
                uses = None
        sites.sort()
        addresses = {site.address for site in sites}
        if len(addresses) < len(sites) or any(at & 3 for at in (*addresses, *pairs)):
            raise elf.damaged("relocations in the slave code are misaligned or repeated")
        end = self.start + 4 * len(self.words)
        if not all(self.start <= low < end and not low & 3 for low in pairs.values()):
            raise elf.damaged("half of a gp pair lies outside the slave code")
        return sites, pairs

    def _find_functions(self, symbols: Symbols) -> List[Function]:
        """Those with a size. Of several at one address, the longest, under its shortest name."""
        by_start: Dict[int, Function] = {}
        end_of_code = self.start + 4 * len(self.words)

        def merit(function: Function) -> Tuple[int, int]:
            return function.end, -len(symbols.raw_name(function.symbol))

        for index in self.symbols:
            size = symbols.sizes[index]
            if size and symbols.kind(index) == STT_FUNC:
                start = self.address_of(symbols, index)
                if self.holds(start):
                    function = Function(start, min(start + size, end_of_code), index)
                    rival = by_start.setdefault(start, function)
                    if rival is not function and merit(function) > merit(rival):
                        by_start[start] = function
        return sorted(by_start.values())
