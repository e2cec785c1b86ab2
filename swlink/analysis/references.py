"""Who holds the address of slave code: slave code itself, data, or the host."""

import re
from typing import Dict, Iterable, Iterator, List, NamedTuple, Optional, Sequence, Set, Tuple

from swlink.analysis.gp import GpFinder
from swlink.analysis.loads import Load
from swlink.elf.image import SHF_EXECINSTR, SHT_NOBITS, Section
from swlink.elf.relocations import (
    BRANCHES,
    GPREL16,
    GPREL32,
    GPRELHIGH,
    GPRELLOW,
    LITERAL,
    LITUSE,
    LITUSE_CALLS,
    REFQUAD,
    Relocations,
    relocations_naming,
)
from swlink.elf.symbols import STT_SECTION
from swlink.opcodes.instruction import CALLEE_ADDRESS, GP
from swlink.program.code import Listing, Relocation
from swlink.program.program import Program

_SPAWN = re.compile(r"athread_(spawn|create)")
_FIRST_ARGUMENT = 16
# How many relocations may lie between the load of a kernel's address and the call that starts it.
_LAUNCH_WINDOW = 24


class References(NamedTuple):
    by_slave: Set[int]
    # By the address of the word that holds it.
    by_data: Dict[int, int]
    # With the host instructions that take each, where those are known.
    by_host: Dict[int, List[int]]
    # Those of the host's that it is seen to start.
    launched: Set[int]
    jump_tables: List[List[int]]
    # Host instructions that call slave code, with the symbol that they name.
    host_calls: List[Tuple[int, int]]


def gp_relative(program: Program, rows: Iterable[Relocation]) -> Iterator[Tuple[Relocation, int]]:
    """Each GPRELLOW or GPREL16 row, with its distance from gp. The nearest high half is its own."""
    highs: Dict[Tuple[int, int], List[int]] = {}
    lows = []
    for row in rows:
        address, kind, symbol, addend = row
        if kind == GPRELHIGH:
            highs.setdefault((symbol, addend), []).append(address)
        elif kind in (GPRELLOW, GPREL16):
            lows.append(row)
    for row in lows:
        address, kind, symbol, addend = row
        nearest = min(highs.get((symbol, addend), ()), key=lambda it: abs(it - address), default=0)
        high = program.elf.integer(nearest, 2) if kind == GPRELLOW else 0
        low = program.elf.integer(address, 2)
        if high is not None and low is not None:
            yield row, (high << 16) + low


def find_references(
    program: Program, listing: Listing, gps: GpFinder, loads: List[Load]
) -> References:
    code = program.code
    found = References(set(), {}, {}, set(), [], [])
    for load in loads:
        if code.has_relocations:
            is_only_called = load.site.uses and len(load.site.calls) == len(load.site.uses)
        else:
            is_only_called = listing.at(load.site.address).result == CALLEE_ADDRESS
        if not is_only_called and load.value and code.holds(load.value):
            found.by_slave.add(load.value)
    if not program.elf.has_kept_relocations:
        _scan(program, listing, gps, loads, found)
        return found
    # By value too, since an older ld makes a --defsym absolute.
    values, span = program.symbols.values, range(code.start, code.end)
    symbols = {at for at in range(program.symbols.first_global, len(values)) if values[at] in span}
    symbols.update(program.layout.symbols)
    rows = code.relocations([GPRELHIGH, GPRELLOW, GPREL16])
    for (address, *_), distance in gp_relative(program, (it for it in rows if it[2] in symbols)):
        gp = gps.at(address)
        found.by_slave.update(
            filter(code.holds, (it + distance for it in ([gp] if gp else gps.known)))
        )
    for section, table, numbers in relocations_naming(program.elf, symbols, skip_slave_code=True):
        if section.flags & SHF_EXECINSTR:
            _add_host_code(program, listing, table, numbers, found)
        else:
            _add_data(program, gps, table, numbers, found)
    return found


