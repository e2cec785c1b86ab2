"""Whether a value is made without memory that a pointer could write.

The analysis of pointers may miss a store. A bound on the heap must not rest on that, so it
uses only values that come through registers, constants, and variables whose address nothing has.
"""

from typing import Dict, Iterator, List, Optional, Set, Tuple

from swlink.advice import targets as to
from swlink.advice.contexts import Context
from swlink.advice.origins import Origins
from swlink.advice.pointers import Pointers
from swlink.advice.types import model as types
from swlink.analysis import sources
from swlink.analysis.routines import Call, Routine
from swlink.analysis.sources import FRAME, Source, Value
from swlink.opcodes.instruction import ADD, OFFSET, RESULT, SP
from swlink.opcodes.runtime import ALLOCATE
from swlink.system.graphs import reachable

# None stands for whatever memory may hold.
Part = Optional[Tuple[Context, Source]]


class Direct:
    def __init__(self, pointers: Pointers, origins: Origins) -> None:
        self._pointers, self._origins, self._contexts = pointers, origins, pointers.contexts
        self._facts = pointers.facts
        self._taken: Dict[int, Set[int]] = {}

    def is_direct(self, context: Context, value: Value) -> bool:
        start: List[Part] = [(context, value.source)]
        return None not in reachable(start, lambda it: self._parts(*it) if it else ())

    def _parts(self, context: Context, source: Source) -> Iterator[Part]:
        routine, register = context.routine, source.place
        if source.kind == sources.ENTRY:
            if (
                not isinstance(register, int)
                or register not in self._facts.flow.convention.arguments
            ):
                yield None
                return
            through_pointers = self._contexts.pointer_calls if context.is_pointed_at else []
            for caller, call in context.callers + through_pointers:
                yield caller, call.state[register].source
        elif source.kind == sources.RESULT:
            for call in routine.calls:
                yield from (
                    self._results(context, call, set()) if call.address == source.address else ()
                )
        elif source.kind in (sources.LOADED, sources.RELOADED):
            yield from self._loaded(context, source)
        else:
            yield from ((context, it.source) for it in routine.values.inputs(source))

    def _results(self, context: Context, call: Call, seen: Set[Context]) -> Iterator[Part]:
        known = self._contexts.runtime(call)
        if known:
            yield from [] if known.does == ALLOCATE else [None]
            return
        for callee in set(self._contexts.callees(context, call)) - seen:
            seen.add(callee)
            routine = callee.routine
            yield from (
                (callee, routine.values.handed_over[it][RESULT].source) for it in routine.returns
            )
            for onward in routine.calls:
                yield from self._results(callee, onward, seen) if onward.is_tail else ()

    def _loaded(self, context: Context, source: Source) -> Iterator[Part]:
        routine, place, at = context.routine, source.inputs[0], self._facts.listing.at
        if place.source is FRAME and self._is_own(routine, place.offset):
            stop = place.offset + at(source.address).width
            for address, (target, stored) in routine.values.accesses.items():
                if stored and target.source is FRAME:
                    if target.offset < stop and place.offset < target.offset + at(address).width:
                        yield context, stored.source
            return
        regions = [it.region for it in self._pointers.of(context, place)]
        is_constant = all(
            it.kind == to.GLOBAL and self._facts.marks.is_read_only(it.start) for it in regions
        )
        yield (context, place.source) if is_constant else None

    def _is_own(self, routine: Routine, offset: int) -> bool:
        """Where others see the frame, only debug information shows a variable to be apart."""
        if offset >= 0 or routine.values.is_private:
            return offset < 0
        variables = self._origins.on_stack(routine, offset)
        is_single = all(
            at == offset and it.type.kind in (types.SCALAR, types.POINTER) for at, it in variables
        )
        is_apart = bool(variables) and is_single and not self._has_nested_function(routine)
        return is_apart and offset not in self._addresses_taken(routine)

    def _has_nested_function(self, routine: Routine) -> bool:
        """It reaches several variables from one address, which it gets in a spare register."""
        convention, liveness = self._facts.flow.convention, self._facts.routines.liveness
        usual = {SP, *convention.arguments, *convention.kept}
        return any(
            value.source is FRAME
            and register not in usual
            and liveness.callee_may_read(call.address, register)
            for call in routine.calls
            for register, value in call.state.registers.items()
        )

    def _addresses_taken(self, routine: Routine) -> Set[int]:
        if routine.entry not in self._taken:
            steps = (it for start in routine.blocks for it in routine.values.walk(start))
            sums = ((it, state) for _, it, state in steps if it.kind in (OFFSET, ADD))
            terms = ((state[it.first], state[it.base].plus(it.displacement)) for it, state in sums)
            self._taken[routine.entry] = {
                one.offset + other.offset
                for one, other in terms
                if FRAME in (one.source, other.source)
            }
        return self._taken[routine.entry]
