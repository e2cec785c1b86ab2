"""Whether a word can run in a context. `move(a, b, is_put)` makes only one of its two calls."""

from typing import Callable, Dict, Iterator, List, NamedTuple, Optional, Sequence, Set

from swlink.advice import targets as to
from swlink.advice.contexts import Context
from swlink.advice.pointers import Pointers
from swlink.analysis import sources
from swlink.analysis.flow import SWITCH
from swlink.analysis.routines import Call
from swlink.analysis.sources import NUMBER, Source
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

# Asked of the block that ends in a fork.
_ForkTest = Callable[[Context, int], bool]


class _Place(NamedTuple):
    context: Context
    address: int
    # Whether the code there has the values in question, and so may test them.
    has_values: bool


class Feasible:
    def __init__(self, pointers: Pointers) -> None:
        self._pointers, self._at = pointers, pointers.facts.listing.at
        self._blocks: Dict[Context, Set[int]] = {}

    def can_run(self, context: Context, address: int) -> bool:
        """On a path from a kernel's start that no known value rules out."""

        def callers(each: Context) -> List[Context]:
            return [it for it, call in each.callers if self._is_open(it, call.address)]

        above = reachable([context], callers) if self._is_open(context, address) else ()
        return any(it.is_root or it.is_pointed_at for it in above)

    def is_unguarded(
        self, context: Context, address: int, call: Optional[int], is_stored: bool
    ) -> bool:
        """Whether some values get to a word, past no test that may keep just them away.

        Any test may do that after the `call` that passes them, or if they are stored in a variable.
        Elsewhere only a test of an address may.
        """

        def passes(place: _Place) -> bool:
            is_guard = self._may_sort_values if place.has_values else self._tests_address
            return not self._is_guarded(place.context, place.address, is_guard)

        def callers(place: _Place) -> Iterator[_Place]:
            for caller, (at, *_) in place.context.callers if passes(place) else ():
                yield _Place(caller, at, place.has_values and at != call)

        return any(
            (it.context.is_root or it.context.is_pointed_at)
            and not (call and it.has_values)
            and passes(it)
            for it in reachable([_Place(context, address, bool(call) or is_stored)], callers)
        )

    def _tests_address(self, context: Context, start: int) -> bool:
        """Or is a switch, whose cases are not ruled out one by one."""
        return start == SWITCH or to.ADDRESS_TEST in self._tested(context, start)

    def _may_sort_values(self, context: Context, start: int) -> bool:
        return not self._tests_only_data(context, start)

    def _is_guarded(self, context: Context, address: int, counts: _ForkTest) -> bool:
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
            return is_fork and counts(context, start)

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
        return all(self._is_data(context, it) for it in leaves)

    def _is_data(self, context: Context, source: Source) -> bool:
        register = source.place
        if source.kind == sources.ENTRY and isinstance(register, int):
            return all(
                self._is_the_hosts(it, call, call.state[register].source)
                for it, call in context.callers
            )
        return not context.callers and self._is_from_main(context, source)

    def _is_from_main(self, context: Context, source: Source) -> bool:
        is_loaded = source.kind == sources.LOADED
        return is_loaded and to.memories(self._pointers.of(context, source.inputs[0])) == {to.MAIN}

    def _is_the_hosts(self, caller: Context, call: Call, passed: Source) -> bool:
        """Whether a caller hands on a word of main memory as it is, and untested."""
        if not self._is_from_main(caller, passed):
            return False
        return not self._is_guarded(caller, call.address, lambda *_: True)

    def _is_open(self, context: Context, address: int) -> bool:
        routine = context.routine
        if context not in self._blocks:
            self._blocks[context] = reachable(
                [routine.entry], lambda it: self._successors(context, it)
            )
        return routine.block_at(address) in self._blocks[context]

    def _tested(self, context: Context, start: int) -> to.Targets:
        """Empty if the block does not end in a test that is understood."""
        addresses = context.routine.blocks[start].addresses
        branch = self._at(addresses[-1]) if addresses else None
        if not branch or branch.kind != CONDITIONAL or branch.operation not in _BRANCHES:
            return frozenset()
        return self._pointers.of(context, context.routine.values.after[start][branch.first])

    def _successors(self, context: Context, start: int) -> Sequence[int]:
        block, tested = context.routine.blocks[start], self._tested(context, start)
        if not tested:
            return block.successors
        last = block.addresses[-1]
        branch = self._at(last)
        # The address of a variable is not null. One from the heap may be.
        is_address = all(it.region.is_object and it.region.kind != to.HEAP for it in tested)
        numbers = [8] if is_address else to.exact_numbers(tested)
        taken = {_BRANCHES[branch.operation](it) for it in numbers} or {True, False}
        onward = [branch.target(last) if it else last + 4 for it in taken]
        return [it for it in block.successors if it in onward]
