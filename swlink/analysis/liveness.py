"""Whether the value in a register may still be read, in this function or any other.

Callees are decoded, not trusted. Only one that cannot be told is taken to follow the ABI.
"""

from typing import Callable, Dict, List, Mapping, Optional, Sequence, Set, Tuple

from swlink.analysis.flow import Flow
from swlink.opcodes import instruction as kinds
from swlink.opcodes.instruction import CALLEE_ADDRESS, RETURN_ADDRESS, SP, Instruction
from swlink.program.code import Selection

# For a jump through a register: its targets, none for a tail call, or None if that is not proved.
Jumps = Callable[[int], Optional[Sequence[int]]]
# An address, and whether the search goes on in the callers after a return.
Step = Tuple[int, bool]
_DEEPEST_CALL = 4


class Liveness:
    def __init__(self, flow: Flow, jumps: Jumps = lambda _: None) -> None:
        self._flow, self._jumps, self._convention = flow, jumps, flow.convention
        # By register: the steps from which it is not read, and the words that may matter to it.
        self._unread: Dict[int, Set[Step]] = {}
        self._stops: Dict[int, Selection] = {}
        self._read: Set[Tuple[Step, int]] = set()
        self._overwrites: Dict[Tuple[int, int], bool] = {}

    def may_read(self, start: int, register: int, branches: Mapping[int, int] = {}) -> bool:
        """Until the function returns. `branches` are the calls that go straight to a new target."""
        return self._search((start, False), register, branches)

    def may_ever_read(self, start: int, register: int) -> bool:
        return self._search((start, True), register, {})

    def callee_may_read(self, call: int, register: int) -> bool:
        entered = self._entered(call, register, self._flow.callee(call))
        return entered is None or any(self.may_read(callee, register) for callee in entered)

    def overwrites(self, entry: int, register: int, depth: int = 0) -> bool:
        """Whether a function cannot return with the register as it was."""
        if (entry, register) not in self._overwrites:
            self._overwrites[entry, register] = False  # while it is open, for recursion
            self._overwrites[entry, register] = not self._reaches_return(entry, register, depth)
        return self._overwrites[entry, register]

    def _next_stop(self, address: int, register: int) -> Optional[int]:
        """The first word from here on that uses the register or transfers control."""
        code = self._flow.code
        if register not in self._stops:
            gap = self._flow.listing.machine.decoded[0]
            self._stops[register] = self._flow.listing.select(
                lambda it: (
                    (it.reads | it.writes) >> register & 1
                    or it.kind in kinds.TRANSFERS
                    or it == gap
                )
            )
        stop = self._stops[register].first_from(address) if code.holds(address) else 0
        return stop if stop == address or code.holds(stop) else None

    def _reaches_return(self, entry: int, register: int, depth: int) -> bool:
        flow, seen, pending = self._flow, {entry}, [entry]
        while pending:
            address = self._next_stop(pending.pop(), register)
            if not address:
                return True
            found = flow.at(address)
            if _writes(found, register):
                continue
            if found.is_call:
                onward = self._after_call(address, register, flow.callee(address), depth)
            elif found.kind in (kinds.JUMP, kinds.RETURN):
                return True
            else:
                onward = _successors(address, found)
            pending += set(onward) - seen
            seen.update(onward)
        return False

    def _search(self, start: Step, register: int, branches: Mapping[int, int]) -> bool:
        unread = self._unread.setdefault(register, set())
        if (start, register) in self._read and not branches:
            return True
        seen, pending = set(), [start]
        while pending:
            step = pending.pop()
            if step not in unread and step not in seen:
                seen.add(step)
                onward = self._step(step, register, branches)
                if onward is None:
                    if not branches:
                        self._read.add((start, register))
                    return True
                pending += onward
        # What holds only with the new branches is not remembered.
        if not branches:
            unread |= seen
        return False

    def _step(self, step: Step, register: int, branches: Mapping[int, int]) -> Optional[List[Step]]:
        """Where the value flows on to, or None if it may be read here."""
        start, is_outermost = step
        flow, address = self._flow, self._next_stop(start, register)
        if not address:
            return None
        found = flow.at(address)
        if found.may_read(register) and not (
            address in branches or self._is_saved(found, register)
        ):
            return None
        if _writes(found, register):
            return []
        if found.is_call:
            callee = branches.get(address) or flow.callee(address)
            entered = self._entered(address, register, callee)
            # Without the new branches, the answer for a callee serves all its calls.
            if entered is None or (branches and any(self.may_read(it, register) for it in entered)):
                return None
            after = self._after_call(address, register, callee, 0)
            return [(it, False) for it in entered] + [(it, is_outermost) for it in after]
        if found.kind == kinds.JUMP:
            callee = branches.get(address) or flow.callee(address)
            targets = self._jumps(address) if callee is None else [callee]
            if targets is None or (not targets and self._entered(address, register, None) is None):
                return None
            if targets:
                return [(it, is_outermost) for it in targets]
        elif found.kind != kinds.RETURN:
            return [(it, is_outermost) for it in _successors(address, found)]
        return self._after_return(address, register) if is_outermost else []

    def _is_saved(self, found: Instruction, register: int) -> bool:
        """Saving a register for the caller is no use of it, and neither is returning."""
        if register == RETURN_ADDRESS and found.kind == kinds.RETURN:
            return True
        is_kept = register == RETURN_ADDRESS or register in self._convention.kept
        return is_kept and found.kind == kinds.STORE and found.base == SP

    def _entered(self, call: int, register: int, callee: Optional[int]) -> Optional[List[int]]:
        """The callee, if it needs a look. None if it counts as a reader."""
        convention = self._convention
        if self._flow.is_division(call):
            return None if register in convention.division_arguments else []
        if callee is None:
            given = (*convention.arguments, *convention.float_arguments, CALLEE_ADDRESS, SP)
            return None if register in given else []
        return [callee]

    def _after_call(self, call: int, register: int, callee: Optional[int], depth: int) -> List[int]:
        if self._flow.is_division(call):
            survives = register not in self._convention.division_clobbers
        elif register in self._convention.kept or register == SP:
            survives = True
        elif callee is None:
            survives = False
        else:
            survives = depth > _DEEPEST_CALL or not self.overwrites(callee, register, depth + 1)
        return [call + 4, *self._flow.pads(call)] if survives else []

    def _after_return(self, address: int, register: int) -> Optional[List[Step]]:
        """The places that the function at this address may return to. None for any."""
        # Any caller, the host too, may use the first result and expects the kept registers back.
        if register == kinds.RESULT or register in self._convention.kept:
            return None
        flow, steps = self._flow, []
        parts, seen = [flow.part(address)], set()
        for part in parts:
            sources = [source for source, _ in flow.ways_in(part)]
            if register in self._convention.results and part.start in flow.marks.holders:
                sources += flow.pointer_calls
            if self._runs_into(part.start):
                sources.append(part.start - 4)
            for source in sources:
                if flow.at(source).is_call:
                    steps.append((source + 4, True))
                elif flow.part(source) not in seen:
                    seen.add(flow.part(source))
                    parts.append(flow.part(source))
        return steps

    def _runs_into(self, start: int) -> bool:
        flow, address = self._flow, start - 4
        while flow.code.holds(address) and flow.is_padding(address):
            address -= 4
        return flow.code.holds(address) and flow.at(address).only_runs_on


def _writes(found: Instruction, register: int) -> bool:
    return found.may_write(register) and found.kind != kinds.OPAQUE


def _successors(address: int, found: Instruction) -> List[int]:
    if found.kind == kinds.CONDITIONAL:
        return [address + 4, found.target(address)]
    if found.kind == kinds.BRANCH:
        return [found.target(address)]
    return [] if found.kind == kinds.HALT else [address + 4]
