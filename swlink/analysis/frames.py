"""A routine's frame: how far $30 goes down, and the doubts if its use of the stack is not shown."""

from typing import Dict, List, NamedTuple

from swlink.analysis import doubts as reasons
from swlink.analysis import sources
from swlink.analysis.doubts import Doubt
from swlink.analysis.flow import SWITCH, Flow
from swlink.analysis.sources import FRAME, Source, Value
from swlink.analysis.values import Values
from swlink.opcodes import instruction as kinds
from swlink.opcodes.instruction import SP
from swlink.system.graphs import reachable


class Frame(NamedTuple):
    # The fixed part, if it is variable.
    size: int
    doubts: List[Doubt]


def measure_frame(flow: Flow, values: Values) -> Frame:
    # -fstack-check writes below $30.
    size = max([0, *(-offset for offset in values.slot_stores)])
    pointers = dict(values.stack_pointers)
    for start, state in values.before.items():
        if state[SP].source.kind == sources.MERGED:
            pointers.setdefault(values.entry if start == SWITCH else start, state[SP])
    unknown = []
    for address, pointer in sorted(pointers.items()):
        leaves = values.leaves(pointer)
        size = max([size, *(-leaf.offset for leaf in leaves if leaf.source is FRAME)])
        if any(leaf.source is not FRAME for leaf in leaves):
            unknown.append(address)
    arrays = {pointers[it].source: it for it in reversed(unknown) if _is_alloca(flow, pointers[it])}
    if arrays:
        return Frame(size, [Doubt(address, reasons.ALLOCA) for address in sorted(arrays.values())])
    if unknown:
        return Frame(size, [Doubt(unknown[0], reasons.UNKNOWN_CHANGE)])
    below = _uses_below(flow, values, size)
    return Frame(size, [Doubt(min(below), reasons.BELOW_THE_STACK)] if below else [])


def _is_alloca(flow: Flow, pointer: Value) -> bool:
    if pointer.source.kind != sources.COMPUTED:
        return False
    instruction = flow.at(pointer.source.address)
    if instruction.kind == kinds.SUBTRACT:
        return instruction.first == SP or pointer.source.inputs[0].source is FRAME
    return bool(instruction.operation) and _is_alloca(flow, pointer.source.inputs[0])


def _uses_below(flow: Flow, values: Values, size: int) -> List[int]:
    """The stores and calls that get a pointer which may lie any way below $30."""
    users: Dict[Source, List[Source]] = {}
    leaving = []
    for source in values.sources.values():
        if source.kind in (sources.MERGED, sources.COMPUTED):
            for given in source.inputs:
                users.setdefault(given.source, []).append(source)
                if given.source is FRAME and _leads_below(flow, source, given, size):
                    leaving.append(source)
    stray = reachable(leaving, lambda source: users.get(source, ()))
    uses = [at for at, it in values.accesses.items() if it.stored and it.target.source in stray]
    for address, state in values.handed_over.items():
        arguments = (state[register] for register in flow.convention.arguments)
        if flow.at(address).is_call:
            if any(it.source in stray or _is_far_below(it, size) for it in arguments):
                uses.append(address)
    return uses


def _is_far_below(pointer: Value, size: int) -> bool:
    """`a[i - 1]` starts below its array, but by less than the array is long."""
    return pointer.source is FRAME and pointer.offset < -2 * size


def _leads_below(flow: Flow, source: Source, start: Value, size: int) -> bool:
    """An index stays in its variable. No variable lies below the frame's bottom."""
    if _is_far_below(start, size):
        return True
    if start.offset > -size:
        return False
    if not size:
        return True
    if source.kind == sources.MERGED:
        return any(it.source is source and it.offset < 0 for it in source.inputs)
    return flow.at(source.address).kind == kinds.SUBTRACT and source.inputs[0] == start
