"""What each value of each context may point to.

The sources of the value analysis are evaluated when first asked for, and again when what they read
has grown. Stores and the runtime's calls are evaluated from the start, since any load may see them.
"""

from collections import deque
from typing import Callable, Deque, Dict, Hashable, Iterable, Iterator, List, Optional, Set, Tuple

from swlink.advice import targets as to
from swlink.advice.cells import POINTER_BYTES, Cells, Span, as_read, span_of
from swlink.advice.contexts import Caller, Context, Contexts
from swlink.advice.targets import (
    ANY_NUMBER,
    ANYWHERE,
    FROM_HOST,
    LOCAL,
    MAIN,
    Region,
    Target,
    Targets,
)
from swlink.advice.variables import Variables
from swlink.analysis import sources
from swlink.analysis.facts import Facts
from swlink.analysis.routines import Call
from swlink.analysis.sources import Source, Value
from swlink.opcodes import instruction as kinds
from swlink.opcodes import runtime

# What is evaluated: a method, and its arguments.
Node = Tuple[Callable[..., Iterable[Target]], Tuple[object, ...]]
_NONE: Targets = frozenset()
# Where stores go whose object cannot be told.
_STRAY, _ALL_OF_IT = ANYWHERE.region, Span(None, None)
# The local addresses that were stored through a pointer of the host's, and anywhere in main memory.
_HOSTS, _MAIN_MEMORY = FROM_HOST.region, Region("main memory")


