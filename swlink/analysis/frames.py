"""Each function's own frame, and how deep the stack is at each call that it makes."""

from typing import Dict, List, NamedTuple, Optional, Set

from swlink.analysis.graphs import reachable
from swlink.analysis.routines import Routines
from swlink.analysis.values import FRAME
from swlink.opcodes.instruction import (
    FRAME_POINTER,
    HALT,
    OFFSET,
    RETURN,
    SP,
    TRANSFERS,
)
from swlink.system.lazy import lazy

ALLOCA, UNKNOWN_CHANGE = "alloca", "a change of $30 that is not understood"


class Call(NamedTuple):
    address: int
    # None through a pointer.
    callee: Optional[int]
    depth: int


class Doubt(NamedTuple):
    """Why a stack has no bound."""

    address: int
    reason: str


class Frame(NamedTuple):
    size: int
    calls: List[Call]
    doubt: Optional[Doubt] = None


class Frames:
    def __init__(self, routines: Routines) -> None:
        self._routines, self._flow = routines, routines.flow
        self._frames: Dict[int, Frame] = {}

    def of(self, entry: int) -> Frame:
        if entry not in self._frames:
            self._frames[entry] = self._plain(entry) or self._traced(entry)
        return self._frames[entry]

    @lazy
    def _stack_changes(self) -> List[int]:
        return self._flow.listing.where(lambda it: it.may_write(SP))

    def _plain(self, entry: int) -> Optional[Frame]:
        """Most functions lower $30 once, call by name and return. That needs no values."""
        flow = self._flow
        span = flow.span(entry)
        changes = flow.within(self._stack_changes, span)
        if flow.part(entry) != entry or any(
            it.kind != OFFSET or it.base != SP for it in map(flow.at, changes)
        ):
            return None
        lowering = [address for address in changes if flow.at(address).displacement < 0]
        transfers = flow.within(flow.transfers, span)
        if len(lowering) > 1 or not transfers or flow.at(transfers[-1]).kind != RETURN:
            return None
        size = -flow.at(lowering[0]).displacement if lowering else 0
        calls = []
        for address in transfers:
            found = flow.at(address)
            if found.is_call and address in flow.callees:
                calls.append(Call(address, flow.callees[address], size))
            elif found.kind == RETURN:
                if not flow.is_return(address):
                    return None
            elif found.kind != HALT:
                target = found.target(address)
                repeats_lowering = any(target <= it < address for it in lowering)
                is_branch = address in flow.sources.get(target, ())
                if not is_branch or not entry <= target <= transfers[-1] or repeats_lowering:
                    return None
        return Frame(size, calls)

    def _traced(self, entry: int) -> Frame:
        flow, values = self._flow, self._routines.values(entry)
        blocks = values.routine.blocks
        size, calls = 0, []
        doubts: List[Doubt] = []
        # Those that lose $30 first are the cause of the rest.
        causes: List[Doubt] = []
        roots: Set[int] = {entry} & blocks.keys()
        for start in sorted(reachable(roots, lambda it: blocks[it].successors)):
            depth: Optional[int] = None
            has_changed = False
            for address, found, state in values.walk(start):
                offset = state[SP].stack_offset if SP in state else None
                if offset is None:
                    # Only alloca leaves $30 at a computed distance from where it was.
                    is_alloca = (
                        SP in state and FRAME in state[SP].origins and FRAME_POINTER in state
                    )
                    reason = ALLOCA if is_alloca else UNKNOWN_CHANGE
                    is_cause = has_changed and depth is not None
                    (causes if is_cause else doubts).append(Doubt(address - 4, reason))
                depth = None if offset is None else max(-offset, 0)
                size = max(size, depth or 0)
                has_changed = found.may_write(SP)
                if found.kind in TRANSFERS and self._is_call(address):
                    pointer = state.get(found.base)
                    held = pointer.number if pointer and pointer.is_exact else None
                    callee = flow.callees.get(address, held)
                    calls.append(Call(address, callee, size if depth is None else depth))
            if blocks[start].tail_calls:
                frame = values.after(start).get(SP)
                offset = frame.stack_offset if frame else None
                depth = size if offset is None else max(-offset, 0)
                last = blocks[start].addresses[-1]
                calls += [Call(last, callee, depth) for callee in blocks[start].tail_calls]
        return Frame(size, calls, next(iter(causes + doubts), None))

    def _is_call(self, address: int) -> bool:
        """Or a tail call through a pointer."""
        flow = self._flow
        return flow.at(address).is_call or address in self._unknown_calls

    @lazy
    def _unknown_calls(self) -> Set[int]:
        return set(self._flow.unknown_calls)
