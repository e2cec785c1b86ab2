"""The most that each kernel holds of the LDM heap at one time."""

from heapq import heappop, heappush
from typing import Dict, FrozenSet, List, NamedTuple, Optional, Set, Tuple

from swlink.advice import targets as to
from swlink.advice.contexts import Context
from swlink.advice.direct import Direct
from swlink.advice.origins import Origins
from swlink.advice.pointers import Pointers
from swlink.advice.targets import Region
from swlink.analysis.routines import Call
from swlink.analysis.sources import Value
from swlink.opcodes import runtime
from swlink.system.graphs import reachable

ALLOCATORS = (runtime.ALLOCATE, runtime.ALLOCATE_THE_REST)
VARIABLE_SIZE = "an ldm_malloc whose size is not constant"
SIZE_IN_MEMORY = "an ldm_malloc whose size is read from memory that a pointer may change"
NOT_FREED = "an ldm_malloc that may run again before its block is freed"
THROUGH_A_POINTER = "an ldm_malloc that is called through a pointer"
NOT_SEEN = "code that is not seen, and may call ldm_malloc"
LONG_JUMP = "what may be a longjmp, past an ldm_free"
_DEEPEST_CALL = 100


class Heap(NamedTuple):
    # No bound if there is a cause.
    size: int = 0
    cause: Optional[str] = None
    address: int = 0


class Held(NamedTuple):
    """At most this many bytes, in some of these blocks."""

    size: int = 0
    blocks: FrozenSet[Region] = frozenset()


class Outcome(NamedTuple):
    """Of a call."""

    # None if it does not return.
    returning: Optional[Held]
    # The most that it holds at any time, which is what an exception out of it may leave.
    throwing: Held


class _NoBound(Exception):
    def __init__(self, cause: str, address: int) -> None:
        self.cause, self.address = cause, address


def _larger(one: Held, other: Held) -> Held:
    return Held(max(one.size, other.size), one.blocks | other.blocks)


def _either(one: Optional[Held], other: Optional[Held]) -> Optional[Held]:
    return _larger(one, other) if one and other else one or other


