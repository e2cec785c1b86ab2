"""The value of gp at a load.

With one GOT it is `.got + 0x8000`. With several, each input object has its own, and the output
no longer says where objects begin. The nearest gp pair is no guide: it may be another object's,
and sw5cc folds a distance into the pairs that it moves. So gp is proved function by function.
"""

from functools import lru_cache
from typing import Dict, List, Optional, Set, Tuple

from swlink.elf.relocations import BRANCHES, LITERAL
from swlink.elf.symbols import STT_SECTION
from swlink.opcodes.instruction import (
    BRANCH,
    CALLEE_ADDRESS,
    CONDITIONAL,
    GP,
    LOAD,
    RETURN_ADDRESS,
)
from swlink.opcodes.model import Model
from swlink.program.code import Function, Listing, Site, SlaveCode
from swlink.program.program import Program

_GP_BIAS = 0x8000
_LARGEST_GOT = 0x10000


def pair_value(code: SlaveCode, model: Model, address: int, base: int) -> Optional[int]:
    """The gp that the pair at `address` sets, if register `base` holds that address.

    ldih $29, high(base)
    ldi  $29, low($29)
    """
    low_address = code.gp_pairs.get(address) if code.has_relocations else address + 4
    if low_address is None or low_address >= code.end:
        return None
    high, low = code.word(address), code.word(low_address)
    high_half, low_half = model.ldih.fields["disp"], model.ldi.fields["disp"]
    if (high & ~high_half.mask, low & ~low_half.mask) != _bare_pair(model, base):
        return None
    return address + (high_half.read(high) << 16) + low_half.read(low)


@lru_cache(maxsize=None)
def _bare_pair(model: Model, base: int) -> Tuple[int, int]:
    return model.ldih.encode(ra=GP, rb=base), model.ldi.encode(ra=GP, rb=GP)


class GpFinder:
    def __init__(self, program: Program, listing: Listing) -> None:
        self._program, self._code, self._listing = program, program.code, listing
        model = self._model = listing.machine.model
        self._by_function: Dict[Function, Optional[int]] = {}
        self._positions: Optional[Dict[int, List[int]]] = None
        self._relatives: Optional[Dict[Function, Set[Function]]] = None
        self._at_entry = {
            function: pair_value(self._code, model, function.start, CALLEE_ADDRESS)
            for function in self._code.functions
        }
        first = program.got_start + _GP_BIAS
        self.known = {first, *filter(None, self._at_entry.values())}
        one_got = 8 * len(program.got) <= _LARGEST_GOT and self.known == {first}
        self.only = first if one_got else None
        self._sites: Dict[Optional[Function], List[Site]] = {}

    def at(self, address: int) -> Optional[int]:
        if self.only:
            return self.only
        function = self._code.function_at(address)
        return function and (self._at_entry[function] or self._search(function))

    def some_got_holds(self, value: int, displacement: int) -> bool:
        return any(self._program.got_entry(gp + displacement) == value for gp in self.known)

    def _search(self, function: Function) -> Optional[int]:
        """Its own evidence, else that of the nearest functions that must share its object."""
        ring, seen = {function}, {function}
        while ring:
            found = set(filter(None, map(self._own, ring)))
            if found:
                return found.pop() if len(found) == 1 else None
            ring = {other for member in ring for other in self._relatives_of(member)} - seen
            seen |= ring
        return None

    def _own(self, function: Function) -> Optional[int]:
        if function not in self._by_function:
            self._by_function[function] = (
                self._at_entry[function]
                or self._after_calls(function)
                or self._from_named_loads(function)
            )
        return self._by_function[function]

    def _after_calls(self, function: Function) -> Optional[int]:
        """A pair that stands right at a return address has no distance folded in."""
        found = set()
        for address in range(function.start + 4, function.end - 3, 4):
            before = self._listing.at(address - 4)
            if before.is_call and before.result == RETURN_ADDRESS:
                found.add(pair_value(self._code, self._model, address, RETURN_ADDRESS))
        found.discard(None)
        return found.pop() if len(found) == 1 else None

    def _from_named_loads(self, function: Function) -> Optional[int]:
        """The only gp under which every load of a named symbol finds that symbol."""
        if self._positions is None:
            self._positions = {}
            for index, entry in enumerate(self._program.got):
                self._positions.setdefault(entry, []).append(self._program.got_start + 8 * index)
            for site in self._code.sites:
                self._sites.setdefault(self._code.function_at(site.address), []).append(site)
        possible: Optional[Set[int]] = None
        for site in self._sites.get(function, ()):
            value = self._program.named_value(site) if site.kind == LITERAL else None
            load = self._listing.at(site.address)
            if value and load.kind == LOAD and load.base == GP:
                fitting = {at - load.displacement for at in self._positions.get(value, ())}
                possible = fitting if possible is None else possible & fitting
        return possible.pop() if possible and len(possible) == 1 else None

    def _relatives_of(self, function: Function) -> Set[Function]:
        if self._relatives is None:
            self._relatives = {}
            for one, other in self._same_gp_branches():
                self._relatives.setdefault(one, set()).add(other)
                self._relatives.setdefault(other, set()).add(one)
        return self._relatives.get(function, set())

    def _same_gp_branches(self) -> List[Tuple[Function, Function]]:
        """Branches that cannot have left their object, such as those to and from a .cold part."""
        code = self._code
        # Only a section symbol proves it. ld may make another object's hidden symbol local, and
        # accepts `!samegp` from every GOT to an object that has none.
        stays = {
            address: self._program.symbols.kind(symbol) == STT_SECTION
            for address, _, symbol, _ in code.relocations(BRANCHES)
        }
        # A call that --relax made direct has no branch relocation, and may go anywhere.
        stays.update((address, False) for site in code.sites for address in site.calls)
        found = []
        for address in self._listing.where(lambda it: it.kind in (BRANCH, CONDITIONAL)):
            branch = self._listing.at(address)
            target = branch.target(address)
            source, destination = code.function_at(address), code.function_at(target)
            if source and destination and source != destination:
                # With no relocation the assembler resolved it, unless the word is just data.
                is_call = branch.result == RETURN_ADDRESS and target == destination.start
                if stays.get(address, is_call and code.has_relocations):
                    found.append((source, destination))
        return found
