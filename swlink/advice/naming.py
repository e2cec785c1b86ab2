"""Where a pointer came from, in the user's words: `p->rows[...][...]`."""

from typing import Dict, List, NamedTuple, Optional, Tuple

from swlink.advice.paths import Named, spell_path
from swlink.advice.provenance import Provenance, Stop
from swlink.advice.run import data
from swlink.advice.run.memory import Layout
from swlink.advice.run.statics import Statics
from swlink.advice.types import model as types
from swlink.advice.types.locals import Local, Locals, Location
from swlink.analysis import sources
from swlink.analysis.facts import Facts
from swlink.analysis.routines import Routine
from swlink.analysis.sources import FRAME, State, Value
from swlink.names.demangle import plain_name, without_prefix
from swlink.opcodes.instruction import SP


class Origin(NamedTuple):
    words: str
    # The function that the pointer came from, if it is another.
    giver: str = ""

    @property
    def text(self) -> str:
        return f"{self.words}, from {self.giver}" if self.giver else self.words


class _Variables(NamedTuple):
    """Of one routine."""

    # The pointers that are kept in registers, by their values.
    by_value: Dict[Value, Local]
    # Those in the frame, each with its offset.
    in_frame: List[Tuple[int, Local]]


class Namer:
    def __init__(self, facts: Facts, statics: Statics, debug_locals: Locals) -> None:
        self._facts, self._program = facts, facts.program
        self._statics, self._locals = statics, debug_locals
        self._variables: Dict[int, _Variables] = {}

    def access(self, source: Provenance, is_shared: bool = False) -> Origin:
        """In the words of its own function, unless only those of the giver tell.

        With `is_shared`, other kernels get there in the same way.
        """
        own, root = source.trail[0].routine, source.trail[-1].routine
        words = self._spell(source.trail, own, is_access=True)
        if root is own:
            return Origin(words or self._without_names(source))
        givers = self._spell(source.trail, root, is_access=True)
        if givers and (not words or self._is_a_method(own)):
            words = givers
        giver = plain_name(self._program.labels.function(root.entry))
        if source.is_from_launch and is_shared:
            giver = "its kernel"
        return Origin(words or self._without_names(source), giver)

    def pointee(self, source: Provenance) -> str:
        """What a pointer points into, as the code that it comes from calls it."""
        trail, root = source.trail, source.trail[-1]
        for routine in (root.routine, trail[0].routine):
            words = self._spell(trail, routine, is_access=False)
            if words:
                return words
        if root.source is FRAME and len(root.hops) == 1:
            return "a buffer on the stack"
        shorter = source._replace(trail=[root._replace(hops=root.hops[:-1])])
        return self._without_names(shorter).replace(
            "through ", "a pointer from " if root.hops[1:] else "", 1
        )

    def on_stack(self, routine: Routine, offset: int) -> List[Tuple[int, Local]]:
        """The variables that share this place of the frame. The furthest-reaching is first."""
        variables = self._of(routine).in_frame
        around = [(start, it) for start, it in variables if 0 <= offset - start < it.type.size]
        return sorted(around, key=lambda pair: -pair[0] - pair[1].type.size)

    def frame_layout(self, routine: Routine) -> Layout:
        single, several = set(), []
        for start, variable in self._of(routine).in_frame:
            if variable.type.kind in (types.SCALAR, types.POINTER):
                single.add(start - start % 8)
            else:
                several.append(range(start - 7, start + (variable.type.size or -start)))
        return Layout({it for it in single if not any(it in span for span in several)}, several)

    def _is_a_method(self, routine: Routine) -> bool:
        by_value, in_frame = self._of(routine)
        return any(it.name == "this" for it in (*by_value.values(), *dict(in_frame).values()))

    def _spell(self, trail: List[Stop], routine: Routine, is_access: bool) -> Optional[str]:
        """From the furthest variable of one routine whose type explains every hop."""
        partial = None
        for stop in reversed(trail):
            named = self._name(stop) if stop.routine is routine else None
            if named:
                variable, shift = named
                hops = [stop.hops[0]._replace(offset=stop.hops[0].offset + shift), *stop.hops[1:]]
                text, is_whole = spell_path(variable, hops, is_access)
                if is_whole:
                    return text
                partial = partial or text
        return partial

    def _name(self, stop: Stop) -> Optional[Tuple[Named, int]]:
        """With the distance from the variable's value to the stop's source."""
        routine, source, hops = stop
        if source is FRAME:
            for start, local in self.on_stack(routine, hops[0].offset):
                return Named(local.name, local.type, is_object=True), -start
            return None
        if source.kind == sources.FORMED or source is sources.NUMBER:
            return self._static(stop)
        variable = self._of(routine).by_value.get(Value(source))
        if source.kind == sources.LOADED and source.inputs[0].source is FRAME:
            kept = (it for _, it in self.on_stack(routine, source.inputs[0].offset))
            variable = next((it for it in kept if it.type.kind == types.POINTER), variable)
        return variable and (Named(variable.name, variable.type), 0)

    def _static(self, stop: Stop) -> Optional[Tuple[Named, int]]:
        address, symbol = stop.hops[0].offset, self._facts.symbol_at.get(stop.source.address, 0)
        pointer = self._statics.at(address, symbol)
        if stop.source is sources.LDM_START:
            pointer = data.Pointer((self._statics.in_ldm(address),))
        place = data.targets(pointer)[0]
        name = self._statics.name(place.region)
        if not name:
            return None
        kind = self._locals.static(stop.routine.entry, name)
        return Named(plain_name(name), kind, is_object=True), place.offset - address

    def _without_names(self, source: Provenance) -> str:
        routine, root, hops = source.trail[-1]
        start, callee = "a pointer", None
        if root.kind == sources.RESULT:
            callee = next((it.callees for it in routine.calls if it.address == root.address), None)
        if callee:
            start = f"what {plain_name(self._program.labels.function(callee[0]))} returned"
        elif root.kind == sources.ENTRY:
            start = self._parameter(routine, root.register, source.is_from_launch)
        elif root is FRAME:
            start, hops = "a local variable", hops[1:]
        elif root.kind == sources.THREAD_LOCAL:
            name = self._program.symbols.name(self._facts.symbol_at.get(root.address, 0))
            start, hops = f"the thread-local {plain_name(name) or 'data'}", hops[1:]
        elif root is sources.LDM_START:
            start, hops = "an LDM variable", hops[1:]
        steps = ("indexed" if hop.is_indexed else f"{hop.offset:+}" for hop in hops)
        return ", ".join([f"through {start}", *steps])

    def _parameter(self, routine: Routine, register: int, is_a_kernels: bool) -> str:
        """Without -g, sw5cc still names the parameters, though it gives them no types."""
        arguments = list(self._facts.machine.convention.arguments)
        if register not in arguments:
            return "a pointer"
        position, symbol = arguments.index(register), self._program.labels.function(routine.entry)
        names = self._locals.parameter_names(routine.entry, without_prefix(symbol))
        if position < len(names) and names[position]:
            return names[position]
        if is_a_kernels:
            return f"the kernel's argument {position + 1}" if position else "the kernel's argument"
        return "a pointer"

    def _of(self, routine: Routine) -> _Variables:
        if routine.entry not in self._variables:
            name = without_prefix(self._program.labels.function(routine.entry))
            self._variables[routine.entry] = _place_variables(
                routine, self._locals.of(routine.entry, name)
            )
        return self._variables[routine.entry]


