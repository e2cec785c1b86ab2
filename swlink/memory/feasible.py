"""Whether a word can run in a context. `move(a, b, is_put)` makes only one of its two calls."""

from typing import Callable, Dict, List, Sequence, Set, Tuple

from swlink.analysis import sources
from swlink.analysis.routines import Call
from swlink.analysis.sources import NUMBER, Source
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

    def is_unguarded(self, context: Context, address: int, call: int) -> bool:
        """Whether what `call` passes gets to a word, past no test that may keep it away."""

        def callers(step: Tuple[Context, int]) -> List[Tuple[Context, int]]:
            goes_on = step[1] != call and not self._is_guarded(*step)
            return [(it, its.address) for it, its in step[0].callers if goes_on]

        return any(at == call for _, at in reachable([(context, address)], callers))

    def _is_guarded(self, context: Context, address: int, by_data_too: bool = False) -> bool:
        routine = context.routine
        goal = routine.block_at(address)
        onward = {it: self._successors(context, it) for it in routine.blocks if it != goal}
        before: Dict[int, List[int]] = {}
        for start, successors in onward.items():
            for successor in successors:
                before.setdefault(successor, []).append(start)
        leading = reachable([goal or 0], lambda it: before.get(it, ()))

        def is_guard(start: int) -> bool:
            ways = onward.get(start, ())
            is_fork = len(ways) > 1 and not leading.issuperset(ways)
            return is_fork and (by_data_too or not self._tests_only_data(context, start))

        def passing(start: int) -> Sequence[int]:
            return () if is_guard(start) else [it for it in onward.get(start, ()) if it in leading]

        return goal not in reachable([routine.entry], passing)

    def _tests_only_data(self, context: Context, start: int) -> bool:
        """As `if (n > 0)` does, where n is the host's. Then some run can go either way."""
        values, addresses = context.routine.values, context.routine.blocks[start].addresses
        if not addresses or self._at(addresses[-1]).kind != CONDITIONAL:
            return False

        def parts(source: Source) -> List[Source]:
            given = values.inputs(source)[source.kind == sources.RELOADED :]
            return [] if source.kind == sources.LOADED else [it.source for it in given]

        tested = values.after[start][self._at(addresses[-1]).first].source
        leaves = [it for it in reachable([tested], parts) if not parts(it) and it is not NUMBER]
        return all(
            it.kind == sources.ENTRY
            and isinstance(it.place, int)
            and self._is_the_hosts(caller, call, call.state[it.place].source)
            for it in leaves
            for caller, call in context.callers
        )

    def _is_the_hosts(self, caller: Context, call: Call, passed: Source) -> bool:
        """Whether a caller hands on a word of main memory as it is, and untested."""
        return (
            passed.kind == sources.LOADED
            and to.memories(self._pointers.of(caller, passed.inputs[0])) == {to.MAIN}
            and not self._is_guarded(caller, call.address, by_data_too=True)
        )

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
