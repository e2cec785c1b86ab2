"""Every load and store that goes to main memory, or that may."""

from typing import Dict, Iterator, List, NamedTuple, Optional, Set, Tuple

from swlink.advice.naming import Namer, Origin
from swlink.advice.provenance import Provenance, Provenances
from swlink.advice.reach import UNUSED, Reach, Usage
from swlink.advice.run import data
from swlink.advice.run.activation import Activation, Touch
from swlink.advice.run.data import LOCAL, MAIN, UNKNOWN
from swlink.analysis import sources
from swlink.analysis.facts import Facts
from swlink.analysis.loads import GOT
from swlink.analysis.routines import Routine
from swlink.elf.image import SHF_WRITE
from swlink.elf.record import BLOCK
from swlink.elf.relocations import GPREL16, GPRELLOW
from swlink.elf.symbols import STT_SECTION
from swlink.names.demangle import plain_name, plain_names
from swlink.opcodes.instruction import GP, LOAD, SP, STORE, ZERO

# The kinds, beside GOT. For all but the last, the routine itself forms the address.
CONSTANT, TABLE, GLOBAL, POINTER = "constant", "table", "global", "pointer"
_MOST_GIVERS = 2


class MainAccess(NamedTuple):
    address: int
    kind: str
    # MAIN, or UNKNOWN if it could not be proved local.
    memory: str
    is_store: bool
    symbol: Optional[str]
    origin: Origin
    usage: Usage
    pattern: Optional[str] = None
    # Of the variable that it names, or 0.
    size: int = 0


class _Met(NamedTuple):
    """An access that is not local in some activations. Those that reach main memory come first."""

    memory: str
    activations: List[Activation]


