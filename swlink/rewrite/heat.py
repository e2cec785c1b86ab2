"""Which values deserve a slot when not all can have one."""

from collections import Counter
from typing import Dict, Iterable, List, Set, Tuple

from swlink.names.demangle import PREFIX, demangle, without_prefix
from swlink.opcodes.model import Model
from swlink.rewrite.code import SlaveCode
from swlink.rewrite.flow import Flow, is_call
from swlink.rewrite.loads import Load
from swlink.rewrite.program import Program


def rank(
    program: Program, model: Model, wanted: Dict[int, List[Load]], preferred: Set[int]
) -> List[int]:
    """The preferred first; then by the deepest loop that loads them; then by their sites."""
    depths = loop_depths(program.code, model)

    def heat(value: int) -> Tuple[int, ...]:
        site_depths = [depths.get(load.site.address, 0) for load in wanted[value]]
        deepest = max(site_depths)
        return value in preferred, deepest, site_depths.count(deepest), len(site_depths)

    return sorted(wanted, key=heat, reverse=True)


def loop_depths(code: SlaveCode, model: Model) -> Dict[int, int]:
    """For each address in a loop, the number of loops around it."""
    flow = Flow(code, model)
    depths: Dict[int, int] = Counter()
    for head, sources in flow.sources.items():
        function = code.function_at(head)
        latches = []
        for source in sources:
            branch = model.decode(code.word(source))
            if function and head <= source < function.end and branch and not is_call(branch):
                latches.append(source)
        if latches:
            for address in _loop_body(code, model, flow, head, latches):
                depths[address] += 1
    return depths


def _loop_body(
    code: SlaveCode, model: Model, flow: Flow, head: int, latches: List[int]
) -> Set[int]:
    """What lies on a path from the head to a backward branch.

    Nothing does where the branch only returns from a rare block that was moved out of line.
    """
    last = max(latches)
    predecessors: Dict[int, List[int]] = {head: []}
    pending = [head]
    while pending:
        address = pending.pop()
        for successor in flow.successors(address, model.decode(code.word(address))) or ():
            if head <= successor <= last:
                if successor not in predecessors:
                    pending.append(successor)
                predecessors.setdefault(successor, []).append(address)
    pending = [latch for latch in latches if latch in predecessors]
    body = set(pending)
    while pending:
        earlier = set(predecessors[pending.pop()]) - body
        body |= earlier
        pending += earlier
    return body


def values_by_name(program: Program, loads: Iterable[Load]) -> Dict[str, Set[int]]:
    """Each loaded value under every name that a user might give to --prefer."""
    values: Dict[str, Set[int]] = {}
    for load in loads:
        if load.value is not None:
            for name in (program.symbols.name(load.site.symbol), program.name_of_value(load.value)):
                if name:
                    values.setdefault(name.partition("+")[0], set()).add(load.value)
    spellings: Dict[str, Set[int]] = {}
    for name, readable in demangle(values).items():
        bare = readable.partition("(")[0]
        for spelling in (name, without_prefix(name), readable, bare, PREFIX + bare):
            spellings.setdefault(spelling, set()).update(values[name])
    return spellings
