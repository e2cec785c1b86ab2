"""The one walk backward: from a pointer to where it came from, through variables and calls."""

from typing import Dict, List, NamedTuple, Optional, Sequence, Set, Tuple

from swlink.advice.paths import Hop
from swlink.advice.reach import Reach
from swlink.advice.run.activation import Activation
from swlink.analysis import sources
from swlink.analysis.facts import Facts
from swlink.analysis.routines import Routine
from swlink.analysis.sources import FRAME, Source, Value
from swlink.opcodes import instruction as kinds
from swlink.system.graphs import reachable

# How an address changes from one turn of the innermost loop to the next.
FIXED, IN_ORDER, SCATTERED = "fixed", "in order", "scattered"
_LONGEST_TRAIL, _DEEPEST_LOOK, _MOST_STORES = 200, 12, 8
# What a value is most likely to be, in rising order.
_INDEX, _UNTOLD, _POINTER, _ADDRESS = range(4)


class Stop(NamedTuple):
    """A value on the way back. The hops lead from it to the pointer, with loads between them."""

    routine: Routine
    source: Source
    hops: Tuple[Hop, ...]


class Provenance(NamedTuple):
    # From the pointer to its root.
    trail: List[Stop]
    # The calls by which it was passed down, the innermost first.
    calls: List[Tuple[Activation, int]]
    # Whether the root is a parameter of a kernel.
    is_from_launch: bool

    @property
    def formed(self) -> Optional[int]:
        """The address in main memory that its own routine makes it from, by adding an index."""
        routine, source, hops = self.trail[-1]
        is_address = source.kind in (sources.FORMED, sources.NUMBER.kind)
        is_own = len(hops) == 1 and all(stop.routine is routine for stop in self.trail)
        return hops[0].offset if is_address and is_own and hops[0].offset >= sources.FAR else None


class Provenances:
    def __init__(self, facts: Facts, reach: Reach, launched: Set[Activation]) -> None:
        self._at, self._reach, self._launched = facts.listing.at, reach, launched
        self._ranks: Dict[Source, int] = {}

    def of(self, routine: Routine, activation: Optional[Activation], value: Value) -> Provenance:
        """With no activation, the walk stays in the routine."""
        trail: List[Stop] = []
        calls: List[Tuple[Activation, int]] = []
        # The callees whose results are being followed.
        entered: List[Tuple[Activation, int]] = []
        seen: Set[Tuple[Optional[Activation], Source]] = set()
        hop = Hop()
        later: Tuple[Hop, ...] = ()
        while len(trail) < _LONGEST_TRAIL:
            source = value.source
            hop = Hop(hop.offset + value.offset, hop.is_indexed)
            seen.add((activation, source))
            trail.append(Stop(routine, source, (hop, *later)))
            choices = [
                it for it in self.operands(routine, source) if (activation, it.source) not in seen
            ]
            if source.kind == sources.LOADED and not choices:
                hop, later, value = Hop(), (hop, *later), source.inputs[0]
            elif choices:
                hop = Hop(hop.offset, hop.is_indexed or self._is_indexing(routine, source))
                value = max(choices, key=lambda it: self._rank(routine, it, 0))
            elif source.kind == sources.ENTRY and activation and activation not in self._launched:
                call = entered.pop() if entered else self._reach.caller.get(activation)
                state = call and call[0].routine.values.handed_over.get(call[1])
                if not call or not state:
                    break
                if len(calls) == len({stop.routine for stop in trail}) - 1:
                    calls.append(call)
                activation, routine, value = call[0], call[0].routine, state[source.register]
            elif source.kind == sources.RESULT and activation:
                callees = [
                    it for it in activation.callees.get(source.address, ()) if it.routine.returns
                ]
                if not callees:
                    break
                entered.append((activation, source.address))
                activation, routine = callees[0], callees[0].routine
                value = routine.values.handed_over[routine.returns[0]][kinds.RESULT]
            else:
                break
        is_parameter = trail[-1].source.kind == sources.ENTRY
        return Provenance(trail, calls, is_parameter and activation in self._launched)

    def operands(self, routine: Routine, source: Source) -> Sequence[Value]:
        """What a value is made from. For a reload from the frame, that is what was stored there."""
        if source.kind == sources.LOADED:
            return routine.values.stored_in_slot(source)[:_MOST_STORES]
        if source.kind == sources.COMPUTED:
            instruction = self._at(source.address)
            if instruction.kind == kinds.SELECT:
                return source.inputs[1:]
            if instruction.kind == kinds.SUBTRACT:
                return source.inputs[:1]
            return source.inputs[:2] if instruction.scale == 1 else source.inputs[1:2]
        return source.inputs

    def pattern(self, routine: Routine, address: int) -> str:
        """With no loop of its own, what a routine computes counts as changing."""
        loops, values = routine.loops_around(address), routine.values

        def is_inside(instruction: int) -> bool:
            return not loops or routine.block_at(instruction) in loops[-1]

        def is_reload(source: Source) -> bool:
            return source.kind == sources.LOADED and source.inputs[0].source is FRAME

        def parts(source: Source) -> List[Source]:
            if not source.address or not is_inside(source.address):
                return []
            given = self.operands(routine, source) if is_reload(source) else source.inputs
            return [value.source for value in given]

        def changes(source: Source) -> bool:
            if not source.address or not is_inside(source.address):
                return False
            if is_reload(source):
                stores = values.slot_stores.get(source.inputs[0].offset, ())
                return bool(loops) and any(map(is_inside, stores))
            is_arbitrary = source.kind in (sources.MERGED, sources.RESULT)
            return is_arbitrary or (source.kind == sources.COMPUTED and not loops)

        made_from = reachable([values.accesses[address].target.source], parts)
        if not any(map(changes, made_from)):
            return FIXED
        loads = [it for it in made_from if it.kind == sources.LOADED and is_inside(it.address)]
        indices = reachable([load.inputs[0].source for load in loads], parts)
        return SCATTERED if any(map(changes, indices)) else IN_ORDER

    def _is_indexing(self, routine: Routine, source: Source) -> bool:
        if source.kind == sources.MERGED:
            return sources.UNKNOWN in routine.values.leaves(Value(source))
        if source.kind == sources.LOADED:  # `p++`, where p is kept in the frame
            stored = self.operands(routine, source)
            return any(it.offset and it.source.inputs[:1] == source.inputs[:1] for it in stored)
        return source.kind == sources.COMPUTED and self._at(source.address).kind != kinds.SELECT

    def _rank(self, routine: Routine, value: Value, depth: int) -> int:
        source = value.source
        if source is FRAME or source.kind == sources.FORMED or (value.number or 0) >= sources.FAR:
            return _ADDRESS
        if source not in self._ranks:
            self._ranks[source] = _INDEX  # while it is open: a counter is made of itself
            self._ranks[source] = self._find_rank(routine, source, depth)
        return self._ranks[source]

    def _find_rank(self, routine: Routine, source: Source, depth: int) -> int:
        if source is sources.NUMBER:
            return _INDEX
        if source is sources.NO_SOURCE or depth > _DEEPEST_LOOK:
            return _UNTOLD
        if source.kind == sources.LOADED and self._at(source.address).width < 8:
            return _INDEX
        if source.kind == sources.COMPUTED:
            instruction = self._at(source.address)
            is_sum = instruction.kind in (kinds.ADD, kinds.SUBTRACT, kinds.SELECT)
            if instruction.is_narrow or not (is_sum or instruction.operation in ("and not", "or")):
                return _INDEX
        ranks = [self._rank(routine, it, depth + 1) for it in self.operands(routine, source)]
        return max(ranks, default=_POINTER)
