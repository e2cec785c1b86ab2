"""The gp of an instruction, and so what a GOT load yields.

With several GOTs, it is that of the nearest evidence among the instructions that must come from
the same object.
"""

from collections import deque
from typing import Dict, Iterable, Iterator, List, Optional, Set

from swlink.elf.relocations import LITERAL
from swlink.elf.symbols import STT_SECTION
from swlink.opcodes.instruction import (
    BRANCH,
    CALLEE_ADDRESS,
    CONDITIONAL,
    GP,
    JUMP,
    LOAD,
    NOP,
    OFFSET,
    RETURN,
    RETURN_ADDRESS,
    ZERO,
)
from swlink.system.lazy import lazy
from swlink.verify.view import View

_HALF_A_GOT = 0x8000


class Gp:
    def __init__(self, view: View) -> None:
        self._view = view
        self._found: Dict[int, Optional[int]] = {}
        self._made_up: Set[int] = set()

    def distrust(self, addresses: Iterable[int]) -> None:
        """These words were written back by guess, and are no evidence."""
        self._made_up.update(addresses)

    def is_in_a_got(self, value: int) -> bool:
        return value in self._entries

    @lazy
    def known(self) -> Set[int]:
        view = self._view
        starts = (it for it in view.relocated.pairs if view.at(it).base == CALLEE_ADDRESS)
        first = [view.got.address + _HALF_A_GOT] if view.got else []
        return set(filter(None, map(self.set_at, starts))).union(first)

    @lazy
    def only(self) -> Optional[int]:
        got = self._view.got
        is_small = not got or got.size <= 2 * _HALF_A_GOT
        return min(self.known) if is_small and len(self.known) == 1 else None

    def loaded_by(self, address: int) -> Optional[int]:
        view = self._view
        named = view.named_value(view.relocated.loads[address])
        if named is not None:
            return named
        gp, load = self.at(address), view.at(address)
        if gp is None or load.base == ZERO or address in self._made_up:
            return None
        return view.got_entry(gp + load.displacement)

    def set_at(self, address: int) -> Optional[int]:
        """What a gp pair gives, if its base register is sure to hold the pair's own address."""
        view = self._view
        if address not in view.relocated.pairs:
            return None
        high, low = view.at(address), view.at(view.relocated.pairs[address])
        if (high.kind, high.result, low.kind, low.result, low.base) != (OFFSET, GP, OFFSET, GP, GP):
            return None
        value = address + high.displacement + low.displacement
        if high.base == CALLEE_ADDRESS:
            is_entry = address in view.functions or (not view.function(address) and not value % 8)
            return value if is_entry else None
        before = view.at(address - 4) if address - 4 in view.words else None
        is_at_return = before and before.is_call and before.result == high.base == RETURN_ADDRESS
        return value if is_at_return else None

    def at(self, start: int) -> Optional[int]:
        known = self.only or self._at_entry.get(self._view.function(start) or 0)
        if known:
            return known
        seen, queue = {start}, deque([start])
        possible: Optional[Set[int]] = None
        gp = None
        while queue and gp is None:
            address = queue.popleft()
            fitting = self._fitting(address)
            if fitting is not None:
                possible = fitting if possible is None else possible & fitting
            gp = self._found.get(address) or self.set_at(address)
            if gp is None and possible and len(possible) == 1:
                (gp,) = possible
            if address not in self._found:
                onward = [it for it in self._neighbours(address) if it not in seen]
                seen.update(onward)
                queue += onward
        self._found.update(dict.fromkeys(seen, gp))
        return gp

    @lazy
    def _at_entry(self) -> Dict[int, Optional[int]]:
        return {start: self.set_at(start) for start in self._view.functions}

    def _fitting(self, address: int) -> Optional[Set[int]]:
        """The values of gp under which a load of a named symbol finds it."""
        view = self._view
        reference, load = view.relocated.loads.get(address), view.at(address)
        value = reference and reference.kind == LITERAL and view.named_value(reference)
        if not value or (load.kind, load.base) != (LOAD, GP) or address in self._made_up:
            return None
        return {entry - load.displacement for entry in self._entries.get(value, ())} or None

    @lazy
    def _entries(self) -> Dict[int, List[int]]:
        found: Dict[int, List[int]] = {}
        got = self._view.got
        for number, value in enumerate(self._view.elf.addresses(got) if got else ()):
            found.setdefault(value, []).append((got.address if got else 0) + 8 * number)
        return found

    def _neighbours(self, address: int) -> Iterator[int]:
        if self._is_joined(address):
            yield address - 4
        if self._is_joined(address + 4):
            yield address + 4
        yield from self._branches.get(address, ())

    def _is_joined(self, address: int) -> bool:
        """Whether this instruction and the one before it are of one function."""
        view = self._view
        if address not in view.words or address - 4 not in view.words:
            return False
        own, other = view.function(address), view.function(address - 4)
        if own or other:
            return own == other
        # With no symbols: if control runs on, and not out of a call that may never return.
        if view.at(address).base == CALLEE_ADDRESS and address in view.relocated.pairs:
            return False
        last = address - 4
        while last - 4 in view.words and (view.at(last).kind == NOP or view.at(last).result == GP):
            last -= 4
        before = view.at(last)
        if before.is_call:
            return address not in self._branches
        is_dead_end = before.kind in (BRANCH, JUMP, RETURN) and before.result == ZERO
        return not is_dead_end or view.at(address - 4).result == GP

    @lazy
    def _branches(self) -> Dict[int, List[int]]:
        """Both ways, for those that cannot have left their object."""
        view = self._view
        found: Dict[int, List[int]] = {}
        for address in view.where(lambda it: it.kind in (BRANCH, CONDITIONAL)):
            branch, reference = view.at(address), view.relocated.others.get(address)
            target = branch.target(address)
            if reference:
                stays = view.symbols.kind(reference.symbol) == STT_SECTION
            else:  # the assembler resolved it, unless the word is just data
                stays = not view.function(target) or (branch.is_call and target in view.functions)
            if stays and target in view.words:
                found.setdefault(address, []).append(target)
                found.setdefault(target, []).append(address)
        return found