def _add_data(
    program: Program, gps: GpFinder, table: Relocations, rows: List[int], found: References
) -> None:
    last = 0
    for address, kind in sorted((table.offsets[row], table.kinds[row]) for row in rows):
        if kind == REFQUAD:
            value = program.elf.integer(address, 8)
            if value and program.code.holds(value):
                found.by_data[address] = value
        elif kind == GPREL32:
            if address != last + 4:
                found.jump_tables.append([])
            last, distance = address, program.elf.integer(address, 4) or 0
            found.jump_tables[-1] += (
                gp + distance
                for gp in sorted(gps.known)
                if program.code.holds(gp + distance) and gps.at(gp + distance) in (gp, None)
            )


def _add_host_code(
    program: Program, listing: Listing, table: Relocations, rows: Sequence[int], found: References
) -> None:
    symbols = program.symbols
    # By the call that follows: each address, and the register that it is loaded into.
    before_spawn: Dict[int, Dict[int, int]] = {}
    for row in rows:
        kind, symbol = table.kinds[row], table.symbols[row]
        value = symbols.values[symbol] + table.addends[row]
        if kind in BRANCHES or _is_called(table, row):
            found.host_calls.append((table.offsets[row], symbol))
        elif symbols.kind(symbol) != STT_SECTION and program.code.holds(value):
            if kind in (LITERAL, GPRELLOW, GPREL16):
                found.by_host.setdefault(value, []).append(table.offsets[row])
                call = _next_call(table, row)
                if call is not None and _SPAWN.search(symbols.name(table.symbols[call])):
                    word = program.elf.integer(table.offsets[row], 4) or 0
                    register = listing.machine.model.ldl.fields["ra"].read(word)
                    before_spawn.setdefault(call, {})[value] = register
    for loaded in before_spawn.values():
        first = [value for value, register in loaded.items() if register == _FIRST_ARGUMENT]
        found.launched.update(first or (loaded if len(loaded) == 1 else ()))


def _is_called(table: Relocations, row: int) -> bool:
    use = row + 1
    if table.kinds[row] != LITERAL or use >= len(table.kinds):
        return False
    return table.kinds[use] == LITUSE and table.addends[use] in LITUSE_CALLS


def _next_call(table: Relocations, row: int) -> Optional[int]:
    """The row of the load for the first call after this row's instruction."""
    nearby = range(max(row - _LAUNCH_WINDOW, 0), min(row + _LAUNCH_WINDOW, len(table.kinds)))
    calls = [(table.offsets[it + 1], it) for it in nearby if _is_called(table, it)]
    return min((call for call in calls if call[0] > table.offsets[row]), default=(0, None))[1]


def _scan(
    program: Program, listing: Listing, gps: GpFinder, loads: List[Load], found: References
) -> None:
    """Without relocations: the GOT's entries, and any word of data, that start a function."""
    elf, ldl = program.elf, listing.machine.model.ldl
    starts = {function.start for function in program.code.functions}
    loaded_by_slave = {load.value for load in loads}
    host_words: Set[int] = set()
    for section in elf.sections:
        if _has_contents(section) and not section.is_slave_code and section.name != ".got":
            if section.flags & SHF_EXECINSTR:
                host_words.update(elf.words(section))
            elif not section.address % 8:
                words = enumerate(elf.addresses(section))
                found.by_data.update(
                    (section.address + 8 * n, it) for n, it in words if it in starts
                )
    for number, value in enumerate(program.got):
        if value in starts or (not starts and program.code.holds(value)):
            distance = program.got_start + 8 * number - (gps.only or 0)
            registers = range(32) if ldl.holds(disp=distance) else ()
            spellings = {ldl.encode(ra=it, rb=GP, disp=distance): it for it in registers}
            into = {spellings[word] for word in host_words.intersection(spellings)}
            if into or value not in loaded_by_slave:
                found.by_host[value] = []
            if _FIRST_ARGUMENT in into:
                found.launched.add(value)


def _has_contents(section: Section) -> bool:
    return section.takes_memory and section.kind != SHT_NOBITS
