"""How deep in loops each instruction lies.

A backward branch alone is no loop: a rare block that was moved out of line returns by one. A loop
is a set of instructions that can all reach each other; without its entry, its inner loops remain.
"""

from collections import Counter
from typing import Dict, Iterator, List, Set

from swlink.opcodes.model import Model
from swlink.rewrite.code import Function, SlaveCode
from swlink.rewrite.flow import Flow, is_switch

Graph = Dict[int, List[int]]


def loop_depths(code: SlaveCode, model: Model) -> Dict[int, int]:
    flow = Flow(code, model)
    looping = set()
    for target, sources in flow.sources.items():
        function = code.function_at(target)
        if function and any(target <= source < function.end for source in sources):
            looping.add(function)
    depths: Dict[int, int] = Counter()
    for function in looping:
        successors = _graph(code, model, flow, function)
        predecessors: Graph = {address: [] for address in successors}
        for address, following in successors.items():
            for successor in following:
                predecessors[successor].append(address)
        regions = [set(successors)]
        while regions:
            for loop in _cycles(regions.pop(), successors, predecessors):
                for address in loop:
                    depths[address] += 1
                entries = (at for at in loop if not loop.issuperset(predecessors[at]))
                regions.append(loop - {min(entries, default=min(loop))})
    return depths


def _graph(code: SlaveCode, model: Model, flow: Flow, function: Function) -> Graph:
    addresses = range(function.start, function.end - 3, 4)

    def is_case(start: int) -> bool:
        """No branch reaches it, and it is more than the padding before a branch target."""
        for address in range(start, addresses.stop, 4):
            found = model.decode(code.word(address))
            if address in flow.sources or (found and found.mnemonic != "nop"):
                return address not in flow.sources
        return False

    graph = {}
    for address in addresses:
        found = model.decode(code.word(address))
        following = flow.successors(address, found) or []
        if found and is_switch(found):
            following = list(filter(is_case, following))
        graph[address] = [successor for successor in following if successor in addresses]
    return graph


def _cycles(region: Set[int], successors: Graph, predecessors: Graph) -> Iterator[Set[int]]:
    """The strongly connected components of more than one instruction, by Kosaraju's method."""
    finished = []
    unvisited = set(region)
    for root in sorted(region):
        stack = [root] if root in unvisited else []
        unvisited.discard(root)
        while stack:
            onward = next((it for it in successors[stack[-1]] if it in unvisited), None)
            if onward is None:
                finished.append(stack.pop())
            else:
                unvisited.remove(onward)
                stack.append(onward)
    unassigned = set(region)
    for root in reversed(finished):
        component, pending = set(), [root]
        while pending:
            address = pending.pop()
            if address in unassigned:
                unassigned.remove(address)
                component.add(address)
                pending += predecessors[address]
        if len(component) > 1:
            yield component