def _place_variables(routine: Routine, variables: List[Local]) -> _Variables:
    """Which variable has which value, and which lies where in the frame."""
    placed = _Variables({}, [])
    if not variables:
        return placed
    values = routine.values
    wanted = {place.address or routine.entry for it in variables for place in it.places}
    states = {
        address: State(state)
        for start in set(map(routine.block_at, wanted))
        if start is not None
        for address, _, state in values.walk(start)
        if address in wanted
    }
    # A place that holds for the whole function counts from the frame as the body has it.
    in_body = min(
        [*values.handed_over.values(), *values.after.values()],
        key=lambda state: state[SP].offset if state[SP].source is FRAME else 0,
    )
    for variable in sorted(variables, key=lambda it: -it.inlining_depth):
        for place in variable.places:
            is_fixed = place.offset is not None and not place.address
            value = _value(
                place, in_body if is_fixed else states.get(place.address or routine.entry)
            )
            if place.offset is None and variable.type.kind == types.POINTER:
                placed.by_value[value] = variable
            elif place.offset is not None and value.source is FRAME:
                placed.in_frame.append((value.offset, variable))
    return placed


def _value(place: Location, state: Optional[State]) -> Value:
    if place.register is None:
        return Value(FRAME, place.offset or 0)
    return state[place.register].plus(place.offset or 0) if state else sources.UNKNOWN
