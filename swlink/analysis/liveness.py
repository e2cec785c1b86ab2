"""Whether the value in a register may still be read, in this function or any other.

Callees are decoded, whatever their name or their link register. Only one that cannot be told is
taken to follow the ABI.
"""

from typing import Callable, Dict, List, Mapping, NamedTuple, Optional, Sequence, Set, Tuple

from swlink.analysis.flow import Flow
from swlink.opcodes import instruction as kinds
from swlink.opcodes.instruction import CALLEE_ADDRESS, RETURN_ADDRESS, SP, ZERO, Instruction
from swlink.program.code import Selection

# For a jump through a register: its targets, none for a tail call, or None if that is not proved.
JumpTargets = Callable[[int], Optional[Sequence[int]]]
_DEEPEST_CALL = 4


class _Point(NamedTuple):
    address: int
    # Whether the search goes on in the callers after a return.
    is_outermost: bool


class _MayBeRead(Exception):
    pass


class Liveness:
    def __init__(self, flow: Flow, jump_targets: JumpTargets = lambda _: None) -> None:
        self._flow, self._jump_targets, self._convention = flow, jump_targets, flow.convention
        # By register: the places from which it is not read, and the words that may matter to it.
        self._unread: Dict[int, Set[_Point]] = {}
        self._stops: Dict[int, Selection] = {}
        self._read: Set[Tuple[_Point, int]] = set()
        self._overwrites: Dict[Tuple[int, int], bool] = {}

    def may_read(self, start: int, register: int) -> bool:
        """Until the function returns."""
        return self._search(_Point(start, is_outermost=False), register)

    def may_ever_read(self, start: int, register: int) -> bool:
        return self._search(_Point(start, is_outermost=True), register)

    def callee_may_read(self, call: int, register: int) -> bool:
        try:
            entries = self._into_callee(call, register)
        except _MayBeRead:
            return True
        return any(self._search(entry, register) for entry in entries)

    def would_miss(self, load: int, new_targets: Mapping[int, int]) -> bool:
        """Whether $27 from a load would still be read, if these calls became branches."""
        pending, seen = [load + 4], {load + 4}
        try:
            while pending:
                address = self._next_stop(pending.pop(), CALLEE_ADDRESS)
                if address in new_targets:
                    self._require_unread_past(address, new_targets[address])
                    continue
                onward = self._onward(_Point(address, is_outermost=False), CALLEE_ADDRESS)
                fresh = {place.address for place in onward} - seen
                seen |= fresh
                pending += fresh
        except _MayBeRead:
            return True
        return False

    def overwrites(self, entry: int, register: int, depth: int = 0) -> bool:
        """Whether a function cannot return with the register as it was."""
        key = entry, register
        if key not in self._overwrites:
            self._overwrites[key] = False  # while it is open, for recursion
            self._overwrites[key] = not self._may_return_untouched(entry, register, depth)
        return self._overwrites[key]

    def _require_unread_past(self, call: int, target: int) -> None:
        starts = [target]
        if self._flow.at(call).is_call:
            starts += self._after_call(call, CALLEE_ADDRESS, target)
        if any(self.may_read(start, CALLEE_ADDRESS) for start in starts):
            raise _MayBeRead

    def _search(self, start: _Point, register: int) -> bool:
        if (start, register) in self._read:
            return True
        unread = self._unread.setdefault(register, set())
        pending, seen = [start], set()
        try:
            while pending:
                place = pending.pop()
                if place not in unread and place not in seen:
                    seen.add(place)
                    pending += self._onward(place, register)
        except _MayBeRead:
            self._read.add((start, register))
            return True
        unread |= seen
        return False

    def _next_stop(self, address: int, register: int) -> int:
        """The first word from here on that uses the register or transfers control."""
        code = self._flow.code
        if register not in self._stops:
            gap = self._flow.listing.machine.decoded[0]

            def is_stop(instruction: Instruction) -> bool:
                is_used = instruction.may_read(register) or instruction.may_write(register)
                return is_used or instruction.kind in kinds.TRANSFERS or instruction == gap

            self._stops[register] = self._flow.listing.select(is_stop)
        stop = self._stops[register].first_from(address) if code.holds(address) else address
        if not code.holds(stop):
            raise _MayBeRead
        return stop

    def _onward(self, place: _Point, register: int) -> List[_Point]:
        """Where the value flows on to."""
        flow, is_outermost = self._flow, place.is_outermost
        address = self._next_stop(place.address, register)
        instruction = flow.at(address)
        if instruction.may_read(register) and not self._only_keeps(instruction, register):
            raise _MayBeRead
        if _writes(instruction, register):
            return []
        if instruction.kind != kinds.JUMP and not instruction.is_call:
            if instruction.kind == kinds.RETURN:
                return self._after_return(address, register) if is_outermost else []
            return [_Point(it, is_outermost) for it in _successors(address, instruction)]
        callee = flow.callee(address)
        if instruction.is_call:
            after = self._after_call(address, register, callee)
            return [
                *(_Point(it, is_outermost) for it in after),
                *self._into_callee(address, register),
            ]
        targets = self._jump_targets(address) if callee is None else [callee]
        if targets:
            return [_Point(target, is_outermost) for target in targets]
        if targets is None or self._stranger_may_read(address, register):
            raise _MayBeRead
        return self._after_return(address, register) if is_outermost else []

    def _into_callee(self, call: int, register: int) -> List[_Point]:
        callee = self._flow.callee(call)
        if callee is not None:
            return [_Point(callee, is_outermost=False)]
        if self._stranger_may_read(call, register):
            raise _MayBeRead
        return []

    def _only_keeps(self, instruction: Instruction, register: int) -> bool:
        """Saving a register for the caller is no use of it, and neither is returning."""
        if register == RETURN_ADDRESS and instruction.kind == kinds.RETURN:
            return True
        is_the_callers = register == RETURN_ADDRESS or register in self._convention.kept
        return is_the_callers and instruction.kind == kinds.STORE and instruction.base == SP

    def _stranger_may_read(self, call: int, register: int) -> bool:
        """One that gets its link in another register has a convention of its own."""
        convention = self._convention
        given = (*convention.arguments, *convention.float_arguments, CALLEE_ADDRESS, SP)
        return register in given or self._flow.at(call).result not in (RETURN_ADDRESS, ZERO)

    def _after_call(
        self, call: int, register: int, callee: Optional[int], depth: int = 0
    ) -> List[int]:
        """Where the caller goes on, if the value may still be in the register there."""
        if register not in self._convention.kept and register != SP:
            if callee is None:
                return []
            if depth <= _DEEPEST_CALL and self.overwrites(callee, register, depth + 1):
                return []
        return [call + 4, *self._flow.pads(call)]

    def _may_return_untouched(self, entry: int, register: int, depth: int) -> bool:
        flow, seen, pending = self._flow, {entry}, [entry]
        while pending:
            try:
                address = self._next_stop(pending.pop(), register)
            except _MayBeRead:
                return True
            instruction = flow.at(address)
            if _writes(instruction, register):
                continue
            if instruction.is_call:
                onward = self._after_call(address, register, flow.callee(address), depth)
            elif instruction.kind in (kinds.JUMP, kinds.RETURN):
                return True
            else:
                onward = _successors(address, instruction)
            pending += set(onward) - seen
            seen.update(onward)
        return False

    def _after_return(self, address: int, register: int) -> List[_Point]:
        """The places that the function at this address may return to."""
        # Any caller, the host too, may use the first result and expects the kept registers back.
        if register == kinds.RESULT or register in self._convention.kept:
            raise _MayBeRead
        flow, places = self._flow, []
        parts = [flow.part(address)]
        for part in parts:
            sources = [source for source, _ in flow.ways_in(part)]
            if register in self._convention.results and part.start in flow.marks.holders:
                sources += flow.pointer_calls
            if self._runs_into(part.start):
                sources.append(part.start - 4)
            for source in sources:
                if flow.at(source).is_call:
                    places.append(_Point(source + 4, is_outermost=True))
                elif flow.part(source) not in parts:
                    parts.append(flow.part(source))
        return places

    def _runs_into(self, start: int) -> bool:
        flow, address = self._flow, start - 4
        while flow.code.holds(address) and flow.is_padding(address):
            address -= 4
        return flow.code.holds(address) and flow.at(address).only_runs_on


def _writes(instruction: Instruction, register: int) -> bool:
    return instruction.may_write(register) and instruction.kind != kinds.OPAQUE


def _successors(address: int, instruction: Instruction) -> List[int]:
    if instruction.kind == kinds.CONDITIONAL:
        return [address + 4, instruction.target(address)]
    if instruction.kind == kinds.BRANCH:
        return [instruction.target(address)]
    return [] if instruction.kind == kinds.HALT else [address + 4]
