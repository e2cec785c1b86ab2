"""The gp of an instruction, and so what a GOT load yields.

ld gives each input object one gp. So what holds for one place of an object holds for all of it.
"""

from typing import Callable, Dict, Optional, Sequence, Set

from swlink.elf.relocations import LITERAL
from swlink.elf.symbols import STT_SECTION
from swlink.opcodes import instruction as kinds
from swlink.opcodes.instruction import CALLEE_ADDRESS, GP, RETURN_ADDRESS, ZERO
from swlink.system.lazy import lazy
from swlink.verify.view import View

PAIR_BYTES, _HALF_A_GOT = 8, 0x8000


class Gp:
    def __init__(self, view: View, branches: Callable[[int], Sequence[int]]) -> None:
        self._view, self._branches = view, branches
        self._found: Dict[int, Optional[int]] = {}
        first = (view.got.address if view.got else 0) + _HALF_A_GOT
        self.known = {first, *filter(None, map(self.set_at, view.functions))}
        is_small = not view.got or view.got.size <= 2 * _HALF_A_GOT
        self.only = first if is_small and len(self.known) == 1 else None

    def at(self, address: int) -> Optional[int]:
        start = None if self.only else self._view.function(address)
        if start is not None and start not in self._found:
            self._found[start] = self.set_at(start) or self._shown(self._follow(start))
        return self.only or self._found.get(start or 0)

    def loaded_by(self, address: int) -> Optional[int]:
        view = self._view
        named = view.named_value(view.loads[address])
        if named is not None or view.at(address).base == ZERO:
            return named
        gp = self.at(address)
        return gp and view.got_entry(gp + view.at(address).displacement)

    def set_at(self, address: int, base: int = CALLEE_ADDRESS) -> Optional[int]:
        """What a gp pair gives, if `base` holds the pair's own address."""
        view = self._view
        if address not in view.pairs:
            return None
        high, low = view.at(address), view.at(view.pairs[address])
        shape = [(it.kind, it.result, it.base) for it in (high, low)]
        is_pair = shape == [(kinds.OFFSET, GP, base), (kinds.OFFSET, GP, GP)]
        return address + high.displacement + low.displacement if is_pair else None

    def _follow(self, start: int) -> Optional[int]:
        """A branch stays in its object if it names a section, or the assembler resolved it."""
        view, here = self._view, start
        for address in self._branches(start):
            branch, reference = view.at(address), view.others.get(address)
            ends = [view.function(address), view.function(branch.target(address))]
            if reference:
                stays = view.symbols.kind(reference.symbol) == STT_SECTION
            else:
                stays = branch.result == RETURN_ADDRESS and branch.target(address) == ends[1]
            if (
                branch.kind not in (kinds.BRANCH, kinds.CONDITIONAL)
                or not stays
                or here not in ends
            ):
                return None
            here = ends[1 - ends.index(here)] or 0
        return here

    def _shown(self, start: Optional[int]) -> Optional[int]:
        """By a pair at the entry or at a return address, or as the one gp that fits its loads."""
        view, fitting = self._view, []
        for address in range(start, view.functions[start], 4) if start else ():
            found, reference = view.at(address), view.loads.get(address)
            before = view.at(address - 4) if address != start else None
            is_return = before and before.is_call and before.result == RETURN_ADDRESS
            gp = self.set_at(address, RETURN_ADDRESS) if is_return else None
            gp = self.set_at(address) if address == start else gp
            if gp:
                return gp
            value = reference and reference.kind == LITERAL and view.named_value(reference)
            if value and (found.kind, found.base) == (kinds.LOAD, GP):
                fitting.append({it - found.displacement for it in self.entries.get(value, ())})
        possible: Set[int] = set.intersection(*fitting) if fitting else set()
        return possible.pop() if len(possible) == 1 else None

    @lazy
    def entries(self) -> Dict[int, Set[int]]:
        """The places in the GOT of each value."""
        found: Dict[int, Set[int]] = {}
        got = self._view.got
        for number, value in enumerate(self._view.elf.addresses(got) if got else ()):
            found.setdefault(value, set()).add((got.address if got else 0) + 8 * number)
        return found