class AccessFinder:
    def __init__(self, facts: Facts, reach: Reach, provenances: Provenances, namer: Namer) -> None:
        """`facts` are of the code as it was linked. What a patch has moved is left out."""
        self._facts, self._program = facts, facts.program
        self._reach, self._provenances, self._namer = reach, provenances, namer
        self._edits = facts.program.record.made_by if facts.program.record else {}
        self._usages = {**reach.in_libraries(), **reach.by_routine()}

    def find(self) -> List[MainAccess]:
        met = self._met_in_the_run()
        # One run of the demangler for all.
        plain_names(map(self._program.labels.function, self._usages))
        plain_names(map(self._program.symbols.name, set(self._facts.symbol_at.values()) - {0}))
        accesses = list(self._got_loads())
        listed: Set[int] = set(self._edits)
        for routine in self._routines_that_name_data():
            for address, formed in self._formed_accesses(routine):
                listed.add(address)
                if address not in self._edits and not self._is_moved(routine, address):
                    is_store = self._facts.listing.at(address).kind == STORE
                    accesses.append(
                        self._formed(routine, address, formed, met.get((address, is_store)))
                    )
        for (address, is_store), where in met.items():
            if address not in listed:
                accesses.append(self._through_pointer(address, is_store, where))
        return sorted(accesses, key=lambda access: (access.address, access.is_store))

    def _met_in_the_run(self) -> Dict[Tuple[int, bool], _Met]:
        main: Dict[Tuple[int, bool], List[Activation]] = {}
        unknown: Dict[Tuple[int, bool], List[Activation]] = {}
        for activation in self._reach.usage:
            for address, touch in self._touches(activation):
                memories = data.memories(touch.target)
                if memories != {LOCAL}:
                    # What is in main memory on one path only may never be so in a run.
                    sort = main if memories == {MAIN} else unknown
                    sort.setdefault((address, touch.is_store), []).append(activation)
        return {
            key: _Met(MAIN if key in main else UNKNOWN, main.get(key, []) + unknown.get(key, []))
            for key in [*main, *unknown]
        }

    def _touches(self, activation: Activation) -> Iterator[Tuple[int, Touch]]:
        for address, touches in activation.touches.items():
            yield from ((address, touch) for touch in touches)
        # Where the flow is not known, only $30 is sure to point to the stack.
        for part in activation.routine.parts if activation.routine.hides_flow else ():
            for address in part:
                instruction = self._facts.listing.at(address)
                is_access = instruction.kind == STORE or (
                    instruction.kind == LOAD and instruction.result != ZERO
                )
                if is_access and instruction.base != SP and address not in self._facts.load_at:
                    yield address, Touch(data.ANYTHING, 0, instruction.kind == STORE)

    def _usage_in(self, routine: Routine, address: int) -> Usage:
        kernels, depth = self._usages.get(routine.entry, UNUSED)
        return Usage(kernels, depth + len(routine.loops_around(address)))

    def _got_loads(self) -> Iterator[MainAccess]:
        for address, load in self._facts.load_at.items():
            if load.form == GOT and address not in self._edits:
                symbol = self._symbol(address, load.value)
                origin = Origin(f"the address of {plain_name(symbol) if symbol else 'a constant'}")
                usage = self._usage_in(self._facts.routines.holding(address), address)
                yield MainAccess(address, GOT, MAIN, False, symbol, origin, usage)

    def _routines_that_name_data(self) -> List[Routine]:
        facts, code = self._facts, self._program.code
        naming = [address for address in facts.load_at if address not in code.call_loads]
        naming += (row[0] for row in code.relocations([GPRELLOW, GPREL16]))
        if not facts.marks.has_relocations:
            naming += facts.listing.where(lambda it: it.base == GP and it.result != GP)
        routines = {facts.routines.holding(address) for address in naming}
        return sorted(routines, key=lambda routine: routine.entry)

    def _formed_accesses(self, routine: Routine) -> Iterator[Tuple[int, Provenance]]:
        for address, (target, stored) in routine.values.accesses.items():
            is_prefetch = not stored and self._facts.listing.at(address).result == ZERO
            if target.source is not sources.FRAME and not is_prefetch:
                source = self._provenances.of(routine, None, target)
                if source.formed and self._place(routine, source):
                    yield address, source

    def _place(self, routine: Routine, source: Provenance) -> Optional[int]:
        """With a negative index, the sum can lie outside the section that is meant."""
        guesses = (source.formed, routine.values.formed.get(source.trail[-1].source.address))
        place = next((it for it in guesses if it and self._program.elf.holding(it)), None)
        return None if place is None or self._program.ldm.holds(place) else place

    def _is_moved(self, routine: Routine, address: int) -> bool:
        """On every path, since on another it may have a pointer that did not move."""
        if not self._program.record or not self._program.record.blocks:
            return False
        origins = self._facts.uses(routine).origins(routine.values.accesses[address].target)
        return all(self._edits.get(origin or 0) == BLOCK for origin in origins)

    def _formed(
        self, routine: Routine, address: int, source: Provenance, met: Optional[_Met]
    ) -> MainAccess:
        place = self._place(routine, source) or 0
        home, label = self._program.elf.holding(place), self._program.labels.holding(place)
        kind = TABLE if source.trail[-1].hops[0].is_indexed else CONSTANT
        symbol = self._symbol(source.trail[-1].source.address, place)
        origin = Origin(plain_name(symbol) if symbol else "a constant")
        if met and symbol and not self._facts.is_runtime(routine.entry):
            origin = self._namer.access(source)
        return MainAccess(
            address=address,
            kind=GLOBAL if home and home.flags & SHF_WRITE else kind,
            memory=MAIN,
            is_store=self._facts.listing.at(address).kind == STORE,
            symbol=symbol,
            origin=origin,
            usage=self._usage_in(routine, address),
            pattern=self._provenances.pattern(routine, address) if met else None,
            size=label.size if label else 0,
        )

    def _through_pointer(self, address: int, is_store: bool, met: _Met) -> MainAccess:
        routine, usage = met.activations[0].routine, UNUSED
        for activation in met.activations:
            usage = usage.merged(self._reach.at(activation, address))
        origin, pattern = Origin("in code that cannot be followed"), None
        if not routine.hides_flow:
            first, *others = (
                self._origin(it, address, is_store) for it in met.activations[:_MOST_GIVERS]
            )
            givers = dict.fromkeys(it.giver for it in (first, *others) if it.giver)
            origin = first._replace(giver=" or ".join(givers))
        if address in routine.values.accesses and met.memory == MAIN:
            pattern = self._provenances.pattern(routine, address)
        return MainAccess(address, POINTER, met.memory, is_store, None, origin, usage, pattern)

    def _origin(self, activation: Activation, address: int, is_store: bool) -> Origin:
        routine, call = activation.routine, activation.library_calls.get(address)
        if not call:
            access = routine.values.accesses.get(address)
            target = access.target if access else sources.UNKNOWN
            is_shared = len(self._reach.kernels(self._reach.usage[activation])) > 1
            return self._namer.access(self._provenances.of(routine, activation, target), is_shared)
        # memcpy writes through its first argument, and reads through its second.
        position = 1 if len(activation.touches[address]) > 1 and not is_store else 0
        state = routine.values.handed_over.get(address) or sources.State()
        pointer = state[self._facts.machine.convention.arguments[position]]
        name = self._namer.pointee(self._provenances.of(routine, activation, pointer))
        return Origin(f"{name}, by {plain_name(self._program.labels.function(call.entry))}")

    def _symbol(self, former: int, place: Optional[int]) -> Optional[str]:
        symbols, symbol = self._program.symbols, self._facts.symbol_at.get(former)
        if symbol and symbols.kind(symbol) != STT_SECTION:
            if not symbols.name(symbol).startswith((".", "$")):
                return symbols.name(symbol)
        return self._program.labels.symbol(place) if place else None
