"""The most that each kernel holds of the LDM heap at one time, and what it does not give back."""

from typing import Dict, FrozenSet, List, Mapping, NamedTuple, Optional, Sequence, Set, Tuple

from swlink.advice.mistakes import Mistake
from swlink.advice.reach import Reach
from swlink.advice.run import data
from swlink.advice.run.activation import Activation, LibraryCall
from swlink.advice.run.calls import Run
from swlink.advice.run.data import BLOCK, Region
from swlink.advice.run.scope import RunScope
from swlink.advice.walk import Walk
from swlink.analysis.facts import Facts
from swlink.opcodes import runtime

VARIABLE_SIZE = "an ldm_malloc whose size is not constant"
TAKES_THE_REST = "a call that takes all of the free heap"
NOT_FREED = "an ldm_malloc that may run again before its block is freed"
NOT_SEEN = "a call that is not followed, and may lead to ldm_malloc"
LONG_JUMP = "a setjmp, to which a longjmp may return past an ldm_free"
HEAP_FUNCTIONS = (*runtime.ALLOCATORS, runtime.FREE, runtime.FREE_ALL, runtime.MEASURE)


class Heap(NamedTuple):
    size: int = 0
    # What is proved to be needed; and in the functions that use the heap, at each of their calls.
    least: int = 0
    least_at: Mapping[Activation, Mapping[int, int]] = {}
    # The most blocks that it holds at once.
    blocks: int = 0
    # Why there is no bound, and where. `size` is then the part that is known.
    cause: Optional[str] = None
    address: int = 0
    # The ldm_malloc of a block that it may still hold at its end.
    leak: Optional[int] = None


class _Held(NamedTuple):
    """At most this many bytes, in some of these blocks."""

    size: int = 0
    blocks: FrozenSet[Region] = frozenset()
    # What is held on every path: the bytes, and the blocks.
    least: int = 0
    certain: FrozenSet[Region] = frozenset()
    # Blocks that were freed below one that is still held. No later block is trusted to fit there.
    holes: FrozenSet[Region] = frozenset()
    # Pairs of a block that is held, and a block or a hole that was there before it.
    above: FrozenSet[Tuple[Region, Region]] = frozenset()
    # Some path here has seen an ldm_malloc return null.
    was_refused: bool = False


def measure_heaps(facts: Facts, scope: RunScope, run: Run, reach: Reach) -> Dict[int, Heap]:
    users, heaps = reach.leading_to(filter(_uses_the_heap, reach.usage)), {}
    for kernel in facts.entries.kernels:
        walk = _HeapWalk(users, facts.graph.may_throw)
        for start in filter(users.__contains__, run.starts[kernel]):
            held, _ = walk.through(start, _Held())
            if held and held.blocks:
                walk.heap = walk.heap._replace(leak=min(block.key[-1] for block in held.blocks))
        # One that asks what is free, or asks again when it is refused, may do with less.
        least_at = {} if walk.adapts else walk.least_at
        least = max((size for at in least_at.values() for size in at.values()), default=0)
        heaps[kernel] = walk.heap._replace(least=least, least_at=least_at)
        if scope.is_cut_short and kernel in scope.allocating:
            heaps[kernel] = heaps[kernel]._replace(cause=NOT_SEEN, address=kernel)
    return heaps


def with_declared(measured: Dict[int, Heap], declared: Dict[int, int]) -> Dict[int, Heap]:
    """A declared size stands for what has no bound, and is at least what is proved."""
    heaps, kept = dict(measured), {}
    for kernel in heaps.keys() & declared.keys():
        size = max(heaps[kernel].least, declared[kernel])
        heaps[kernel] = heaps[kernel]._replace(size=size, least=size, cause=None)
        if heaps[kernel].leak:
            kept[kernel] = size
    # What a kernel is declared to keep may be there when any other runs.
    for kernel, heap in heaps.items() if kept else ():
        others = sum(size for keeper, size in kept.items() if keeper != kernel)
        heaps[kernel] = heap._replace(size=heap.size + others)
    return heaps


def _uses_the_heap(activation: Activation) -> bool:
    calls = activation.library_calls.values()
    return bool(activation.may_allocate) or any(it.function.does in HEAP_FUNCTIONS for it in calls)


