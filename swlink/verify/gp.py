"""The gp of an instruction, and so what a GOT load yields.

ld gives each input object one gp. So what holds for one place of an object holds for all of it.
"""

from typing import Callable, Dict, Optional, Sequence, Set

from swlink.elf.relocations import LITERAL
from swlink.elf.symbols import STT_SECTION
from swlink.opcodes import instruction as kinds
from swlink.opcodes.instruction import CALLEE_ADDRESS, GP, RETURN_ADDRESS, ZERO, Instruction
from swlink.system.lazy import lazy
from swlink.verify.old_code import OldCode

PAIR_BYTES, _HALF_A_GOT = 8, 0x8000


def pair_distance(high: Instruction, low: Instruction, base: int) -> Optional[int]:
    """What `ldih $29, high(base); ldi $29, low($29)` adds to `base`. None for other words."""
    if (high.kind, high.result, high.base) != (kinds.OFFSET, GP, base):
        return None
    if (low.kind, low.result, low.base) != (kinds.OFFSET, GP, GP):
        return None
    return high.displacement + low.displacement


class Gp:
    def __init__(self, old: OldCode, branches: Callable[[int], Sequence[int]]) -> None:
        """`branches` is the claim that leads from a function to one that shows its gp."""
        self._old, self._branches = old, branches
        self._by_function: Dict[int, Optional[int]] = {}
        self._first = (old.got.address if old.got else 0) + _HALF_A_GOT

    @lazy
    def known(self) -> Set[int]:
        """The first GOT's, and each that a slave function sets at its entry."""
        return {self._first, *filter(None, map(self.set_at, self._old.functions))}

    @lazy
    def only(self) -> Optional[int]:
        """ld starts a second GOT only when the first is full."""
        got = self._old.got
        if got and got.size > 2 * _HALF_A_GOT:
            return None
        return self._first if len(self.known) == 1 else None

    def at(self, address: int) -> Optional[int]:
        if self.only:
            return self.only
        start = self._old.function(address)
        if start is None:
            return None
        if start not in self._by_function:
            self._by_function[start] = self.set_at(start) or self._shown_by_relative(start)
        return self._by_function[start]

    def loaded_by(self, address: int) -> Optional[int]:
        """What the GOT load at an address yields."""
        old = self._old
        named = old.named_value(old.loads[address])
        if named is not None or old.at(address).base == ZERO:
            return named
        gp = self.at(address)
        return None if gp is None else old.got_entry(gp + old.at(address).displacement)

    def set_at(self, address: int, base: int = CALLEE_ADDRESS) -> Optional[int]:
        """What a gp pair gives, if `base` holds the pair's own address."""
        old = self._old
        if address not in old.pairs:
            return None
        distance = pair_distance(old.at(address), old.at(old.pairs[address]), base)
        return None if distance is None else address + distance

    @lazy
    def places_in_got(self) -> Dict[int, Set[int]]:
        """Of each value."""
        places: Dict[int, Set[int]] = {}
        got = self._old.got
        if got:
            for number, value in enumerate(self._old.elf.addresses(got)):
                places.setdefault(value, set()).add(got.address + 8 * number)
        return places

    def _shown_by_relative(self, start: int) -> Optional[int]:
        """Each claimed branch joins two functions of one object, so they all have one gp."""
        old, here = self._old, start
        for address in self._branches(start):
            source, target = old.function(address), old.function(old.at(address).target(address))
            if source is None or target is None or here not in (source, target):
                return None
            if not self._stays_in_its_object(address):
                return None
            here = target if here == source else source
        return self.set_at(here) or self._set_after_a_call(here) or self._only_one_that_fits(here)

    def _stays_in_its_object(self, address: int) -> bool:
        """Only the assembler's own sections can be named by a section symbol, or by no symbol."""
        old, branch = self._old, self._old.at(address)
        if branch.kind not in (kinds.BRANCH, kinds.CONDITIONAL):
            return False
        if address in old.others:
            return old.symbols.kind(old.others[address].symbol) == STT_SECTION
        # A word of data may look like a branch, but hardly like a call of a function's start.
        return branch.result == RETURN_ADDRESS and branch.target(address) in old.functions

    def _set_after_a_call(self, start: int) -> Optional[int]:
        """Right after a call, $26 holds the pair's own address."""
        for address in range(start + 4, self._old.functions[start], 4):
            before = self._old.at(address - 4)
            gp = self.set_at(address, RETURN_ADDRESS)
            if gp and before.is_call and before.result == RETURN_ADDRESS:
                return gp
        return None

    def _only_one_that_fits(self, start: int) -> Optional[int]:
        """Under the true gp, each load of a named symbol finds that symbol's value."""
        old, possible = self._old, None
        for address in range(start, old.functions[start], 4):
            load, reference = old.at(address), old.loads.get(address)
            value = old.named_value(reference) if reference and reference.kind == LITERAL else None
            if value and load.kind == kinds.LOAD and load.base == GP:
                fitting = {it - load.displacement for it in self.places_in_got.get(value, ())}
                possible = fitting if possible is None else possible & fitting
        return possible.pop() if possible and len(possible) == 1 else None
