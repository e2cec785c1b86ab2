"""Where a pointer came from, in the user's words: `p->rows[...][...]`."""

from typing import Dict, List, NamedTuple, Optional, Set, Tuple

from swlink.advice import targets as to
from swlink.advice.contexts import Context
from swlink.advice.paths import Named, Step, spell_path
from swlink.advice.pointers import Pointers
from swlink.advice.types import model as types
from swlink.advice.types.locals import Local, Locals, Place
from swlink.analysis import sources
from swlink.analysis.routines import Routine
from swlink.analysis.sources import Source, Value
from swlink.names.demangle import plain_name, without_prefix
from swlink.opcodes.instruction import RESULT, SELECT

_LONGEST_TRAIL = 200
_UNNAMED = {to.STACK: "a buffer on the stack", to.HEAP: "a block from ldm_malloc"}


class Stop(NamedTuple):
    """A value on the way back from an access. The steps lead from it to the access."""

    context: Context
    source: Source
    steps: Tuple[Step, ...]


class Origin(NamedTuple):
    words: str
    # The function that the pointer came from, if it is another.
    giver: str = ""

    @property
    def text(self) -> str:
        return f"{self.words}, from {self.giver}" if self.giver else self.words


class Origins:
    def __init__(self, pointers: Pointers, local_variables: Locals) -> None:
        self._pointers, self._locals, self._program = (
            pointers,
            local_variables,
            pointers.facts.program,
        )
        self._names: Dict[int, Dict[Value, Local]] = {}
        self._frames: Dict[int, List[Tuple[int, Local]]] = {}

    def describe(self, context: Context, target: Value) -> Origin:
        trail = self._trail(context, target)
        words, last = self._spell(trail, context, is_access=True), trail[-1]
        if last.context is context:
            return Origin(words or self._without_names(last))
        function = plain_name(self._program.labels.function(last.context.routine.entry))
        whole = self._spell(trail, last.context, is_access=True)
        if whole and (not words or self._is_a_method(context)):
            return Origin(whole, function)
        return Origin(words or self._without_names(last), function)

    def name(self, context: Context, pointer: Value) -> str:
        """What a pointer points into, as the code that it comes from calls it."""
        trail = self._trail(context, pointer)
        words = (self._spell(trail, it, is_access=False) for it in (trail[-1].context, context))
        regions = {it.region for it in self._pointers.of(context, pointer) if it.region.is_object}
        symbols = sorted(
            filter(None, (self._pointers.variables.name(it) for it in regions if not it.context))
        )
        kinds = {it.kind for it in regions}
        unnamed = _UNNAMED.get(kinds.pop()) if len(kinds) == 1 else None
        fallback = unnamed or self._without_names(
            trail[-1]._replace(steps=trail[-1].steps[:-1])
        ).replace("through", "a pointer from", 1)
        return " or ".join(map(plain_name, symbols)) or next(filter(None, words), fallback)

    def passed_at(self, context: Context, value: Value) -> Optional[int]:
        """The call by which a value left the function that it comes from."""
        trail = self._trail(context, value)
        calls = (
            call.address
            for stop in trail
            for caller, call in stop.context.callers
            if caller is trail[-1].context
        )
        return next(calls, None) if trail[-1].context is not context else None

    def on_stack(self, routine: Routine, offset: int) -> List[Tuple[int, Local]]:
        """The variables that share this place of the frame. The furthest-reaching is first."""
        self._index(routine)
        around = [it for it in self._frames[routine.entry] if 0 <= offset - it[0] < it[1].type.size]
        return sorted(around, key=lambda it: -it[0] - it[1].type.size)

    def _is_a_method(self, context: Context) -> bool:
        return any(it.name == "this" for it in self._names[context.routine.entry].values())

    def _trail(self, context: Context, value: Value) -> List[Stop]:
        trail: List[Stop] = []
        seen: Set[Tuple[Context, Source]] = set()
        later: Tuple[Step, ...] = ()
        step = Step()
        while len(trail) < _LONGEST_TRAIL:
            source, step = value.source, step._replace(offset=step.offset + value.offset)
            seen.add((context, source))
            trail.append(Stop(context, source, (step, *later)))
            choices = self._choices(context, source)
            fresh = [it for it in choices if (it[0], it[1].source) not in seen]
            following = max(
                fresh,
                key=lambda it: (self._merit(*it), it[1].source is not sources.NUMBER),
                default=None,
            )
            is_load = source.kind == sources.LOADED or (
                source.kind == sources.RELOADED and following and following[1] != source.inputs[1]
            )
            if is_load:
                later, step, following = (step, *later), Step(), (context, source.inputs[0])
            elif self._is_indexing(context, source):
                step = step._replace(is_indexed=True)
            if not following:
                break
            context, value = following
        return trail

    def _choices(self, context: Context, source: Source) -> List[Tuple[Context, Value]]:
        if source.kind == sources.ENTRY and isinstance(source.place, int):
            # A proxy hands on what the host packed, so a kernel's parameter is where it starts.
            callers = [] if self._pointers.contexts.is_start(context) else context.callers
            return [(caller, call.state[source.place]) for caller, call in callers]
        if source.kind == sources.RESULT:
            callees = [it for it in context.callees.get(source.address, ()) if not it.is_muted]
            return [
                (it, it.routine.values.handed_over[at][RESULT])
                for it in callees
                for at in it.routine.returns
            ]
        given = list(context.routine.values.inputs(source))
        if source.kind == sources.COMPUTED:
            found = self._pointers.facts.listing.at(source.address)
            given = (
                given[1:] if found.kind == SELECT else given[1:2] if found.scale != 1 else given[:2]
            )
        elif source.kind == sources.RELOADED and self._merit(context, given[1]) > 1:
            given = given[1:]
        return [(context, value) for value in given]

    def _merit(self, context: Context, value: Value) -> int:
        """Main memory is what the report is about, and an object says more than a host's word."""
        regions = [it.region for it in self._pointers.of(context, value)]
        merits = {to.MAIN: 3, to.LOCAL: 2, to.UNKNOWN: 1, to.NUMBER: 0}
        return max((merits[it.memory] + (it.kind == to.GLOBAL) for it in regions), default=0)

    def _is_indexing(self, context: Context, source: Source) -> bool:
        if source.kind == sources.MERGED:
            return sources.UNKNOWN in context.routine.values.leaves(Value(source))
        return (
            source.kind == sources.COMPUTED
            and self._pointers.facts.listing.at(source.address).kind != SELECT
        )

    def _name(self, stop: Stop) -> Optional[Tuple[Named, int]]:
        """With the distance from the variable's value to the stop's source."""
        routine, first = stop.context.routine, stop.steps[0]
        self._index(routine)
        if stop.source is sources.FRAME:
            start, local = next(iter(self.on_stack(routine, first.offset)), (0, None))
            return local and (Named(local.name, local.type, is_object=True), -start)
        if stop.source.kind == sources.FORMED or stop.source is sources.NUMBER:
            (target, *_) = self._pointers.of(stop.context, Value(stop.source, first.offset))
            symbol = (
                self._pointers.variables.name(target.region) if target.region.is_object else None
            )
            kind = self._locals.static(routine.entry, symbol) if symbol else None
            return (
                (
                    Named(plain_name(symbol), kind, is_object=True),
                    (target.offset or 0) - first.offset,
                )
                if symbol
                else None
            )
        local = self._names[routine.entry].get(Value(stop.source))
        return local and (Named(local.name, local.type), 0)

    def _spell(self, trail: List[Stop], context: Context, is_access: bool) -> Optional[str]:
        """From the furthest variable of one context whose type explains every step."""
        partial = None
        named = ((stop, self._name(stop)) for stop in trail[::-1] if stop.context is context)
        for stop, (variable, shift) in ((stop, name) for stop, name in named if name):
            steps = [stop.steps[0]._replace(offset=stop.steps[0].offset + shift), *stop.steps[1:]]
            text, is_whole = spell_path(variable, steps, is_access)
            if is_whole:
                return text
            partial = partial or text
        return partial

    def _without_names(self, last: Stop) -> str:
        source = last.source
        start = "a pointer"
        if source.kind == sources.ENTRY and self._pointers.contexts.is_start(last.context):
            arguments = list(self._pointers.facts.machine.convention.arguments)
            number = arguments.index(source.place) + 1 if source.place in arguments else 0
            start = "the kernel's argument" + (f" {number}" if number > 1 else "")
        elif source is sources.FRAME:
            start, last = "a local variable", last._replace(steps=last.steps[1:])
        elif source.kind == sources.THREAD_LOCAL:
            symbol = self._pointers.facts.symbol_at.get(source.address, 0)
            start = f"the thread-local {plain_name(self._program.symbols.name(symbol)) or 'data'}"
            last = last._replace(steps=last.steps[1:])
        steps = ("indexed" if it.is_indexed else f"{it.offset:+}" for it in last.steps)
        return ", ".join([f"through {start}", *steps])

    def _index(self, routine: Routine) -> None:
        """Which variable has which value, and which lies where in the frame."""
        if routine.entry in self._names:
            return
        names = self._names[routine.entry] = {}
        frame = self._frames[routine.entry] = []
        variables = self._locals.of(
            routine.entry, without_prefix(self._program.labels.function(routine.entry))
        )
        wanted = {place.address or routine.entry for it in variables for place in it.places}
        states = {
            at: state.copy()
            for start in (routine.blocks if variables else ())
            for at, _, state in routine.values.walk(start)
            if at in wanted
        }
        body = list(routine.values.handed_over.values())[:1] or [
            routine.values.after[routine.entry]
        ]
        for local in sorted(variables, key=lambda it: -it.inlining_depth):
            for place in local.places:
                state = (
                    states.get(place.address or routine.entry)
                    if place.offset is None or place.address
                    else body[0]
                )
                value = _value(place, state)
                if place.offset is None and local.type.kind == types.POINTER:
                    names[value] = local
                elif place.offset is not None and value.source is sources.FRAME:
                    frame.append((value.offset, local))
        pointers = {start: local for start, local in frame if local.type.kind == types.POINTER}
        for target, stored in routine.values.accesses.values():
            if stored and target.source is sources.FRAME and target.offset in pointers:
                rival = names.get(stored)
                if not rival or rival.type.target.kind == types.VOID:
                    names[stored] = pointers[target.offset]


def _value(place: Place, state: Optional[sources.State]) -> Value:
    if place.register is None:
        return Value(sources.FRAME, place.offset or 0)
    return state[place.register].plus(place.offset or 0) if state else sources.UNKNOWN
