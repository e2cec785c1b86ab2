"""The instructions that could tell a moved address from the old one, or see the frame."""

from typing import Dict, Iterator, NamedTuple, Optional, Set, Tuple

from swlink.opcodes import instruction as kinds
from swlink.opcodes.instruction import GP, SP, Instruction
from swlink.verify.gp import Gp
from swlink.verify.paths import Paths
from swlink.verify.reads import KEPT_BY_CALLEES, Reads
from swlink.verify.tracing import ANYTHING, FRAME, Held, Place, State, Trace, slots_at


class Sighting(NamedTuple):
    address: int
    held: Held


class Manner(NamedTuple):
    """How a function treats the stack."""

    shows_frame: bool
    uses_callers_frame: bool
    # None through a pointer.
    tail_calls: Set[Optional[int]]


class Tracer:
    def __init__(self, paths: Paths, gp: Gp) -> None:
        self.paths, self._view, self._gp = paths, paths.view, gp
        self._reads = Reads(paths, {})
        self._manners: Dict[int, Manner] = {}

    def trace(self, group: Tuple[int, ...], shifts: Dict[int, int]) -> Trace:
        is_private = not self._manner(group).shows_frame and not self.paths.has_handlers(group)
        looks_up = self._may_look_up if is_private else None
        return Trace(self.paths, self._reads, self._gp, group, shifts, looks_up)

    def _may_look_up(self, call: int) -> bool:
        seen, pending = set(), [self.paths.callees.get(call)]
        while pending:
            entry = pending.pop()
            if entry is None or entry not in self._view.words:
                return True
            leaks, reaches_up, tail_calls = self._manner(self.paths.group(entry))
            if leaks or reaches_up:
                return True
            seen.add(entry)
            pending += tail_calls - seen
        return False

    def _manner(self, group: Tuple[int, ...]) -> Manner:
        if group[0] not in self._manners:
            paths = self.paths
            trace = Trace(paths, self._reads, self._gp, group, {}, lambda _: False)
            leaks = any(FRAME in it.held.shifts for it in self.sightings(trace))
            reaches_up = False
            tail_calls: Set[Optional[int]] = set()
            for address, state in trace.before.items():
                found = self._view.at(address)
                offset = state.get(found.base, ANYTHING).offset
                reaches_up |= (
                    bool(found.width)
                    and (offset is not None)
                    and (offset + found.displacement + found.width > 0)
                )
                tail_calls.update(set(paths.after(address)) - trace.inside)
                if self._leaves(address) and not paths.is_return(address):
                    tail_calls.add(None)
            self._manners[group[0]] = Manner(
                leaks or group[0] in paths.wild, reaches_up, tail_calls
            )
        return self._manners[group[0]]

    def sightings(self, trace: Trace) -> Iterator[Sighting]:
        for address, state in trace.before.items():
            for held in self._seen_by(address, self._view.at(address), state, trace):
                if not held.is_plain:
                    yield Sighting(address, held)

    def _leaves(self, address: int) -> bool:
        """By a return, or by a tail call through a pointer."""
        found, paths = self._view.at(address), self.paths
        is_jump = found.kind in (kinds.JUMP, kinds.RETURN) and not found.is_call
        return is_jump and address not in paths.callees and not paths.is_switch(address)

    def _seen_by(
        self, address: int, found: Instruction, state: State, trace: Trace
    ) -> Iterator[Held]:
        first, base = state.get(found.first, ANYTHING), state.get(found.base, ANYTHING)
        if found.kind in (kinds.LOAD, kinds.STORE):
            yield from self._in_memory(found, state, trace)
        elif found.kind == kinds.ADD:
            yield from (
                (first, base)
                if not first.is_plain and (found.scale > 1 or not base.is_plain)
                else ()
            )
        elif found.kind == kinds.COMPARE or (found.kind == kinds.SUBTRACT and not base.is_plain):
            cancels = first.shifts == base.shifts != {FRAME} and len(first.shifts) == 1
            yield from () if cancels else (first, base)
        elif found.kind == kinds.SELECT:
            yield first
        elif found.kind not in (kinds.OFFSET, kinds.SUBTRACT):
            yield from (
                held for it, held in state.items() if isinstance(it, int) and found.may_read(it)
            )
        if found.is_call or self._leaves(address):
            yield from self._handed_over(address, found, state, trace)
        for callee in set(self.paths.after(address)) - trace.inside:
            after = trace.after(address)
            for place, held in _marked(after):
                if isinstance(place, tuple):
                    yield from [held] if after.get(SP, ANYTHING).offset != 0 else []
                elif self._reaches_a_reader(address, place, *self._reads.fate(callee, place)):
                    yield held

    def _in_memory(self, found: Instruction, state: State, trace: Trace) -> Iterator[Held]:
        base = state.get(found.base, ANYTHING)
        stored = state.get(found.first, ANYTHING) if found.kind == kinds.STORE else ANYTHING
        if base.offset is None:
            yield from (base, stored) if found.kind == kinds.STORE or FRAME in base.shifts else ()
            return
        offset = base.offset + found.displacement
        for slot in slots_at(state, offset, found.width):
            is_covered = offset <= slot[0] <= offset + found.width - 8
            if not is_covered or (found.kind == kinds.LOAD and slot[0] != offset):
                yield state[slot]
        is_spill = trace.looks_up is not None and found.width >= 8 and offset < 0 and not offset % 8
        if not is_spill or FRAME in stored.shifts:
            yield stored

    def _handed_over(
        self, address: int, found: Instruction, state: State, trace: Trace
    ) -> Iterator[Held]:
        for place, held in _marked(state):
            if isinstance(place, tuple):
                if found.is_call and trace.looks_up is not None and trace.looks_up(address):
                    yield held
                continue
            is_return = self.paths.is_return(address)
            is_read, stays = (False, True) if is_return else self._reads.in_call(address, place)
            if not found.is_call:
                is_read = self._reaches_a_reader(address, place, is_read, stays)
            elif trace.has_handlers and stays:
                is_read |= not (place in KEPT_BY_CALLEES and FRAME in held.shifts)
            if is_read:
                yield held

    def _reaches_a_reader(self, address: int, register: int, is_read: bool, returns: bool) -> bool:
        return is_read or (returns and self._reads.is_read_by_callers(address, register))


def _marked(state: State) -> Iterator[Tuple[Place, Held]]:
    return (
        (place, held)
        for place, held in state.items()
        if not held.is_plain and not (place in (SP, GP) and held.shifts <= {FRAME, 0})
    )
