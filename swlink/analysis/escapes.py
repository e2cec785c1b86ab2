"""What a routine does with the read-only addresses that it forms.

A slave core can load from a table or from a copy of it alike. An escape is any other use, since it
could tell the two apart.
"""

from typing import AbstractSet, Dict, FrozenSet, Iterable, List, NamedTuple, Optional

from swlink.analysis import sources
from swlink.analysis.flow import Flow
from swlink.analysis.liveness import Liveness
from swlink.analysis.routines import Routine
from swlink.analysis.sources import Source, State, Value
from swlink.opcodes import instruction as kinds
from swlink.opcodes.instruction import Instruction
from swlink.system.graphs import reachable

STORED, RETURNED, PASSED = "stored", "returned", "passed to a callee that reads it"
COMPARED = "compared with or subtracted from something that does not move with it"
COMPUTED, WRITTEN = "masked, tested or computed with", "stored through"

# The instructions whose address may be in a value. None stands for a value with none in it.
Origins = FrozenSet[Optional[int]]
PLAIN: Origins = frozenset([None])


class Escape(NamedTuple):
    address: int
    how: str


class Read(NamedTuple):
    """A load through a formed address."""

    address: int
    # Where it always reads, if that is one place.
    target: Optional[int]


class Tie(NamedTuple):
    """Addresses that are compared or subtracted, and so must move together."""

    address: int
    origins: FrozenSet[int]


class Uses:
    def __init__(
        self, routine: Routine, flow: Flow, liveness: Liveness, formers: AbstractSet[int]
    ) -> None:
        """`formers` are the instructions that form a read-only address."""
        self._routine, self._flow, self._liveness = routine, flow, liveness
        self._values = routine.values
        self._origins = self._spread(formers)
        # By origin.
        self.escapes: Dict[int, List[Escape]] = {}
        self.reads: Dict[int, List[Read]] = {}
        self.ties: List[Tie] = []
        for start, block in routine.blocks.items() if self._origins else ():
            for address, instruction, state in self._values.walk(start):
                self._visit(address, instruction, state)
            for callee in block.tail_calls:
                self._leave(block.addresses[-1], callee, self._values.after[start])

    def origins(self, value: Value) -> Origins:
        return self._origins.get(value.source, PLAIN)

    def _spread(self, formers: AbstractSet[int]) -> Dict[Source, Origins]:
        values = self._values
        made = list(values.sources.values())
        first = [it for it in made if it.kind == sources.FORMED and it.address in formers]
        users: Dict[Source, List[Source]] = {}
        for source in made if first else ():
            if source.kind in (sources.MERGED, sources.COMPUTED):
                for value in source.inputs:
                    users.setdefault(value.source, []).append(source)
        reaching: Dict[Source, Origins] = dict.fromkeys(
            reachable(first, lambda it: users.get(it, ())), frozenset()
        )
        reaching.update((source, frozenset([source.address])) for source in first)
        pending = [it for it in reaching if it.kind != sources.FORMED]
        while pending:
            source = pending.pop()
            given = [reaching.get(it.source, PLAIN) for it in source.inputs]
            grown = reaching[source] | self._result(source, given)
            if grown != reaching[source]:
                reaching[source] = grown
                pending += users.get(source, ())
        return reaching

    def _result(self, source: Source, given: List[Origins]) -> Origins:
        if source.kind == sources.MERGED:
            return frozenset().union(*given)
        kind, (first, base, third) = self._flow.at(source.address).kind, given
        if kind == kinds.SELECT:
            return base | third
        if kind == kinds.ADD:
            return (first | base) - PLAIN | (first & base & PLAIN)
        if kind == kinds.SUBTRACT and base <= PLAIN:
            return first
        return PLAIN

    def _escape(self, values: Iterable[Value], address: int, how: str) -> None:
        for origin in filter(None, frozenset().union(*map(self.origins, values))):
            self.escapes.setdefault(origin, []).append(Escape(address, how))

    def _visit(self, address: int, instruction: Instruction, state: State) -> None:
        kind, first, base = instruction.kind, state[instruction.first], state[instruction.base]
        in_first, in_base = self.origins(first), self.origins(base)
        if address in self._flow.marks.roles:
            self._escape([base], address, COMPUTED)
        if kind in (kinds.LOAD, kinds.STORE):
            self._access(address, instruction, state)
        elif kind == kinds.ADD:
            if in_first != PLAIN and (instruction.scale != 1 or in_base != PLAIN):
                self._escape([first, base], address, COMPUTED)
        elif kind == kinds.COMPARE or (kind == kinds.SUBTRACT and in_base != PLAIN):
            if None in in_first | in_base:
                self._escape([first, base], address, COMPARED)
            else:
                self.ties.append(Tie(address, frozenset(filter(None, in_first | in_base))))
        elif kind == kinds.SELECT:
            self._escape([first], address, COMPUTED)
        elif kind not in (kinds.OFFSET, kinds.SUBTRACT):
            used = [
                it
                for it in instruction.named_registers
                if instruction.may_read(it) or kind == kinds.OPAQUE
            ]
            self._escape((state[it] for it in used), address, COMPUTED)
            if instruction.is_call:
                self._call(address, instruction, state)
            elif kind in (kinds.JUMP, kinds.RETURN) and address not in self._routine.jumps:
                self._leave(address, address, state)

    def _access(self, address: int, instruction: Instruction, state: State) -> None:
        base = state[instruction.base]
        if instruction.kind == kinds.STORE:
            self._escape([base], address, WRITTEN)
            self._escape([state[instruction.first]], address, STORED)
        elif address in self._values.accesses:
            read = Read(address, self._values.accesses[address].target.number)
            for origin in filter(None, self.origins(base)):
                self.reads.setdefault(origin, []).append(read)

    def _call(self, address: int, instruction: Instruction, state: State) -> None:
        for register, value in state.items():
            if self.origins(value) != PLAIN and self._may_get_out(address, register):
                self._escape([value], address, PASSED)

    def _may_get_out(self, call: int, register: int) -> bool:
        """To the callee; or past the call, where the values do not follow the register."""
        flow = self._flow
        if register in flow.global_registers or self._liveness.callee_may_read(call, register):
            return True
        is_followed = register in flow.convention.kept and flow.is_saved(
            self._routine.entry, register
        )
        return not is_followed and self._liveness.may_ever_read(call, register)

    def _leave(self, address: int, onward: int, state: State) -> None:
        is_return = self._flow.at(address).kind == kinds.RETURN
        for register, value in state.items():
            if self.origins(value) != PLAIN and (
                register in self._flow.global_registers
                or self._liveness.may_ever_read(onward, register)
            ):
                self._escape([value], address, RETURNED if is_return else PASSED)