class Pointers:
    def __init__(self, facts: Facts, contexts: Contexts) -> None:
        self.facts, self.contexts, self.variables = facts, contexts, Variables(facts.program)
        self._at, self._arguments = facts.listing.at, facts.machine.convention.arguments
        self._cells = Cells()
        self._known: Dict[Node, Targets] = {}
        # Dictionaries keep their order. Widening depends on it, and every run must give one answer.
        self._readers: Dict[Hashable, Dict[Node, None]] = {}
        self._pending: Deque[Node] = deque()
        self._queued: Set[Node] = set()
        self._current: Optional[Node] = None
        # Loads that found nothing, and stores that found no object. Once all else has settled,
        # such a load is of memory that was never set, and such a store may go anywhere.
        self._undecided: Dict[Node, None] = {}
        self._given_up: Set[Node] = set()
        self._frames: Dict[int, Dict[Span, List[Value]]] = {}

    def of(self, context: Context, value: Value) -> Targets:
        self.read(context, value)
        self.settle()
        return frozenset(self.read(context, value))

    def argument(self, context: Context, call: Call, position: int) -> Set[Target]:
        return self.read(context, call.state[self._arguments[position]])

    def is_intact(self, context: Context, reload: Source) -> bool:
        """Whether only the routine's own, direct stores reach a slot."""
        slot = reload.inputs[0].offset
        found = self._cells.load(Region(to.STACK, context=context), Span(slot, slot + 8), 8)
        return not any(found) and not any(self._cells.load(_STRAY, _ALL_OF_IT, 8))

    def start(self, method: Callable[..., Iterable[Target]], *arguments: object) -> Targets:
        """What the method yields so far. Its reader runs again when that grows."""
        node = method, arguments
        if node not in self._known:
            self._known[node] = _NONE
            self._wake([node])
        self._watch(node)
        return self._known[node]

    def settle(self) -> None:
        while self._pending or not self._given_up.issuperset(self._undecided):
            if not self._pending:
                waiting = [it for it in self._undecided if it not in self._given_up]
                loads = [it for it in waiting if it[0] == self._evaluate]
                self._given_up.update(loads or waiting)
                self._wake(loads or waiting)
            node = self._current = self._pending.popleft()
            self._queued.remove(node)
            self._undecided.pop(node, None)
            grown = to.widened(self._known[node], node[0](*node[1]))
            self._current = None
            if grown != self._known[node]:
                self._known[node] = grown
                self._wake(self._readers.get(node, ()))

    def read(self, context: Context, value: Value) -> Set[Target]:
        source, offset = value
        if source is sources.FRAME:
            return {Target(Region(to.STACK, context=context), offset, True)}
        if source is sources.NUMBER:
            return {self.variables.settled(to.number(offset))}
        if source.kind == sources.FORMED:
            return {self._formed(context, value)}
        if source is sources.NO_SOURCE:
            return {ANYWHERE}
        found = self.start(self._evaluate, context, source)
        if not offset:
            return set(found)
        return {self.variables.settled(to.add(it, to.number(offset))) for it in found}

    def places(self, targets: Set[Target]) -> Set[Target]:
        """For a value that is used as an address. Alone, a small number is one of the LDM."""
        numbers = to.exact_numbers(targets)
        if numbers and all(0 < it < self.facts.program.ldm.capacity for it in numbers):
            return set(map(self.variables.at, numbers))
        return targets

    def load(self, places: Iterable[Target], width: int, is_reload: bool = False) -> Set[Target]:
        found: Set[Target] = set()
        for place in to.in_order(places):
            memory = place.region.memory
            if memory == LOCAL:
                found |= self._load_local(place, width, is_reload)
            elif memory == MAIN:
                found |= self._load_main(place, width)
            elif memory != to.NUMBER:
                found.add(ANYWHERE if width >= POINTER_BYTES else ANY_NUMBER)
        return found

    def store(
        self, context: Context, places: Set[Target], size: Optional[int], stored: Set[Target]
    ) -> None:
        if not places or not stored:
            return
        if to.memories(places) == {to.UNKNOWN} and all(it.region == to.NUMBERS for it in places):
            places = {ANYWHERE} if self._gives_up() else set()
        for place in to.in_order(places):
            region, span, kept = place.region, span_of(place, size), stored
            if context.is_muted and not (region.context and region.context.is_muted):
                continue
            if region.memory == MAIN:
                span = _ALL_OF_IT
                kept = {it for it in stored if it.region.memory == LOCAL or it == to.CROWD}
                self._put(_MAIN_MEMORY, span, kept)
            elif region.memory == to.UNKNOWN:
                region, span = _STRAY, _ALL_OF_IT
                is_far = any(it.region.memory in (MAIN, to.UNKNOWN) for it in stored)
                kept = {ANYWHERE if is_far else ANY_NUMBER}
            self._put(region, span, kept if region != to.NUMBERS else set())

    def _put(self, region: Region, span: Span, stored: Set[Target]) -> None:
        if stored and self._cells.store(region, span, stored):
            self._wake(self._readers.get(region, ()))

    def _watch(self, what: Hashable) -> None:
        if self._current:
            self._readers.setdefault(what, {})[self._current] = None

    def _wake(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            if node not in self._queued:
                self._queued.add(node)
                self._pending.append(node)

    def _gives_up(self) -> bool:
        if self._current:
            self._undecided[self._current] = None
        return self._current in self._given_up

    def _in_cells(self, region: Region, span: Span, width: int) -> Targets:
        self._watch(region)
        return self._cells.load(region, span, width)

    def _formed(self, context: Context, value: Value) -> Target:
        symbols, source = self.facts.program.symbols, value.source
        near = context.routine.values.formed.get(source.address)
        symbol = self.facts.symbol_at.get(source.address, 0)
        # A named variable's address may be formed with an offset that leaves it.
        if near and near >= sources.FAR and symbols.sizes[symbol]:
            near = symbols.values[symbol]
        return self.variables.settled(self.variables.at(value.offset, near))

    def _evaluate(self, context: Context, source: Source) -> Iterable[Target]:
        given = [self.read(context, it) for it in context.routine.values.inputs(source)]
        if source.kind == sources.ENTRY:
            return self._parameter(context, source)
        if source.kind == sources.MERGED:
            return set().union(*given)
        if source.kind in (sources.LOADED, sources.RELOADED):
            return self._loaded(context, source, given)
        if source.kind == sources.COMPUTED:
            return self._computed(context, source, given)
        if source.kind == sources.RESULT:
            calls = (it for it in context.routine.calls if it.address == source.address)
            return set().union(*(self._result(context, call) for call in calls))
        symbol = self.facts.symbol_at.get(source.address, 0)
        if source.kind == sources.THREAD_LOCAL:
            return [Target(Region(to.THREAD, symbol))]
        home = self.facts.program.symbols.section(symbol)
        place = self.variables.at(self.facts.program.symbols.values[symbol]) if home else ANYWHERE
        return [Target(place.region)]

    def _parameter(self, context: Context, source: Source) -> Set[Target]:
        if isinstance(source.place, sources.Slot) or source.place not in self._arguments:
            return {ANYWHERE}
        found = {FROM_HOST} if context.is_root else set()
        found |= self._passed(context.callers, source.place)
        if self.contexts.is_launched(context):
            # What a proxy has copied byte by byte is still what the host packed.
            found = {
                FROM_HOST if it.region.kind in (to.NUMBER, to.SCRAMBLED) else it for it in found
            }
        if context.is_pointed_at:
            found |= self.start(self._passed_by_pointer, source.place)
        # Such a caller may never call this function at all.
        is_guess = context.is_pointed_at or any(call.callees is None for _, call in context.callers)
        return to.doubted(found) if is_guess else found

    def _passed(self, callers: List[Caller], register: int) -> Set[Target]:
        found = {ANYWHERE for caller, _ in callers if caller.routine.hides_flow}
        return found.union(*(self.read(caller, call.state[register]) for caller, call in callers))

    def _passed_by_pointer(self, register: int) -> Set[Target]:
        return self._passed(self.contexts.pointer_calls, register)

    def _result(self, context: Context, call: Call) -> Set[Target]:
        known = self.contexts.runtime(call)
        if known and known.does in (runtime.ALLOCATE, runtime.ALLOCATE_THE_REST):
            return {Target(Region(to.HEAP, call.address, context=context), 0, True)}
        if known and known.does in (runtime.COPY, runtime.FILL):
            return self.argument(context, call, 0)
        if known:
            return {FROM_HOST if known.does == runtime.ALLOCATE_IN_MAIN else ANY_NUMBER}
        if call.callees is None:
            return to.doubted(set(self.start(self._returned_by_pointer)))
        callees = self.contexts.callees(context, call)
        found = set().union(*(self.start(self._returned, callee) for callee in callees))
        found |= {ANYWHERE} if len(callees) < len(call.callees) else set()
        return to.doubted(found) if any(it.is_shared for it in callees) else found

    def _returned(self, context: Context) -> Iterator[Target]:
        routine = context.routine
        yield from [ANYWHERE] if routine.hides_flow else []
        for address in routine.returns:
            yield from self.read(context, routine.values.handed_over[address][kinds.RESULT])
        for call in routine.calls:
            yield from self._result(context, call) if call.is_tail else ()

    def _returned_by_pointer(self) -> Set[Target]:
        return set().union(
            *(self.start(self._returned, it) for it in self.contexts.pointed_at)
        ) or {ANY_NUMBER}

    def _computed(
        self, context: Context, source: Source, given: List[Set[Target]]
    ) -> Iterable[Target]:
        found, (first, base, third) = self._at(source.address), given
        if found.kind == kinds.SELECT:
            return base | third
        if found.kind == kinds.SUBTRACT and found.first == kinds.SP:
            return [Target(Region(to.VARIABLE_STACK, context=context))]
        if found.scale != 1:
            first = {
                it
                for one in first
                for it in to.compute("multiply", False, one, to.number(found.scale))
            }
        pairs = ((one, other) for one in first for other in base)
        results = (
            it for pair in pairs for it in to.compute(found.operation, found.is_narrow, *pair)
        )
        return set(map(self.variables.settled, results))

    def _loaded(self, context: Context, source: Source, given: List[Set[Target]]) -> Set[Target]:
        width, is_reload = self._at(source.address).width, source.kind == sources.RELOADED
        found = self.load(self.places(given[0]), width, is_reload)
        last = given[1] if is_reload else set()
        if not found and not is_reload and given[0] and self._gives_up():
            found = {
                ANYWHERE
                if to.memories(given[0]) == {to.UNKNOWN} and width >= POINTER_BYTES
                else ANY_NUMBER
            }
        if not context.routine.values.is_private or source.inputs[0].source is not sources.FRAME:
            found |= self._strays(found | last, width)
        # Memory is not followed through time, so what meets there may never have met.
        return to.doubted(found | last) if to.memories(found) - {to.UNKNOWN} else found | last

    def _strays(self, found: Set[Target], width: int) -> Set[Target]:
        """A store whose object is unknown may have changed a length, or a local pointer."""
        strays = self._in_cells(_STRAY, _ALL_OF_IT, width)
        is_changed = ANYWHERE in strays and bool(found) and to.memories(found) != {MAIN}
        return {ANY_NUMBER, *[ANYWHERE] * is_changed} if strays else set()

    def _load_main(self, place: Target, width: int) -> Set[Target]:
        is_variable = place.region.kind == to.GLOBAL
        constant = self.variables.constant(place, width) if is_variable else None
        if constant or width < POINTER_BYTES:
            return {constant or ANY_NUMBER}
        # The host has no LDM pointers, but slave code or an initialiser may have put one there.
        regions = (place.region, _HOSTS) if is_variable else (_MAIN_MEMORY,)
        local = set().union(*(self._in_cells(it, _ALL_OF_IT, width) for it in regions))
        first = self.variables.pointers_in(place.region) if is_variable else ()
        return local.union([FROM_HOST], (it for it in first if it.region.memory == LOCAL))

    def stored_in(self, region: Region, span: Span, width: int = POINTER_BYTES) -> Set[Target]:
        """What stores and copies have put into some bytes of a local object."""
        found, owner = set(self._in_cells(region, span, width)), region.context
        if region.kind == to.STACK and owner:
            for stored, values in self._frame(owner).items():
                for value in values if stored.overlaps(span) else ():
                    found |= as_read(stored, frozenset(self.read(owner, value)), span, width)
        return found

    def _load_local(self, place: Target, width: int, is_reload: bool) -> Set[Target]:
        region, span = place.region, span_of(place, width)
        if is_reload:
            return set(self._in_cells(region, span, width))
        found = self.stored_in(region, span, width)
        if region.kind == to.LDM:
            found.add(ANY_NUMBER)
            found.update(self.variables.pointers_in(region) if width >= POINTER_BYTES else ())
        if region.kind == to.STACK and region.context and (span.stop is None or span.stop > 0):
            found |= self._stack_arguments(region.context, place, width)
        return found

    def _stack_arguments(self, context: Context, place: Target, width: int) -> Set[Target]:
        found = set() if not place.is_exact else {FROM_HOST} if context.is_root else set()
        found |= {ANYWHERE} if context.is_pointed_at and place.is_exact else set()
        through_pointers = context.is_pointed_at and not place.is_exact
        for caller, call in context.callers + (
            self.contexts.pointer_calls if through_pointers else []
        ):
            slots, offset = call.state.slots, (place.offset or 0) - call.depth
            if not place.is_exact or offset in slots:
                values = [slots[offset]] if place.is_exact else list(slots.values())
                if call.is_tail and not place.is_exact:
                    values = [it for at, it in slots.items() if at >= 0]
                    found |= self.start(self._stack_arguments, caller, place, width)
                elif not place.is_exact:
                    found |= self._copied_arguments(caller, call, width)
                passed = frozenset().union(*(self.read(caller, value) for value in values))
                found |= as_read(Span(0, 8), passed, Span(0, 8 if place.is_exact else None), width)
            elif offset < 0:
                found |= self._load_local(
                    Target(Region(to.STACK, context=caller), offset, True), width, False
                )
            else:
                found.add(ANYWHERE)
        return found

    def _copied_arguments(self, caller: Context, call: Call, width: int) -> Set[Target]:
        """memcpy puts a large struct among the arguments, which end at the return address."""
        links = (
            it.target for it in caller.routine.values.accesses.values() if it.stored == sources.LINK
        )
        end = max((it.offset for it in links if it.source is sources.FRAME), default=0)
        if end <= -call.depth:
            return set()
        found = self.stored_in(Region(to.STACK, context=caller), Span(-call.depth, end), width)
        return {it if it.region != to.NUMBERS else ANY_NUMBER for it in found}

    def _frame(self, context: Context) -> Dict[Span, List[Value]]:
        """The routine's direct stores to its own frame, but for the registers that it saves."""
        routine = context.routine
        if routine.entry not in self._frames:
            found = self._frames[routine.entry] = {}
            for address, (target, stored) in routine.values.accesses.items():
                if stored and target.source is sources.FRAME and stored not in routine.values.saved:
                    span = Span(target.offset, target.offset + self._at(address).width)
                    found.setdefault(span, []).append(stored)
        return self._frames[routine.entry]
