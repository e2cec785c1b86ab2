"""Where a jump through a register goes inside its routine. Only a proved operand has targets."""

from typing import List, Optional, Set

from swlink.analysis.flow import Flow
from swlink.analysis.sources import COMPUTED, FRAME, LINK, LOADED, State, Value
from swlink.analysis.values import Values
from swlink.opcodes.instruction import ADD, GP, SP


def local_targets(flow: Flow, values: Values, jump: int, state: State) -> Optional[List[int]]:
    """None if it is not proved to stay inside. For a switch, all the cases that it may have."""
    operand, part = state[flow.at(jump).base], flow.part(jump)
    if operand == LINK:
        return None
    if is_case(flow, values, operand):
        return flow.cases([part, flow.part(values.entry)]) or None
    leaves = values.leaves(operand)
    # With the frame up it is no tail call, and read-only data holds only labels that are named.
    is_framed = Value(FRAME) not in values.leaves(state[SP])
    labels = flow.labels(part) if is_framed else []
    if labels and all(_is_from_a_table(flow, it) for it in leaves):
        return labels if labels[0] != part.start else None
    targets = numbers(leaves)
    return targets if targets and all(it in part[1:] for it in targets) else None


def is_case(flow: Flow, values: Values, value: Value) -> bool:
    """Only an entry of a jump table is added to gp, and then jumped to."""
    leaves = values.leaves(value)
    if any(it.source.kind != COMPUTED or it.offset for it in leaves):
        return False
    sums = (flow.at(it.source.address) for it in leaves)
    return all((it.kind, it.scale) == (ADD, 1) and GP in (it.first, it.base) for it in sums)


def numbers(leaves: Set[Value]) -> Optional[List[int]]:
    known = [leaf.number for leaf in leaves if leaf.number is not None]
    return sorted(set(known)) if len(known) == len(leaves) else None


def _is_from_a_table(flow: Flow, value: Value) -> bool:
    source = value.source
    if source.kind != LOADED or value.offset or flow.at(source.address).width != 8:
        return False
    index = source.inputs[0].source
    is_sum = index.kind == COMPUTED and flow.at(index.address).kind == ADD
    bases = index.inputs if is_sum else source.inputs
    return any(flow.marks.is_read_only(it.number or 0) for it in bases)
