"""The frame and the calls of a routine that is too plain to need its values.

Most are: they move $30 by constants, name each callee, and return by their link. A link asks no
more than this of them. Anything else is left to the value analysis, whose answer must be the same.
"""

from typing import Dict, List, NamedTuple, Optional, Set, Tuple

from swlink.analysis.flow import Block, Flow
from swlink.analysis.marks import GOT_LOAD
from swlink.opcodes import instruction as kinds
from swlink.opcodes.instruction import GP, RETURN_ADDRESS, SP, ZERO

_NOT_PLAIN = frozenset((kinds.OPAQUE, kinds.DMA, kinds.HALT))
_SP_AND_LINK = 1 << SP | 1 << RETURN_ADDRESS


class Outline(NamedTuple):
    frame: int
    # The address, the callee and the depth of each.
    calls: List[Tuple[int, int, int]]
    returns: List[int]
    # Whether it loads or stores anywhere but in its frame and the GOT.
    uses_pointers: bool


def outline(flow: Flow, entry: int, blocks: Dict[int, Block]) -> Optional[Outline]:
    marks, frame, calls, returns = flow.marks, 0, [], []
    uses_pointers = False
    depths, order = {entry: 0}, [entry]
    # Places in the frame: those that the link is loaded from, that hold it, and that hold more.
    reloaded: Set[int] = set()
    saved: Set[int] = set()
    others: Set[int] = set()
    for start in order:
        depth, block = depths[start], blocks[start]
        # The register that a GOT load has set, and to what.
        holder, callee = ZERO, None
        for address, found in flow.listing.run(start, block.addresses.stop):
            kind = found.kind
            if kind in kinds.TRANSFERS and kind != kinds.CONDITIONAL:
                if found.is_call:
                    named: Optional[int] = callee if found.base == holder else None
                    target = found.target(address) if kind == kinds.BRANCH else named
                    if not target or found.result == SP:
                        return None
                    calls.append((address, flow.entry(target), depth))
                    holder, callee = ZERO, None
                elif (kind, found.base, found.result, depth) == (
                    kinds.RETURN,
                    RETURN_ADDRESS,
                    ZERO,
                    0,
                ):
                    returns.append(address)
                elif kind != kinds.BRANCH or found.result not in (ZERO, GP):
                    return None
                continue
            if kind in _NOT_PLAIN:
                return None
            if (found.reads | found.writes) & _SP_AND_LINK:
                place = found.displacement - depth
                if (kind, found.result, found.base) == (kinds.OFFSET, SP, SP):
                    depth, frame = -place, max(frame, -place)
                elif found.may_write(SP) or (found.base == SP and found.displacement < 0):
                    return None
                elif found.may_write(RETURN_ADDRESS):
                    if (kind, found.base, found.width) != (kinds.LOAD, SP, 8):
                        return None
                    reloaded.add(place)
                elif (kind, found.base) == (kinds.STORE, SP):
                    is_link = (found.first, found.width) == (RETURN_ADDRESS, 8)
                    (saved if is_link else others).add(place & ~7)
                elif found.may_read(SP) and kind not in (kinds.LOAD, kinds.OFFSET, kinds.ADD):
                    return None
            if kind == kinds.LOAD and marks.roles.get(address) == GOT_LOAD:
                holder, callee = found.result, marks.loaded.get(address)
                continue
            uses_pointers |= kind in (kinds.LOAD, kinds.STORE) and found.base != SP
            if found.writes >> holder & 1:
                holder, callee = ZERO, None
        if block.tail_calls or depth < 0:
            return None
        for successor in block.successors:
            order += [successor] * (successor not in depths)
            if depths.setdefault(successor, depth) != depth:
                return None
    return Outline(frame, calls, returns, uses_pointers) if reloaded <= saved - others else None
