"""Read the slave code of an ELF file, and check that its relocations lie in it.

An object's sections have no addresses yet, so they are laid end to end from 0.
"""

from array import array
from functools import reduce
from itertools import chain, compress
from operator import or_
from typing import Dict, Iterable, List, Optional, Tuple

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
from swlink.program.code import Function, Relocated, Relocation, SlaveCode


class Layout:
    """Where the sections of slave code stand."""

    def __init__(self, elf: Elf, symbols: Symbols) -> None:
        self._symbols, self.is_object = symbols, elf.kind == ET_REL
        self.sections = elf.slave_sections
        if not self.is_object:
            self.sections.sort(key=lambda section: section.address)
        self.spans: List[range] = []
        end = 0
        for section in self.sections:
            start = (end + 3) & ~3 if self.is_object else section.address
            if start < end or start & 3:
                raise elf.damaged(f"section {section.name} is misaligned or overlaps another")
            end = start + section.size
            self.spans.append(range(start, end))
        if self.spans and end - self.spans[0].start > len(elf.data):
            raise elf.damaged("the slave code is larger than the file")
        self._start_of = {it.number: span.start for it, span in zip(self.sections, self.spans)}
        self.symbols = symbols.inside(self.sections)

    def address_of(self, index: int) -> int:
        home = self._symbols.section(index) if self.is_object else None
        return self._symbols.values[index] + (self._start_of.get(home.number, 0) if home else 0)

    def placed(self) -> Iterable[Tuple[Section, range]]:
        return zip(self.sections, self.spans)


def read_code(elf: Elf, symbols: Symbols, layout: Layout) -> SlaveCode:
    words = array("I")
    for section, span in layout.placed():
        words.frombytes(bytes(span.start - layout.spans[0].start - 4 * len(words)))
        words.frombytes(elf.contents(section)[: section.size & ~3])
    bare = SlaveCode(layout.spans, words, [], None)
    relocated = _read_relocations(elf, len(symbols), layout, bare)
    return SlaveCode(layout.spans, words, _find_functions(symbols, layout, bare), relocated)


def _read_relocations(
    elf: Elf, symbol_count: int, layout: Layout, code: SlaveCode
) -> Optional[Relocated]:
    relocated, has_any = Relocated(), False
    tables = relocation_sections(elf)
    for section, span in layout.placed():
        for table in tables.get(section.number, ()):
            offsets, kinds, symbols, addends = map(list, read_relocations(elf, table))
            addresses = [span.start + at for at in offsets] if layout.is_object else offsets
            if max(symbols, default=-1) >= symbol_count:
                raise elf.damaged(f"a symbol index in {table.name} is out of bounds")
            # ld voids some relocations by zeroing them.
            in_force = list(compress(addresses, kinds))
            if in_force and not span.start <= min(in_force) <= max(in_force) <= span.stop - 4:
                raise elf.damaged(f"an offset in {table.name} is out of bounds")
            has_any |= bool(offsets)
            _sort_rows(zip(addresses, kinds, symbols, addends), code, relocated)
    loads = list(chain.from_iterable(relocated.loads.values()))
    marked = [*loads, *relocated.gp_pairs, *relocated.gp_pairs.values()]
    if len(set(loads)) < len(loads) or reduce(or_, marked, 0) & 3:
        raise elf.damaged("relocations in the slave code are misaligned or repeated")
    if marked and not code.start <= min(marked) <= max(marked) < code.end:
        raise elf.damaged("half of a gp pair lies outside the slave code")
    return relocated if has_any else None


def _sort_rows(rows: Iterable[Relocation], code: SlaveCode, relocated: Relocated) -> None:
    """The rows of a GOT load's uses follow its own."""
    words, start, pairs = code.words, code.start, relocated.gp_pairs
    load = load_symbol = None
    for address, kind, symbol, addend in rows:
        if kind == GPDISP:
            pairs[address], load = address + addend, None
        elif kind in GOT_LOADS:
            key = kind, symbol, addend, words[(address - start) >> 2]
            relocated.loads.setdefault(key, []).append(address)
            load, load_symbol = address, symbol
        elif kind == LITUSE and load is not None:
            if addend in LITUSE_CALLS:
                relocated.load_of_call[address] = load
            else:
                relocated.serving_more.add(load)
        elif kind == HINT:
            load = None
        else:
            relocated.others.setdefault(kind, []).append((address, kind, symbol, addend))
            # A relaxing ld turns a use into a branch, which may still rely on the load.
            if kind == BRADDR and load is not None and symbol == load_symbol:
                relocated.serving_more.add(load)
            else:
                load = None


def _find_functions(symbols: Symbols, layout: Layout, code: SlaveCode) -> List[Function]:
    """Those with a size. Of several at one address, the longest, under its shortest name."""
    by_start: Dict[int, Function] = {}

    def merit(function: Function) -> Tuple[int, int]:
        return function.end, -len(symbols.raw_name(function.symbol))

    for index in layout.symbols:
        size = symbols.sizes[index]
        if size and symbols.kind(index) == STT_FUNC:
            start = layout.address_of(index)
            if code.holds(start):
                function = Function(start, min(start + size, code.end), index)
                rival = by_start.setdefault(start, function)
                if rival is not function and merit(function) > merit(rival):
                    by_start[start] = function
    return sorted(by_start.values())
