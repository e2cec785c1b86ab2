"""The frame and the calls of a routine that is too plain to need its values.

Most are: they move $30 by constants, load each callee just before its call, and return by their
link. A link asks no more than this of them. Anything else is left to the value analysis, whose
answer must be the same.
"""

from typing import Dict, List, NamedTuple, Optional, Set, Tuple

from swlink.analysis.flow import Flow
from swlink.opcodes import instruction as kinds
from swlink.opcodes.instruction import (
    CALLEE_ADDRESS,
    FRAME_POINTER,
    GP,
    RETURN_ADDRESS,
    SP,
    ZERO,
    Instruction,
)

_SPECIAL = kinds.TRANSFERS | {kinds.OPAQUE, kinds.DMA}
_FRAME_REGISTERS = 1 << SP | 1 << FRAME_POINTER
_FOLLOWED = _FRAME_REGISTERS | 1 << RETURN_ADDRESS


class NotPlain(Exception):
    pass


class _Depths(NamedTuple):
    """How far two registers are below the entry's $30."""

    stack: int
    # None unless $15 is a frame pointer.
    frame: Optional[int]


def _is_branch(instruction: Instruction) -> bool:
    is_branch = instruction.kind in (kinds.BRANCH, kinds.CONDITIONAL)
    return is_branch and instruction.result in (ZERO, GP)


def _matters(instruction: Instruction) -> bool:
    if instruction.reads & _FRAME_REGISTERS or instruction.writes & _FOLLOWED:
        return True
    return instruction.result == CALLEE_ADDRESS or instruction.kind in _SPECIAL


class Outline:
    """Making one raises NotPlain for any other routine."""

    def __init__(self, flow: Flow, entry: int) -> None:
        self._flow, part = flow, flow.part(entry)
        self._entry, self.frame = entry, 0
        # The address, the callee and the depth of each.
        self.calls: List[Tuple[int, int, int]] = []
        self.returns: List[int] = []
        # The places in the frame that the link is loaded from, and those that it is stored to.
        self._reloaded: Set[int] = set()
        self._saved: Set[int] = set()
        branches = flow.listing.select(_is_branch).within(part)
        self._targets, pads = {it: flow.at(it).target(it) for it in branches}, flow.pads_in(part)
        self.may_loop = bool(pads) or any(to <= it for it, to in self._targets.items())
        starts = sorted({entry, *self._targets.values(), *pads})
        is_alone = part.start == starts[0] == entry and flow.part(part.stop - 4) == part
        if not is_alone or starts[-1] not in part or not flow.marks.has_relocations:
            raise NotPlain
        if flow.labels(part):
            raise NotPlain
        self._stops = dict(zip(starts, [*starts[1:], part.stop]))
        self._arrivals = [(entry, _Depths(0, None))]
        self._follow_arrivals()

    def _follow_arrivals(self) -> None:
        reached: Dict[int, _Depths] = {}
        for start, depths in self._arrivals:
            if start not in self._stops or reached.get(start, depths) != depths:
                raise NotPlain
            if start not in reached:
                reached[start] = depths
                end = self._run(range(start, self._stops[start]), depths)
                if not all(map(self._flow.is_padding, range(end, self._stops[start], 4))):
                    raise NotPlain
        if len(reached) < len(self._stops) or not self._reloaded <= self._saved:
            raise NotPlain

    def _run(self, span: range, depths: _Depths) -> int:
        """From one label to the next. Returns the end of the words that can run."""
        flow, loaded = self._flow, self._flow.marks.loaded
        callee = last_call = None
        for address in flow.listing.select(_matters).within(span):
            instruction = flow.at(address)
            if instruction.kind not in _SPECIAL:
                if instruction.result == CALLEE_ADDRESS:
                    callee = loaded.get(address) if instruction.kind == kinds.LOAD else None
                if instruction.reads & _FRAME_REGISTERS or instruction.writes & _FOLLOWED:
                    depths = self._use_frame(instruction, depths)
            elif address in self._targets:
                self._arrivals.append((self._targets[address], depths))
                callee = None
                if instruction.kind == kinds.BRANCH:
                    return address + 4
            elif instruction.is_call:
                self._call(address, instruction, callee, depths)
                callee, last_call = None, address
            elif _is_return(instruction) and not depths.stack:
                self.returns.append(address)
                return address + 4
            else:
                raise NotPlain
        if span.stop in self._stops or not (last_call and flow.ends_in(last_call, span.stop)):
            self._arrivals.append((span.stop, depths))
        return span.stop

    def _call(self, address: int, call: Instruction, in_27: Optional[int], depths: _Depths) -> None:
        callee = in_27 if call.base == CALLEE_ADDRESS else None
        if call.kind == kinds.BRANCH:
            callee = call.target(address)
        if not callee or call.writes & _FRAME_REGISTERS:
            raise NotPlain
        self.calls.append((address, self._flow.entry(callee), depths.stack))
        for pad in self._flow.pads(address):
            self._arrivals.append((pad, depths))

    def _use_frame(self, instruction: Instruction, depths: _Depths) -> _Depths:
        """For an instruction that uses $30 or $15, or sets the link."""
        base, result, kind = instruction.base, instruction.result, instruction.kind
        depth = depths.stack if base == SP else depths.frame if base == FRAME_POINTER else None
        if depth is None:
            return self._use_otherwise(instruction, depths)
        place = instruction.displacement - depth
        if kind == kinds.OFFSET and result == SP and place <= 0:
            if base == FRAME_POINTER and not self._flow.is_saved(self._entry, FRAME_POINTER):
                raise NotPlain
            self.frame = max(self.frame, -place)
            return depths._replace(stack=-place)
        if kind == kinds.OFFSET and result == FRAME_POINTER:
            return depths._replace(frame=-place)
        # A pointer to the very bottom may be used to go below it.
        lowest = -depths.stack if instruction.width else 1 - depths.stack
        is_in_frame = place >= lowest and (instruction.width or depths.stack)
        if result == SP or not (is_in_frame and (instruction.width or kind == kinds.OFFSET)):
            return self._use_otherwise(instruction, depths)
        if result == RETURN_ADDRESS:
            self._reloaded.add(place if instruction.width == 8 else 1)
        elif kind == kinds.STORE and instruction.first == RETURN_ADDRESS:
            self._saved.add(place)
        return depths._replace(frame=None) if result == FRAME_POINTER else depths

    def _use_otherwise(self, instruction: Instruction, depths: _Depths) -> _Depths:
        """An index may be added to a frame that is up. $15 may be any other register."""
        reads_frame = instruction.may_read(SP) or (
            depths.frame is not None and instruction.may_read(FRAME_POINTER)
        )
        if instruction.may_write(SP) or instruction.may_write(RETURN_ADDRESS):
            raise NotPlain
        if reads_frame and not (instruction.kind == kinds.ADD and depths.stack):
            raise NotPlain
        return depths._replace(frame=None) if instruction.may_write(FRAME_POINTER) else depths


def _is_return(instruction: Instruction) -> bool:
    is_by_link = instruction.base == RETURN_ADDRESS and instruction.result == ZERO
    return instruction.kind == kinds.RETURN and is_by_link