class _HeapWalk(Walk[_Held]):
    def __init__(self, users: Set[Activation], may_throw: bool) -> None:
        super().__init__(may_throw)
        self._users, self.heap = users, Heap()
        self._sizes: Dict[Region, List[int]] = {}
        self.least_at: Dict[Activation, Dict[int, int]] = {}
        self.adapts = False

    def join(self, one: _Held, other: _Held) -> _Held:
        return _Held(
            size=max(one.size, other.size),
            blocks=one.blocks | other.blocks,
            least=min(one.least, other.least),
            certain=one.certain & other.certain,
            holes=one.holes | other.holes,
            above=one.above | other.above,
            was_refused=one.was_refused or other.was_refused,
        )

    def enters(self, callee: Activation) -> bool:
        return callee in self._users

    def lose_track(self, address: int, state: _Held) -> _Held:
        self._lose_bound(NOT_SEEN, address)
        return state._replace(least=0)

    def step(self, activation: Activation, address: int, state: _Held) -> _Held:
        after = self._after(activation, address, state)
        known = self.least_at.setdefault(activation, {})
        known[address] = min(after.least, known.get(address, after.least))
        return after

    def _after(self, activation: Activation, address: int, state: _Held) -> _Held:
        call = activation.library_calls.get(address)
        does = call.function.does if call else None
        if address in activation.may_allocate:
            return self.lose_track(address, state)
        if does == runtime.RETURN_TWICE:
            self._lose_bound(LONG_JUMP, address)
        elif does == runtime.ALLOCATE_THE_REST:
            self._lose_bound(TAKES_THE_REST, address)
        elif does == runtime.MEASURE:
            self.adapts = True
        elif does == runtime.FREE_ALL:
            return _Held()
        elif call and does == runtime.ALLOCATE:
            return self._take(call, address, state)
        elif call and does == runtime.FREE:
            return self._give_back(call, state)
        return state

    def cross(self, activation: Activation, block: int, to: int, state: _Held) -> _Held:
        """Where the result of an ldm_malloc is null, there is no block to free."""
        tested = activation.tests.get(block)
        place = data.exact_place(tested)
        if place and place.region in state.blocks and tested == data.Pointer((place,)):
            if activation.condition(block, to) == "if zero":
                return _without(state, place.region)._replace(least=0, was_refused=True)
        return state

    def _lose_bound(self, cause: str, address: int) -> None:
        if not self.heap.cause:
            self.heap = self.heap._replace(cause=cause, address=address)

    def _take(self, call: LibraryCall, address: int, held: _Held) -> _Held:
        block, sizes = data.targets(call.result)[0].region, data.numbers(call.arguments[0])
        if not sizes or sizes[0] < 0:
            self._lose_bound(VARIABLE_SIZE, address)
            sizes = []
        self._sizes[block] = sizes
        self.adapts |= held.was_refused
        if block in held.blocks | held.holes:
            self._lose_bound(NOT_FREED, address)
            return held
        blocks = held.blocks | {block}
        size = min(held.size + max(sizes, default=0), self._most(blocks))
        held = held._replace(
            size=size,
            blocks=blocks,
            least=held.least + min(sizes, default=0),
            certain=held.certain | {block},
            above=held.above.union((block, lower) for lower in held.blocks | held.holes),
        )
        self.heap = self.heap._replace(
            size=max(self.heap.size, size + self._most(held.holes)),
            blocks=max(self.heap.blocks, len(blocks | held.holes)),
        )
        return held

    def _most(self, blocks: FrozenSet[Region]) -> int:
        return sum(max(self._sizes[block], default=0) for block in blocks)

    def _give_back(self, call: LibraryCall, held: _Held) -> _Held:
        """Only the start of a block that is held, with that block's size, gives room back."""
        pointer, sizes = call.arguments[0], data.numbers(call.arguments[1])
        places = data.targets(pointer)
        named = {
            it.region for it in places if it.region in self._sizes and it == data.Place(it.region)
        }
        # Buffers that are swapped have one size. The lowest leaves the worst hole.
        blocks = sorted(named & held.blocks, key=lambda it: (len(_below(held, it)), it))
        is_clear = len(named) == len(places) and all(self._sizes[it] == sizes for it in named)
        # Null stands for a block that was not taken. If it surely was, null frees nothing.
        may_be_null = isinstance(pointer, data.Pointer) and data.NULL in pointer.places
        if not is_clear or not blocks or (may_be_null and blocks[0] in held.certain):
            return held._replace(least=0)
        rest = _without(held._replace(holes=held.holes | {blocks[0]}), blocks[0])
        freed = 0 if may_be_null else min(sizes, default=0)
        return rest._replace(
            size=min(max(held.size - freed, 0), self._most(rest.blocks)),
            least=max(held.least - max(sizes, default=held.least), 0),
        )


def _below(held: _Held, block: Region) -> List[Region]:
    return [lower for upper, lower in held.above if upper == block]


def _without(held: _Held, block: Region) -> _Held:
    """The holes that no other block lies above go with it."""
    above = frozenset(pair for pair in held.above if pair[0] != block)
    return held._replace(
        blocks=held.blocks - {block},
        certain=held.certain - {block},
        holes=held.holes.intersection(lower for _, lower in above),
        above=above,
    )


def wrong_free(call: LibraryCall, registers: Sequence[int]) -> Optional[Mistake]:
    """`registers` are those of a call's arguments."""
    if call.function.does != runtime.FREE:
        return None
    places, sizes = data.targets(call.arguments[0]), data.numbers(call.arguments[1])
    if all(map(_is_no_block, places)):
        cause = "ldm_free gets {0}, which is no block from ldm_malloc"
        return Mistake(cause, "pass the pointer that ldm_malloc returned", registers[:1])
    asked = sorted({it.region.size if it.region.kind == BLOCK else 0 for it in places})
    if sizes and all(asked) and set(asked).isdisjoint(sizes):
        cause = f"ldm_free is given {sizes[0]} bytes for a block of {asked[0]}"
        taken = places[0].region.key[-1]
        return Mistake(cause, "pass the size that was asked for at {at}", registers[1:2], taken)
    return None


def _is_no_block(place: data.Place) -> bool:
    if place.region.kind == BLOCK:
        return place.spread == data.EXACT and place.offset != 0
    return place.region.kind in data.OBJECTS
