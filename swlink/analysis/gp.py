"""The value of gp at a load.

With one GOT it is `.got + 0x8000`. With several, each input object has its own, and the output
no longer says where objects begin. The nearest gp pair is no guide: it may be another object's,
and sw5cc folds a distance into the pairs that it moves. So gp is proved function by function.
"""

from bisect import bisect_right
from functools import lru_cache
from typing import Dict, Iterable, List, NamedTuple, Optional, Set, Tuple

from swlink.elf.relocations import BRANCHES, LITERAL
from swlink.elf.symbols import STT_FUNC, STT_SECTION
from swlink.opcodes.instruction import (
    BRANCH,
    CALLEE_ADDRESS,
    CONDITIONAL,
    GP,
    LOAD,
    OFFSET,
    RETURN_ADDRESS,
)
from swlink.opcodes.model import Model
from swlink.program.code import Function, Listing, Site, SlaveCode
from swlink.program.program import Program
from swlink.system.lazy import lazy

_GP_BIAS = 0x8000
_LARGEST_GOT = 0x10000


class Evidence(NamedTuple):
    gp: Optional[int]
    # The branches that lead, one function at a time, to the function that shows it.
    branches: Tuple[int, ...] = ()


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
        return function and (self._at_entry[function] or self.evidence(function).gp)

    def by_gp(self, addresses: List[int]) -> Dict[Optional[int], List[int]]:
        if self.only:
            return {self.only: addresses}
        groups: Dict[Optional[int], List[int]] = {}
        for address in addresses:
            groups.setdefault(self.at(address), []).append(address)
        return groups

    def some_got_holds(self, value: int, displacement: int) -> bool:
        return any(self._program.got_entry(gp + displacement) == value for gp in self.known)

    def possible(self, address: int) -> Iterable[int]:
        """For any place in the file: the gp of its object, or else all that it may be."""
        gp = self.at(address)
        if gp:
            return [gp]
        starts, entries = self._host_entries
        position = bisect_right(starts, address) - 1
        end, gp = entries[starts[position]] if position >= 0 else (0, None)
        return [gp] if gp and address < end else self._all

    def evidence(self, function: Function) -> Evidence:
        """Its own, else that of the nearest functions that must share its object."""
        ring: Dict[Function, Tuple[int, ...]] = {function: ()}
        seen = {function}
        while ring:
            witnesses = {
                self._own(member): path for member, path in ring.items() if self._own(member)
            }
            if witnesses:
                return Evidence(*witnesses.popitem()) if len(witnesses) == 1 else Evidence(None)
            ring = {
                other: (*path, branch)
                for member, path in ring.items()
                for other, branch in self._relatives.get(member, {}).items()
                if other not in seen
            }
            seen.update(ring)
        return Evidence(None)

    @lazy
    def _host_entries(self) -> Tuple[List[int], Dict[int, Tuple[int, Optional[int]]]]:
        """The starts of the host's functions, and for each its end and the gp that it sets."""
        program, decoded = self._program, self._listing.machine.host_decoded
        symbols, entries = program.symbols, {}
        for index in range(len(symbols)):
            start = symbols.values[index]
            if symbols.kind(index) == STT_FUNC and not self._code.holds(start):
                words = memoryview(program.elf.read(start, 8) or bytes(8)).cast("I")
                high, low = (decoded[word] for word in words)
                shape = [(it.kind, it.result, it.base) for it in (high, low)]
                is_pair = shape == [(OFFSET, GP, CALLEE_ADDRESS), (OFFSET, GP, GP)]
                gp = start + high.displacement + low.displacement if is_pair else None
                entries[start] = start + symbols.sizes[index], gp
        return sorted(entries), entries

    @lazy
    def _all(self) -> Set[int]:
        return self.known.union(filter(None, (gp for _, gp in self._host_entries[1].values())))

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
        after_calls = set()
        for address in range(function.start + 4, function.end - 3, 4):
            before = self._listing.at(address - 4)
            if before.is_call and before.result == RETURN_ADDRESS:
                after_calls.add(pair_value(self._code, self._model, address, RETURN_ADDRESS))
        after_calls.discard(None)
        return after_calls.pop() if len(after_calls) == 1 else None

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
            value = self._program.named_value(*site[1:]) if site.kind == LITERAL else None
            load = self._listing.at(site.address)
            if value and load.kind == LOAD and load.base == GP:
                fitting = {at - load.displacement for at in self._positions.get(value, ())}
                possible = fitting if possible is None else possible & fitting
        return possible.pop() if possible and len(possible) == 1 else None

    @lazy
    def _relatives(self) -> Dict[Function, Dict[Function, int]]:
        """Branches that cannot have left their object, such as those to and from a .cold part."""
        code = self._code
        # Only a section symbol proves it. ld may make another object's hidden symbol local, and
        # accepts `!samegp` from every GOT to an object that has none.
        stays = {
            address: self._program.symbols.kind(symbol) == STT_SECTION
            for address, _, symbol, _ in code.relocations(BRANCHES)
        }
        # A call that --relax made direct has no branch relocation, and may go anywhere.
        stays.update(dict.fromkeys(code.load_of_call, False))
        relatives: Dict[Function, Dict[Function, int]] = {}
        for address in self._listing.where(lambda it: it.kind in (BRANCH, CONDITIONAL)):
            branch = self._listing.at(address)
            target = branch.target(address)
            source, destination = code.function_at(address), code.function_at(target)
            if source and destination and source != destination:
                # With no relocation the assembler resolved it, unless the word is just data.
                is_call = branch.result == RETURN_ADDRESS and target == destination.start
                if stays.get(address, is_call and code.has_relocations):
                    relatives.setdefault(source, {})[destination] = address
                    relatives.setdefault(destination, {})[source] = address
        return relatives
