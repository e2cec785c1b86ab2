"""A routine's frame: how far $30 goes down, and the doubt if it also moves by an unknown amount."""

from typing import Optional, Tuple

from swlink.analysis import doubts as reasons
from swlink.analysis import sources
from swlink.analysis.doubts import Doubt
from swlink.analysis.flow import SWITCH, Flow
from swlink.analysis.sources import FRAME, Value
from swlink.analysis.values import Values
from swlink.opcodes import instruction as kinds
from swlink.opcodes.instruction import SP


def measure_frame(flow: Flow, values: Values) -> Tuple[int, Optional[Doubt]]:
    # -fstack-check writes below $30.
    stores = (target for target, stored in values.accesses.values() if stored)
    size = max([0, *(-it.offset for it in stores if it.source is FRAME)])
    pointers = dict(values.stack_pointers)
    for start, state in values.before.items():
        if state[SP].source.kind == sources.MERGED:
            pointers.setdefault(start if start != SWITCH else values.entry, state[SP])
    unknown = []
    for address, pointer in sorted(pointers.items()):
        leaves = values.leaves(pointer)
        size = max(size, *(-it.offset if it.source is FRAME else 0 for it in leaves))
        if any(it.source is not FRAME for it in leaves):
            unknown.append(address)
    lowering = [it for it in unknown if _is_alloca(flow, pointers[it])]
    reason = reasons.ALLOCA if lowering else reasons.UNKNOWN_CHANGE
    return size, Doubt((lowering or unknown)[0], reason) if unknown else None


def _is_alloca(flow: Flow, pointer: Value) -> bool:
    if pointer.source.kind != sources.COMPUTED:
        return False
    found = flow.at(pointer.source.address)
    if found.kind == kinds.SUBTRACT:
        return found.first == SP or pointer.source.inputs[0].source is FRAME
    return bool(found.operation) and _is_alloca(flow, pointer.source.inputs[0])
