"""The frame and the calls of a routine that is too plain to need its values.

Most are: they move $30 by constants, load each callee just before its call, and return by their
link. A link asks no more than this of them. Anything else is left to the value analysis, whose
answer must be the same.
"""

from typing import Dict, List, Optional, Set, Tuple

from swlink.analysis.flow import Flow
from swlink.opcodes import instruction as kinds
from swlink.opcodes.instruction import CALLEE_ADDRESS, GP, RETURN_ADDRESS, SP, ZERO, Instruction

_SPECIAL = kinds.TRANSFERS | {kinds.OPAQUE, kinds.DMA}
_SUMS = (kinds.OFFSET, kinds.ADD)
_SP_AND_LINK = 1 << SP | 1 << RETURN_ADDRESS


class NotPlain(Exception):
    pass


def _is_branch(found: Instruction) -> bool:
    return found.kind in (kinds.BRANCH, kinds.CONDITIONAL) and found.result in (ZERO, GP)


def _matters(found: Instruction) -> bool:
    is_followed = found.may_read(SP) or found.writes & (_SP_AND_LINK | 1 << CALLEE_ADDRESS)
    return bool(is_followed or found.width or found.kind in _SPECIAL)


class Outline:
    """Making one raises NotPlain for any other routine."""

    def __init__(self, flow: Flow, entry: int) -> None:
        self._flow, part = flow, flow.part(entry)
        self.frame = 0
        # The address, the callee and the depth of each.
        self.calls: List[Tuple[int, int, int]] = []
        self.returns: List[int] = []
        # Whether it loads or stores anywhere but in its frame and the GOT.
        self.uses_pointers = False
        # Places in the frame: those that the link is loaded from, that hold it, and that hold more.
        self._reloaded: Set[int] = set()
        self._saved: Set[int] = set()
        self._others: Set[int] = set()
        branches = flow.listing.select(_is_branch).within(part)
        self._targets, pads = {it: flow.at(it).target(it) for it in branches}, flow.pads_in(part)
        self.may_loop = bool(pads) or any(to <= it for it, to in self._targets.items())
        starts = sorted({entry, *self._targets.values(), *pads})
        is_alone = part.start == starts[0] == entry and flow.part(part.stop - 4) == part
        if not (is_alone and starts[-1] in part and flow.marks.has_relocations) or flow.labels(
            part
        ):
            raise NotPlain
        self._stops = dict(zip(starts, [*starts[1:], part.stop]))
        self._arrivals = [(entry, 0)]
        depths: Dict[int, int] = {}
        for start, depth in self._arrivals:
            if start not in self._stops or depths.get(start, depth) != depth:
                raise NotPlain
            if start not in depths:
                depths[start] = depth
                end = self._run(range(start, self._stops[start]), depth)
                if not all(map(flow.is_padding, range(end, self._stops[start], 4))):
                    raise NotPlain
        if len(depths) < len(starts) or not self._reloaded <= self._saved - self._others:
            raise NotPlain

    def _run(self, span: range, depth: int) -> int:
        """From one label to the next. Returns the end of the words that can run."""
        flow, loaded = self._flow, self._flow.marks.loaded
        callee = last_call = None
        for address in flow.listing.select(_matters).within(span):
            found = flow.at(address)
            if found.kind not in _SPECIAL:
                is_got_load = found.kind == kinds.LOAD and address in loaded
                if found.result == CALLEE_ADDRESS:
                    callee = loaded[address] if is_got_load else None
                if found.reads >> SP & 1 or found.writes & _SP_AND_LINK:
                    depth = self._use_frame(found, depth)
                elif found.width and not is_got_load:
                    self.uses_pointers = True
            elif address in self._targets:
                self._arrivals.append((self._targets[address], depth))
                callee = None
                if found.kind == kinds.BRANCH:
                    return address + 4
            elif found.is_call:
                self._call(address, found, callee, depth)
                callee, last_call = None, address
            elif (found.kind, found.base, found.result) == (kinds.RETURN, RETURN_ADDRESS, ZERO):
                if depth:
                    raise NotPlain
                self.returns.append(address)
                return address + 4
            else:
                raise NotPlain
        if span.stop in self._stops or not (last_call and flow.ends_in(last_call, span.stop)):
            self._arrivals.append((span.stop, depth))
        return span.stop

    def _call(self, address: int, found: Instruction, in_27: Optional[int], depth: int) -> None:
        named = in_27 if found.base == CALLEE_ADDRESS else None
        callee = found.target(address) if found.kind == kinds.BRANCH else named
        if not callee or found.result == SP:
            raise NotPlain
        self.calls.append((address, self._flow.entry(callee), depth))
        for pad in self._flow.pads(address):
            self._arrivals.append((pad, depth))

    def _use_frame(self, found: Instruction, depth: int) -> int:
        """For an instruction that uses $30 or sets the link. Returns the depth after it."""
        kind, place = found.kind, found.displacement - depth
        if found.base != SP:
            is_plain = kind == kinds.ADD and not found.writes & _SP_AND_LINK
        elif found.result == SP:
            is_plain, depth = kind == kinds.OFFSET and place <= 0, -place
            self.frame = max(self.frame, depth)
        elif found.result == RETURN_ADDRESS:
            is_plain = (kind, found.width) == (kinds.LOAD, 8) and found.displacement >= 0
            self._reloaded.add(place)
        else:
            is_plain = found.displacement >= 0 and (found.width > 0 or kind in _SUMS)
            if kind == kinds.STORE:
                is_link = (found.first, found.width) == (RETURN_ADDRESS, 8)
                (self._saved if is_link else self._others).add(place & ~7)
        if not is_plain:
            raise NotPlain
        return depth
