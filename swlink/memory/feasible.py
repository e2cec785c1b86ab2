"""Whether a word can run in a context. `move(a, b, is_put)` makes only one of its two calls."""

from typing import Callable, Dict, List, Sequence, Set

from swlink.memory import targets as to
from swlink.memory.contexts import Context
from swlink.memory.pointers import Pointers
from swlink.opcodes.instruction import CONDITIONAL
from swlink.system.graphs import reachable

_BRANCHES: Dict[str, Callable[[int], bool]] = {
    "if zero": lambda value: value == 0,
    "unless zero": lambda value: value != 0,
    "if negative": lambda value: value < 0,
    "unless negative": lambda value: value >= 0,
    "if positive": lambda value: value > 0,
    "unless positive": lambda value: value <= 0,
    "if even": lambda value: not value & 1,
    "if odd": lambda value: bool(value & 1),
}


class Feasible:
    def __init__(self, pointers: Pointers) -> None:
        self._pointers, self._at = pointers, pointers.facts.listing.at
        self._blocks: Dict[Context, Set[int]] = {}

    def can_run(self, context: Context, address: int) -> bool:
        """On a path that only the program's data decides, from a kernel's start."""

        def callers(each: Context) -> List[Context]:
            return [it for it, call in each.callers if self._is_open(it, call.address)]

        above = reachable([context], callers) if self._is_open(context, address) else ()
        return any(it.is_root or it.is_pointed_at for it in above)

    def _is_open(self, context: Context, address: int) -> bool:
        routine = context.routine
        if context not in self._blocks:
            self._blocks[context] = reachable(
                [routine.entry], lambda it: self._successors(context, it)
            )
        return routine.block_at(address) in self._blocks[context]

    def _successors(self, context: Context, start: int) -> Sequence[int]:
        block = context.routine.blocks[start]
        last = block.addresses[-1] if block.addresses else None
        if (
            last is None
            or self._at(last).kind != CONDITIONAL
            or self._at(last).operation not in _BRANCHES
        ):
            return block.successors
        branch = self._at(last)
        tested = self._pointers.of(context, context.routine.values.after[start][branch.first])
        if to.ADDRESS_TEST in tested:
            return ()
        # The address of a variable is not null. One from the heap may be.
        is_address = all(it.region.is_object and it.region.kind != to.HEAP for it in tested)
        numbers = [8] if tested and is_address else to.exact_numbers(tested)
        taken = {_BRANCHES[branch.operation](it) for it in numbers} or {True, False}
        onward = [branch.target(last) if it else last + 4 for it in taken]
        return [it for it in block.successors if it in onward]
