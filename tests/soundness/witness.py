"""Holds the analysis to a run: each edge, each claimed value, each bound and each access."""

from collections import Counter
from dataclasses import dataclass, field

from swlink.analysis import sources
from swlink.analysis.flow import SWITCH
from swlink.analysis.routines import Routine
from swlink.opcodes.instruction import SP

MASK = (1 << 64) - 1
YIELDED = (sources.LOADED, sources.COMPUTED, sources.RESULT)


@dataclass
class Activation:
    routine: Routine
    at_entry: list
    # The word that it ran last, and all that each of its words has yielded.
    last: int = 0
    yielded: dict = field(default_factory=dict)
    is_tail_call: bool = False


class Witness:
    """`step` is given each slave instruction's address, and the registers before it."""

    def __init__(self, facts):
        self.facts, self.stack = facts, []
        self.false = set()
        self.checked = Counter()
        # By kernel: how deep its stack went.
        self.depths = Counter()
        self._claims, self._kernel = {}, None

    def step(self, address, registers):
        self._arrive(address, registers)
        top, first = self.stack[-1], self.stack[0]
        if top.routine.entry in self.facts.entries.kernels and not self._kernel:
            self._kernel = top.routine.entry
        depth = first.at_entry[SP] - registers[SP]
        self.depths[self._kernel] = max(self.depths[self._kernel], depth)
        if not top.routine.hides_flow:
            self._check_values(top, address, registers)
        top.last = address

    def finish(self):
        for stack in self.facts.kernel_stacks:
            self.checked["bounds"] += not stack.doubts and stack.kernel in self.depths
            if not stack.doubts and stack.size < self.depths[stack.kernel]:
                self.false.add(f"a bound of {stack.size} for {self.depths[stack.kernel]} bytes")
        return sorted(self.false)

    def _enter(self, address, registers, is_tail_call=False):
        routine = self.facts.routines.at(self.facts.flow.entry(address))
        self.stack.append(Activation(routine, list(registers), is_tail_call=is_tail_call))

    def _arrive(self, address, registers):
        if not self.stack:
            self._kernel = None
            return self._enter(address, registers)
        top = self.stack[-1]
        routine, last = top.routine, top.last
        call = next((it for it in routine.calls if it.address == last), None)
        is_call = self.facts.listing.at(last).is_call
        self.checked["edges"] += 1
        if not is_call and self._is_edge(routine, last, address):
            return None
        if call and self._may_call(routine, call, address):
            return self._enter(address, registers, call.is_tail)
        if is_call:
            # Host code is not traced, so a call of it seems to go straight on.
            if address != last + 4:
                self._doubted(routine, f"the call at {last:#x} went to {address:#x}")
                self._enter(address, registers)
            return None
        if routine.hides_flow and address in self.facts.flow.part(last):
            return None
        if last not in routine.returns and not call:
            self._doubted(routine, f"the word at {last:#x} went to {address:#x}")
        return self._return(address, registers)

    def _is_edge(self, routine, last, address):
        block = routine.blocks.get(routine.block_at(last))
        if block is None or last != block.addresses[-1]:
            return address == last + 4
        cases = routine.jumps[SWITCH] if SWITCH in block.successors else ()
        return address in block.successors or address in cases

    def _may_call(self, routine, call, address):
        graph, entry = self.facts.graph, self.facts.flow.entry(address)
        if call.callees is not None:
            return entry in call.callees
        if graph.launches(routine.entry):
            return self.stack[0].routine.entry in self.facts.entries.kernels[entry].proxies
        return entry in graph.pointer_targets

    def _return(self, address, registers):
        """To the caller, or by longjmp or an exception to a function further up."""
        left = self.stack.pop()
        while left.is_tail_call:
            left = self.stack.pop()
        if not self.stack:
            return self._arrive(address, registers)
        if address == self.stack[-1].last + 4:
            return None
        while self.stack and not (
            address in self.facts.flow.part(self.stack[-1].last)
            or self.stack[-1].routine.block_at(address)
        ):
            self.stack.pop()
        if not any(stack.doubts for stack in self.facts.kernel_stacks):
            self.false.add(f"the stack was unwound to {address:#x} with no doubt")
        if not self.stack:
            raise StopIteration
        top = self.stack[-1]
        is_pad = address in self.facts.flow.pads(top.last)
        if not is_pad and not self.facts.listing.at(address - 4).is_call:
            self._doubted(top.routine, f"a jump from another function went to {address:#x}")
        # Which activation of a recursion it is cannot be told.
        if sum(it.routine is top.routine for it in self.stack) > 1:
            raise StopIteration
        top.last = top.last if is_pad else address - 4
        return None

    def _doubted(self, routine, what):
        if not routine.hides_flow:
            self.false.add(what)

    def _check_values(self, top, address, registers):
        if top.last:
            found = self.facts.listing.at(top.last)
            result = (27 if found.result == 23 else 0) if found.is_call else found.result
            if result < len(registers):
                top.yielded.setdefault(top.last, set()).add(registers[result])
        for register, (source, offset) in self._claims_of(top.routine).get(address, ()):
            actual = registers[register]
            if source is sources.FRAME:
                holds = actual == top.at_entry[SP] + offset
            elif source.kind == sources.ENTRY:
                holds = (
                    actual == top.at_entry[source.register] + offset & MASK or source.register == 27
                )
            elif source.kind in YIELDED:
                holds = actual - offset & MASK in top.yielded.get(
                    source.address, [actual - offset & MASK]
                )
            else:
                holds = actual == offset & MASK
            self.checked["values"] += 1
            if not holds:
                self.false.add(f"${register} at {address:#x} is not {source.kind} + {offset:#x}")

    def _claims_of(self, routine):
        """All at the start of a block and after a call; between them, those that are new."""
        if routine.entry not in self._claims:
            claims = self._claims[routine.entry] = {}
            for start in routine.blocks:
                known = set()
                for address, found, state in routine.values.walk(start):
                    now = {it for it in state.items() if it[0] < 31 and _is_checked(it[1])}
                    claims[address], known = now - known, set() if found.is_call else now
        return self._claims[routine.entry]


def _is_checked(value):
    kinds = (sources.ENTRY, *YIELDED)
    return value.number is not None or value.source is sources.FRAME or value.source.kind in kinds
