"""What a routine does with each address that it forms.

A slave core can load from a table or from a copy of it alike. An escape is a use that could tell
the two apart. The address of the frame is followed in the same way: while it does not escape, no
other code can see the spill slots.
"""

from typing import AbstractSet, Dict, Iterable, List, NamedTuple, Optional, Set

from swlink.analysis.flow import Flow
from swlink.analysis.liveness import PRESERVED, Liveness
from swlink.analysis.values import FRAME, SLOTS, State, Value, Values, is_slot, slots_in
from swlink.opcodes.instruction import (
    ADD,
    COMPARE,
    GP,
    JUMP,
    LOAD,
    OFFSET,
    RETURN,
    SELECT,
    SP,
    STORE,
    SUBTRACT,
    ZERO,
    Instruction,
)

STORED, RETURNED, PASSED = "stored", "returned", "passed to a callee that reads it"
KEPT_FOR_HANDLER = "kept across a call that may throw"
COMPARED = "compared with or subtracted from something that does not move with it"
COMPUTED, WRITTEN = "masked, tested or computed with", "stored through"


class Escape(NamedTuple):
    address: int
    how: str


class Read(NamedTuple):
    """A load through an address that the routine formed."""

    address: int
    # With the displacement added.
    target: Value


class Tie(NamedTuple):
    """Addresses that are compared or subtracted, and so must move together."""

    address: int
    origins: AbstractSet[int]


class Uses:
    def __init__(self, values: Values, flow: Flow, liveness: Liveness) -> None:
        self._values, self._flow, self._liveness = values, flow, liveness
        # By origin.
        self.escapes: Dict[int, List[Escape]] = {}
        self.formed: Dict[int, int] = {}
        self.reads: List[Read] = []
        self.ties: List[Tie] = []
        # The calls that are made while a slot is in use, and the functions that it goes on to.
        self.calls_over_slots: List[int] = []
        self.tail_calls: Set[Optional[int]] = set()
        self.touches_callers_frame = False
        for address, found, state in values.walk():
            self._visit(address, found, state)
        for start, block in values.routine.blocks.items():
            for callee in block.tail_calls:
                self._go_on(block.addresses[-1], callee, values.after(start))

    @property
    def exposes_frame(self) -> bool:
        return (
            FRAME in self.escapes or self._values.routine.is_wild or self._values.has_probing_loop
        )

    def _escape(self, values: Iterable[Optional[Value]], address: int, how: str) -> None:
        for value in filter(None, values):
            for origin in value.origins:
                self.escapes.setdefault(origin, []).append(Escape(address, how))

    def _visit(self, address: int, found: Instruction, state: State) -> None:
        kind, first, base = found.kind, state.get(found.first), state.get(found.base)
        if kind == OFFSET:
            if base and base.is_exact:
                self.formed[address] = base.number + found.displacement
        elif kind in (LOAD, STORE):
            self._access(address, found, state)
        elif kind == ADD:
            if first and first.origins and (found.scale != 1 or (base and base.origins)):
                self._escape([first, base], address, COMPUTED)
        elif kind == COMPARE or (kind == SUBTRACT and base and base.origins):
            origins = [value.origins for value in (first, base) if value and value.origins]
            if len(origins) == 2 and min(origins[0] | origins[1]) >= 0:
                self.ties.append(Tie(address, origins[0] | origins[1]))
            else:
                self._escape([first, base], address, COMPARED)
        elif kind == SELECT:
            self._escape([first], address, COMPUTED)
        elif kind != SUBTRACT:
            read = (state[it] for it in state if not is_slot(it) and found.may_read(it))
            self._escape(read, address, COMPUTED)
            if found.is_call:
                self._call(address, state)
            elif kind in (JUMP, RETURN):
                self._leave(address, state)

    def _access(self, address: int, found: Instruction, state: State) -> None:
        base = state.get(found.base)
        stored = state.get(found.first) if found.kind == STORE else None
        if base and base.stack_offset is not None:
            self._access_frame(address, found, state, base.number + found.displacement)
            offset = base.number + found.displacement
            is_spill = found.width >= 8 and not offset & 7 and offset < 0
            if stored and is_spill and self._values.follows_spills and FRAME not in stored.origins:
                return
        elif base and base.origins:
            if found.kind == STORE or FRAME in base.origins:
                self._escape([base], address, WRITTEN)
            if found.kind == LOAD:
                target = base._replace(number=base.number + found.displacement)
                self.reads.append(Read(address, target))
        self._escape([stored], address, STORED)

    def _access_frame(self, address: int, found: Instruction, state: State, offset: int) -> None:
        self.touches_callers_frame |= offset + found.width > 0
        for key in slots_in(state, offset, offset + found.width):
            is_whole = offset <= key - SLOTS <= offset + found.width - 8
            if not is_whole or (found.kind == LOAD and key - SLOTS != offset):
                self._escape([state[key]], address, COMPUTED)

    def _call(self, address: int, state: State) -> None:
        if any(map(is_slot, state)):
            self.calls_over_slots.append(address)
        liveness, has_handlers = self._liveness, self._values.routine.has_handlers
        for key, value in _addresses(state).items():
            if not is_slot(key) and liveness.callee_may_read(address, key):
                self._escape([value], address, PASSED)
            elif has_handlers and not (key in PRESERVED and FRAME in value.origins):
                if is_slot(key) or liveness.survives(address, key):
                    self._escape([value], address, KEPT_FOR_HANDLER)

    def _leave(self, address: int, state: State) -> None:
        flow = self._flow
        if flow.is_switch(address) or address in flow.callees:
            return
        is_return = flow.is_return(address)
        if not is_return:
            self.tail_calls.add(None)
        for key, value in _addresses(state).items():
            if is_slot(key):
                continue
            if not is_return and self._liveness.callee_may_read(address, key):
                self._escape([value], address, PASSED)
            elif (is_return or key in PRESERVED) and self._liveness.caller_may_read(address, key):
                self._escape([value], address, RETURNED)

    def _go_on(self, address: int, callee: int, state: State) -> None:
        self.tail_calls.add(callee)
        liveness, frame = self._liveness, state.get(SP)
        for key, value in _addresses(state).items():
            if is_slot(key):
                if not frame or frame.stack_offset != 0:
                    self._escape([value], address, PASSED)
            elif liveness.may_read(callee, key):
                self._escape([value], address, PASSED)
            elif liveness.passes(callee, key) and liveness.caller_may_read(address, key):
                self._escape([value], address, RETURNED)


def _addresses(state: State) -> State:
    """Those that a callee or caller must not see: a formed address, or the frame's, out of $30."""
    return {
        key: value
        for key, value in state.items()
        if value.origins
        and key != ZERO
        and (max(value.origins) >= 0 or (FRAME in value.origins and key not in (SP, GP)))
    }