class Heaps:
    def __init__(self, pointers: Pointers, origins: Origins) -> None:
        self._is_direct = Direct(pointers, origins).is_direct
        self._pointers, self._contexts = pointers, pointers.contexts
        self._peak = 0
        self._sizes: Dict[Region, List[int]] = {}
        self._outcomes: Dict[Tuple[Context, Held], Outcome] = {}
        self._open: List[Context] = []
        self._users = reachable(filter(self._uses_heap, self._contexts.all), self._callers)

    def of(self, kernel: int) -> Heap:
        self._peak, self._outcomes, self._open = 0, {}, []
        try:
            for context in filter(self._contexts.is_start, self._contexts.of.get(kernel, ())):
                self._run(context, Held())
        except _NoBound as doubt:
            return Heap(self._peak, doubt.cause, doubt.address)
        return Heap(self._peak)

    def _uses_heap(self, context: Context) -> bool:
        known = self._pointers.facts.program.runtime.get(context.routine.entry)
        called = map(self._contexts.runtime, self._contexts.calls(context))
        return any(it and it.does in (*ALLOCATORS, runtime.FREE) for it in (known, *called))

    def _callers(self, context: Context) -> List[Context]:
        callers = context.callers + (self._contexts.pointer_calls if context.is_pointed_at else [])
        return [caller.context for caller in callers]

    def _run(self, context: Context, held: Held) -> Outcome:
        if context not in self._users:
            return Outcome(held, held)
        if (context, held) not in self._outcomes:
            self._open.append(context)
            self._outcomes[context, held] = self._follow(context, held)
            self._open.pop()
        return self._outcomes[context, held]

    def _follow(self, context: Context, start: Held) -> Outcome:
        routine, leaving, most = context.routine, None, start
        calls: Dict[Optional[int], List[Call]] = {}
        for call in sorted(self._contexts.calls(context), key=lambda it: (it.address, it.is_tail)):
            calls.setdefault(routine.block_at(call.address), []).append(call)
        returning = set(map(routine.block_at, routine.returns))
        before: Dict[int, Optional[Held]] = {routine.entry: start}
        pending = [routine.entry]
        while pending:
            block = heappop(pending)
            held, thrown = before[block], None
            for call in calls.get(block, ()):
                if held:
                    after, thrown = self._call(context, call, held)
                    most = _larger(most, thrown)
                    leaving, held = (
                        (_either(leaving, after), held) if call.is_tail else (leaving, after)
                    )
            leaving = _either(leaving, held) if block in returning else leaving
            for successor in routine.blocks[block].successors:
                if successor not in routine.blocks[block].pads:
                    arriving = held and self._on_edge(context, block, successor, held)
                else:
                    arriving = thrown if self._pointers.facts.graph.may_throw else held
                joined = _either(before.get(successor), arriving)
                if joined != before.get(successor):
                    before[successor] = joined
                    heappush(pending, successor)
        return Outcome(leaving, most)

    def _on_edge(self, context: Context, block: int, successor: int, held: Held) -> Optional[Held]:
        """While the heap has room, no result of ldm_malloc is null."""
        addresses = context.routine.blocks[block].addresses
        branch = self._pointers.facts.listing.at(addresses[-1]) if addresses else None
        if (
            not branch
            or branch.operation not in ("if zero", "unless zero")
            or not branch.displacement
        ):
            return held
        is_null = (successor == addresses.stop) == (branch.operation == "unless zero")
        tested = context.routine.values.after[block][branch.first]
        forms = {
            (it.region.kind, it.offset, it.is_exact) for it in self._pointers.of(context, tested)
        }
        is_a_block = forms == {(to.HEAP, 0, True)} and self._is_direct(context, tested)
        return None if is_null and is_a_block else held

    def _call(self, context: Context, call: Call, held: Held) -> Outcome:
        known = self._contexts.runtime(call)
        first, second = (
            call.state[it] for it in self._pointers.facts.machine.convention.arguments[:2]
        )
        if known and known.does in ALLOCATORS:
            block = Region(to.HEAP, call.address, context=context)
            sizes = self._sizes[block] = to.exact_numbers(self._pointers.of(context, first))
            if not sizes or sizes[0] < 0 or known.does != runtime.ALLOCATE:
                raise _NoBound(VARIABLE_SIZE, call.address)
            if not self._is_direct(context, first):
                raise _NoBound(SIZE_IN_MEMORY, call.address)
            if block in held.blocks:
                raise _NoBound(NOT_FREED, call.address)
            self._peak = max(self._peak, held.size + sizes[-1])
            taken = Held(held.size + sizes[-1], held.blocks | {block})
            return Outcome(taken, taken)
        if known and known.does == runtime.FREE:
            sizes = to.exact_numbers(self._pointers.of(context, second))
            return Outcome(self._release(context, first, sizes, held), held)
        callees = self._contexts.callees(context, call)
        after = None if callees and len(callees) == len(call.callees or callees) else held
        most = held
        for callee in callees:
            allocator = self._pointers.facts.program.runtime.get(callee.routine.entry)
            if allocator and allocator.does in ALLOCATORS:
                raise _NoBound(THROUGH_A_POINTER, call.address)
            if callee in self._open or len(self._open) > _DEEPEST_CALL:
                raise _NoBound(NOT_FREED, call.address)
            returning, throwing = self._run(callee, held)
            after, most = _either(after, returning), _larger(most, throwing)
        return Outcome(after, most)

    def _release(self, context: Context, pointer: Value, sizes: List[int], held: Held) -> Held:
        """Only the start of a block that is held, with that block's size, gives room back."""
        targets = self._pointers.of(context, pointer)
        starts = {it.region for it in targets if it.region.kind == to.HEAP and it[1:] == (0, True)}
        others: Set[Region] = {it.region for it in targets} - starts
        blocks = sorted(starts & held.blocks, key=lambda it: it.start)
        each = {tuple(self._sizes.get(it, ())) for it in starts}
        is_one = len(starts) == 1 and others <= {to.NUMBERS}
        # Buffers that are swapped have one size, so it does not matter which is freed first.
        is_any = len(each) == 1 and not others
        if not blocks or not (is_one or is_any) or sizes != self._sizes[blocks[0]]:
            return held
        rest = held.blocks - {blocks[0]}
        freed = sizes[0]
        return Held(min(max(held.size - freed, 0), sum(self._sizes[it][-1] for it in rest)), rest)
