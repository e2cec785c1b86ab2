"""A file's slave code: its words, its relocations and its functions, all by address.

An object's sections have no addresses yet, so they are laid end to end from 0.
"""

import copy
from array import array
from bisect import bisect_right
from itertools import compress
from typing import Dict, Iterable, List, NamedTuple, Optional, Tuple

from swlink.elf.image import ET_REL, Elf, Section
from swlink.elf.relocations import (
    BRADDR,
    GOT_LOADS,
    GPDISP,
    HINT,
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
        self.end = self.start + 4 * len(self.words)
        self.has_relocations = False
        # In order of address.
        self.sites: List[Site] = []
        # Each pair's `ldi`, by its `ldih`.
        self.gp_pairs: Dict[int, int] = {}
        self._others: Dict[int, List[Relocation]] = {}
        self._sort_relocations(elf, len(symbols))
        self.symbols = symbols.inside(self.sections)
        self.functions = self._find_functions(symbols)
        self._function_starts = [function.start for function in self.functions]

    def rewritten(self, elf: Elf) -> "SlaveCode":
        """The same code with the words of a copy in which no table differs."""
        twin = copy.copy(self)
        twin.words = self._read_words(elf)
        return twin

    def relocations(self, kinds: Iterable[int]) -> List[Relocation]:
        """Of types other than those of the sites and the gp pairs."""
        return [row for kind in kinds for row in self._others.get(kind, ())]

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

    def _sort_relocations(self, elf: Elf, symbol_count: int) -> None:
        tables = relocation_sections(elf)
        for section, start in zip(self.sections, self._starts):
            for table in tables.get(section.number, ()):
                offsets, kinds, symbols, addends = map(list, read_relocations(elf, table))
                addresses = [start + at for at in offsets] if self._is_object else offsets
                if max(symbols, default=-1) >= symbol_count:
                    raise elf.damaged(f"a symbol index in {table.name} is out of bounds")
                # ld voids some relocations by zeroing them.
                in_force = list(compress(addresses, kinds)) or [start]
                if not start <= min(in_force) <= max(in_force) <= start + max(section.size - 4, 0):
                    raise elf.damaged(f"an offset in {table.name} is out of bounds")
                self.has_relocations |= bool(offsets)
                self._sort_rows(zip(addresses, kinds, symbols, addends))
        self.sites.sort()
        sites = {site.address for site in self.sites}
        marked = [*sites, *self.gp_pairs, *self.gp_pairs.values()]
        if len(sites) < len(self.sites) or any(address & 3 for address in marked):
            raise elf.damaged("relocations in the slave code are misaligned or repeated")
        if marked and not self.start <= min(marked) <= max(marked) < self.end:
            raise elf.damaged("half of a gp pair lies outside the slave code")

    def _sort_rows(self, rows: Iterable[Relocation]) -> None:
        sites, pairs = self.sites, self.gp_pairs
        uses: Optional[List[Relocation]] = None
        for row in rows:
            kind = row[1]
            if kind == GPDISP:
                pairs[row[0]] = row[0] + row[3]
            elif kind in GOT_LOADS:
                uses = []
                sites.append(Site(*row, uses))
                continue
            elif kind == LITUSE and uses is not None:
                uses.append(row)
                continue
            elif kind != HINT:
                self._others.setdefault(kind, []).append(row)
                # A relaxing ld turns a use into a branch, which may still rely on the load.
                if kind == BRADDR and uses is not None and row[2] == sites[-1].symbol:
                    uses.append(row)
                    continue
            uses = None

    def _find_functions(self, symbols: Symbols) -> List[Function]:
        """Those with a size. Of several at one address, the longest, under its shortest name."""
        by_start: Dict[int, Function] = {}

        def merit(function: Function) -> Tuple[int, int]:
            return function.end, -len(symbols.raw_name(function.symbol))

        for index in self.symbols:
            size = symbols.sizes[index]
            if size and symbols.kind(index) == STT_FUNC:
                start = self.address_of(symbols, index)
                if self.holds(start):
                    function = Function(start, min(start + size, self.end), index)
                    rival = by_start.setdefault(start, function)
                    if rival is not function and merit(function) > merit(rival):
                        by_start[start] = function
        return sorted(by_start.values())
