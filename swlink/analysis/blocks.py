"""The basic blocks of a family of functions."""

from typing import Dict, List, NamedTuple, Sequence

from swlink.analysis.flow import Flow
from swlink.analysis.graphs import reachable
from swlink.opcodes.instruction import NOP

# Two blocks with no instructions. Every switch goes to the first, so that n switches with n cases
# make 2n edges. The second leads to what only the unwinder or an unknown jump can reach.
SWITCH, ELSEWHERE = -4, -8


class Block(NamedTuple):
    addresses: range
    successors: Sequence[int]
    # Where it goes on to in other families.
    tail_calls: Sequence[int] = ()


class Routine(NamedTuple):
    # By first address. Data, padding and dead code have none.
    blocks: Dict[int, Block]
    roots: List[int]
    is_wild: bool
    has_handlers: bool


def build_routine(flow: Flow, family: int, has_handlers: bool) -> Routine:
    is_wild = family in flow.wild
    labels = flow.labels.get(family, [])
    blocks = {SWITCH: Block(range(0), labels or [ELSEWHERE])}
    roots: List[int] = []
    for part in flow.members(family):
        span = flow.span(part)
        roots += flow.entries.intersection(span)
        leaders = {part, *roots, *labels, *(flow.sources.keys() & span)}
        leaders.update(address + 4 for address in flow.within(flow.transfers, span))
        starts = sorted(it for it in leaders if it in span)
        for start, end in zip(starts, [*starts[1:], span.stop]):
            blocks[start] = _block(flow, family, range(start, end, 4), has_handlers)
    blocks[ELSEWHERE] = Block(range(0), [])
    reached = reachable(roots, lambda start: blocks[start].successors)
    if is_wild or has_handlers:
        orphans = [it for it in blocks if it not in reached and _may_be_code(flow, blocks[it])]
        blocks[ELSEWHERE] = Block(range(0), orphans)
        reached = reachable(roots, lambda start: blocks[start].successors)
    return Routine({it: blocks[it] for it in sorted(reached)}, sorted(roots), is_wild, has_handlers)


def _block(flow: Flow, family: int, addresses: range, has_handlers: bool) -> Block:
    last = addresses[-1]
    inner: List[int] = []
    outer: List[int] = []
    for successor in flow.successors(last):
        is_own = flow.code.holds(successor) and flow.family(successor) == family
        # A call through a register may name a place that starts no block.
        is_start = successor == last + 4 or successor in flow.sources or successor in flow.entries
        (inner if is_own and is_start else outer).append(successor)
    if flow.is_switch(last):
        inner.append(SWITCH)
    elif has_handlers and flow.at(last).is_call:
        inner.append(ELSEWHERE)
    return Block(addresses, inner, outer)


def _may_be_code(flow: Flow, block: Block) -> bool:
    if all(flow.at(address).kind == NOP for address in block.addresses):
        return False
    start = block.addresses.start
    is_past_the_end = flow.code.function_at(flow.part(start)) and not flow.code.function_at(start)
    return not is_past_the_end
