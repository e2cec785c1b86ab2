"""The worst-case stack of each kernel: the deepest chain of frames, and every doubt about it."""

from typing import Dict, Iterator, List, Mapping, NamedTuple, Optional, Sequence, Set

from swlink.analysis import doubts as reasons
from swlink.analysis.calls import POINTER, CallGraph, Edge
from swlink.analysis.doubts import Doubt
from swlink.system.graphs import components


class Depth(NamedTuple):
    size: int
    # The next function on the deepest chain.
    callee: Optional[int] = None


class StackDoubt(NamedTuple):
    doubt: Doubt
    # The calls that lead to it. A stated need of any of these functions would end it.
    path: List[int]


class Link(NamedTuple):
    function: int
    size: int


class Stack(NamedTuple):
    kernel: int
    # No bound if there is a doubt.
    size: int
    doubts: List[StackDoubt]
    # The deepest chain of calls. That of a typed launch starts at its proxy.
    chain: List[Link]
    # The functions that it reaches whose need was stated, and not found.
    stated: List[int]


class Stacks:
    def __init__(self, graph: CallGraph, stated: Mapping[int, int] = {}) -> None:
        """`stated` is what some functions need, with all that they call."""
        self._graph, self.stated = graph, stated
        self._code = graph.routines.flow.code
        self._depths: Dict[int, Depth] = {}
        self._recursions: Dict[int, Doubt] = {}

    def of(self, kernel: int, proxies: Sequence[int] = ()) -> Stack:
        chains = [self._chain(kernel)]
        for proxy in proxies:
            # The proxy also calls whatever copies the pack.
            chains.append(self._chain(proxy))
            chains += (launch + chains[0] for launch in self._launches(proxy, set()))
        deepest = max(chains, key=lambda chain: (_total(chain), len(chain)))
        callers: Dict[int, Optional[int]] = dict.fromkeys([kernel, *proxies])
        doubts = list(self._doubts(callers))
        stated = sorted(callers.keys() & self.stated.keys())
        return Stack(kernel, _total(deepest), doubts, deepest, stated)

    def _edges(self, node: int) -> List[Edge]:
        return [] if node in self.stated else self._graph.edges(node)

    def _frame(self, node: int) -> int:
        own = self._graph.routines.at(node).frame if self._code.holds(node) else 0
        return self.stated.get(node, own)

    def _doubts(self, callers: Dict[int, Optional[int]]) -> Iterator[StackDoubt]:
        """Those of every function that can be reached, the nearest first. None can be lost."""

        def path(node: Optional[int]) -> List[int]:
            found = []
            while node is not None:
                found.append(node)
                node = callers[node]
            return [it for it in reversed(found) if it != POINTER]

        queue, pointer_call = list(callers), 0
        for node in queue:
            own = self._code.holds(node) and node not in self.stated
            for doubt in self._graph.routines.at(node).doubts if own else ():
                yield StackDoubt(doubt, path(node))
            if node in self._recursions:
                yield StackDoubt(self._recursions[node], path(node))
            for address, callee, _ in self._edges(node):
                pointer_call = pointer_call or address * (callee == POINTER)
                if callee == POINTER and not self._graph.pointer_targets:
                    yield StackDoubt(Doubt(address, reasons.NO_TARGET), path(node))
                elif callee not in callers:
                    callers[callee] = node
                    queue.append(callee)
                    if not (callee == POINTER or self._code.holds(callee) or callee in self.stated):
                        yield StackDoubt(
                            Doubt(address or pointer_call, reasons.LEAVES_SLAVE_CODE), path(callee)
                        )

    def _launches(self, node: int, above: Set[int]) -> Iterator[List[Link]]:
        """The chains from a proxy to its call of the kernel, which -O0 puts in a helper."""
        yield from ([Link(node, call.depth)] for call in self._graph.launch(node))
        for edge in self._graph.edges(node):
            if edge.callee not in above and self._graph.is_launch_code(edge.callee):
                for rest in self._launches(edge.callee, above | {node}):
                    yield [Link(node, edge.depth), *rest]

    def _chain(self, node: int) -> List[Link]:
        def unmeasured(each: int) -> List[int]:
            return [it.callee for it in self._edges(each) if it.callee not in self._depths]

        for members in components([] if node in self._depths else [node], unmeasured):
            self._measure(members)
        chain = []
        step: Optional[int] = node
        while step is not None:
            size, callee = self._depths[step]
            chain.append(Link(step, size - (0 if callee is None else self._depths[callee].size)))
            step = callee
        return [link for link in chain if link.function != POINTER]

    def _measure(self, members: List[int]) -> None:
        """Functions that all call each other, or a single one. What they call is measured."""
        inside = set(members)
        own = {member: self._outward(member, inside) for member in members}
        callers: Dict[int, List[Edge]] = {member: [] for member in members}
        deepening = []
        for member in sorted(members):
            for address, callee, depth in self._edges(member):
                if callee in inside:
                    callers[callee].append(Edge(address, member, depth))
                    # A cycle of tail calls takes no stack.
                    deepening += [(callee != POINTER, address, member)] if depth else []
        if deepening:
            _, address, member = min(deepening)
            reason = reasons.POINTER_RECURSION if POINTER in inside else reasons.RECURSION
            self._recursions[member] = Doubt(address, reason)
        # Each member can reach the deepest one, by the shortest chain at least.
        deepest = max(members, key=lambda member: own[member].size)
        self._depths[deepest] = own[deepest]
        queue = [deepest]
        for callee in queue:
            for _, caller, depth in callers[callee]:
                if caller not in self._depths:
                    through = Depth(depth + self._depths[callee].size, callee)
                    self._depths[caller] = (
                        through if through.size > own[caller].size else own[caller]
                    )
                    queue.append(caller)

    def _outward(self, node: int, inside: Set[int]) -> Depth:
        deepest = Depth(self._frame(node))
        for _, callee, depth in self._edges(node):
            if callee not in inside:
                size = depth + self._depths[callee].size
                if size > deepest.size or (size == deepest.size and deepest.callee is None):
                    deepest = Depth(size, callee)
        return deepest


def _total(chain: List[Link]) -> int:
    return sum(link.size for link in chain)
