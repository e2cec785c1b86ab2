"""The relocations, in code of both sides and in data, that may name an address in some sections."""

from bisect import bisect_right
from typing import Dict, Iterator, List, NamedTuple, Optional, Sequence, Set, Tuple

from swlink.elf import relocations as rela
from swlink.elf.image import Section
from swlink.elf.symbols import STT_FUNC, STT_SECTION
from swlink.opcodes.instruction import CALLEE_ADDRESS
from swlink.system.lazy import lazy
from swlink.verify.gp import Gp, pair_distance
from swlink.verify.old_code import OldCode
from swlink.verify.words import Reference

# These say how an instruction is used, or give the half of an address that a GPRELLOW completes.
_HINTS = (0, rela.LITUSE, rela.GPDISP, rela.HINT)
_NO_ADDRESS = (*_HINTS, rela.GPRELHIGH)
_FARTHEST_HIGH_HALF = 64


class Naming(NamedTuple):
    address: int
    reference: Reference
    # All that the bytes allow it to be. None for anywhere in its symbol's section.
    values: Optional[List[int]]


class Namings:
    def __init__(self, old: OldCode, gp: Gp) -> None:
        self._old, self._gp = old, gp

    def of(self, sections: Sequence[Section]) -> Iterator[Naming]:
        """By a symbol's value too, since an absolute symbol claims no section."""
        symbols = self._old.symbols
        wanted = set(symbols.inside(sections)).union(symbols.pointing_into(sections))
        for references in self._references(wanted):
            highs: Dict[Tuple[int, int], Set[int]] = {}
            for address, (kind, symbol, addend) in references.items():
                if kind == rela.GPRELHIGH:
                    highs.setdefault((symbol, addend), set()).add(address)
            for address, reference in references.items():
                if reference.kind not in _NO_ADDRESS:
                    own_highs = highs.get((reference.symbol, reference.addend), set())
                    yield Naming(address, reference, self._values(address, reference, own_highs))

    def _references(self, symbols: Set[int]) -> Iterator[Dict[int, Reference]]:
        """Section by section. A load that serves only calls gives its address to nobody."""
        old = self._old
        in_slave_code = {at: it for at, it in old.others.items() if it.symbol in symbols}
        for load, uses in old.words.uses.items():
            serves_only_calls = uses and all(use.is_call for use in uses)
            if old.loads[load].symbol in symbols and not serves_only_calls:
                in_slave_code[load] = old.loads[load]
        yield in_slave_code
        for section, table, numbers in rela.relocations_naming(old.elf, symbols):
            if section.name != ".eh_frame":
                rows = map(table.row, numbers)
                yield {row[0]: Reference(*row[1:]) for row in rows if row[1] not in _HINTS}

    def _values(self, address: int, reference: Reference, highs: Set[int]) -> Optional[List[int]]:
        """A section symbol's addend counts from an input section, so only the bytes tell."""
        old, (kind, symbol, addend) = self._old, reference
        home = old.symbols.section(symbol)
        if kind == rela.REFQUAD:
            return [old.elf.integer(address, 8) or 0]
        if old.symbols.kind(symbol) != STT_SECTION or not home:
            return [old.symbols.values[symbol] + addend]
        if kind == rela.GPREL32:
            distances = [old.elf.integer(address, 4) or 0]
        elif kind in (rela.GPREL16, rela.LITERAL):
            distances = [self._half(address)]
        elif kind == rela.GPRELLOW:
            uppers = {self._half(high) << 16 for high in self._its_high_halves(address, highs)}
            distances = [upper + self._half(address) for upper in uppers]
        else:
            return None
        values = {gp + distance for gp in self._possible_gps(address) for distance in distances}
        if kind == rela.LITERAL:
            values = set(filter(None, map(old.got_entry, values)))
        return [value for value in values if home.address <= value - addend <= home.end] or None

    def _half(self, address: int) -> int:
        return self._old.elf.integer(address, 2) or 0

    def _its_high_halves(self, low: int, highs: Set[int]) -> Set[int]:
        """A low half completes one address. So the high half on any one path to it is the one."""
        register = self._old.anywhere(low).base
        for address in range(low - 4, low - 4 * _FARTHEST_HIGH_HALF, -4):
            instruction = self._old.anywhere(address)
            if instruction.may_write(register):
                return {address} if address in highs else highs
            if not instruction.only_runs_on:
                break
        return highs

    def _possible_gps(self, address: int) -> Set[int]:
        """That of the function, on either side, or else every one that a function sets."""
        gp = self._gp.at(address)
        if gp:
            return {gp}
        position = bisect_right(self._host_functions, (address + 1,)) - 1
        if position >= 0:
            _, end, gp = self._host_functions[position]
            if address < end:
                return {gp}
        return self._every_gp

    @lazy
    def _host_functions(self) -> List[Tuple[int, int, int]]:
        """The start, end and gp of those that set gp at their entry."""
        old, functions = self._old, []
        for index, start in enumerate(old.symbols.values):
            if old.symbols.kind(index) == STT_FUNC and start not in old.addresses:
                high, low = old.anywhere(start), old.anywhere(start + 4)
                distance = pair_distance(high, low, CALLEE_ADDRESS)
                if distance is not None:
                    functions.append((start, start + old.symbols.sizes[index], start + distance))
        return sorted(functions)

    @lazy
    def _every_gp(self) -> Set[int]:
        return self._gp.known.union(gp for _, _, gp in self._host_functions)
