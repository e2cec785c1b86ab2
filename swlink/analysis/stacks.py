"""The worst-case stack of each kernel: the deepest chain of frames, and the doubts about it."""

from typing import Dict, FrozenSet, Iterator, List, Mapping, NamedTuple, Optional, Sequence, Set

from swlink.analysis import doubts as reasons
from swlink.analysis.calls import ANY_POINTER, CallGraph, Edge
from swlink.analysis.doubts import Doubt
from swlink.system.graphs import components

# One is enough to leave no bound. A few more save the user a round of mending.
_MOST_DOUBTS = 24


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
    # The nearest first.
    doubts: List[StackDoubt]
    # The deepest chain of calls. That of a typed launch starts at its proxy.
    chain: List[Link]
    # The functions that it reaches whose need was stated, and not found.
    stated: List[int]


class _Depth(NamedTuple):
    size: int
    # The next function on the deepest chain.
    callee: Optional[int] = None


class Stacks:
    """Each function is measured once, however many kernels reach it."""

    def __init__(self, graph: CallGraph, stated: Mapping[int, int] = {}) -> None:
        """`stated` is what some functions need, with all that they call."""
        self._graph, self.stated = graph, stated
        self._code = graph.routines.flow.code
        self._depths: Dict[int, _Depth] = {}
        self._recursions: Dict[int, Doubt] = {}
        # The functions that reach a doubt, and the stated ones that each reaches.
        self._doubtful: Set[int] = set()
        self._reached_stated: Dict[int, FrozenSet[int]] = {}

    def of(self, kernel: int, proxies: Sequence[int] = ()) -> Stack:
        own = self._chain(kernel)
        chains = [own]
        for proxy in proxies:
            # The proxy also calls whatever copies the pack.
            chains.append(self._chain(proxy))
            chains += (launch + own for launch in self._launches(proxy, set()))
        deepest = max(chains, key=lambda chain: (_total(chain), len(chain)))
        starts = [kernel, *proxies]
        stated = sorted(set().union(*(self._reached_stated[start] for start in starts)))
        return Stack(kernel, _total(deepest), self._doubts(starts), deepest, stated)

    def _edges(self, node: int) -> List[Edge]:
        return [] if node in self.stated else self._graph.edges(node)

    def _frame(self, node: int) -> int:
        if node in self.stated:
            return self.stated[node]
        return self._graph.routines.at(node).frame if self._code.holds(node) else 0

    def _own_doubts(self, node: int) -> List[Doubt]:
        if node in self.stated or not self._code.holds(node):
            return []
        doubts = list(self._graph.routines.at(node).doubts)
        if not self._graph.pointer_targets:
            calls = (edge.address for edge in self._edges(node) if edge.is_indirect)
            doubts += (Doubt(address, reasons.NO_TARGET) for address in calls)
        return doubts

    def _is_outside(self, node: int) -> bool:
        return node != ANY_POINTER and node not in self.stated and not self._code.holds(node)

    def _doubts(self, starts: List[int]) -> List[StackDoubt]:
        callers: Dict[int, Optional[int]] = dict.fromkeys(starts)
        # The call by which each function was first reached.
        reached_at = dict.fromkeys(starts, 0)
        queue = [start for start in starts if start in self._doubtful]
        doubts: List[StackDoubt] = []
        for node in queue:
            own = self._own_doubts(node)
            if node in self._recursions:
                own.append(self._recursions[node])
            if self._is_outside(node):
                own.append(Doubt(reached_at[node], reasons.LEAVES_SLAVE_CODE))
            doubts += (StackDoubt(doubt, _path(callers, node)) for doubt in own)
            if len(doubts) >= _MOST_DOUBTS:
                break
            for edge in self._edges(node):
                if edge.callee in self._doubtful and edge.callee not in callers:
                    callers[edge.callee] = node
                    reached_at[edge.callee] = (
                        reached_at[node] if node == ANY_POINTER else edge.address
                    )
                    queue.append(edge.callee)
        return doubts

    def _launches(self, node: int, above: Set[int]) -> Iterator[List[Link]]:
        """The chains from a proxy to its call of the kernel, which -O0 puts in a helper."""
        for call in self._graph.launches(node):
            yield [Link(node, call.depth)]
        for edge in self._graph.edges(node):
            if edge.callee not in above and self._graph.is_launch_code(edge.callee):
                for rest in self._launches(edge.callee, above | {node}):
                    yield [Link(node, edge.depth), *rest]

    def _chain(self, node: int) -> List[Link]:
        def unmeasured(caller: int) -> List[int]:
            return [edge.callee for edge in self._edges(caller) if edge.callee not in self._depths]

        if node not in self._depths:
            for members in components([node], unmeasured):
                self._measure(members)
        chain = []
        step: Optional[int] = node
        while step is not None:
            size, callee = self._depths[step]
            if step != ANY_POINTER:
                chain.append(
                    Link(step, size if callee is None else size - self._depths[callee].size)
                )
            step = callee
        return chain

    def _measure(self, members: List[int]) -> None:
        """Functions that all call each other, or a single one. What they call is measured."""
        inside = set(members)
        callers: Dict[int, List[Edge]] = {member: [] for member in members}
        callees: Set[int] = set()
        for member in sorted(members):
            for address, callee, depth in self._edges(member):
                if callee in inside:
                    callers[callee].append(Edge(address, member, depth))
                else:
                    callees.add(callee)
        is_recursive = self._note_recursion(callers)
        has_doubt = any(self._own_doubts(it) or self._is_outside(it) for it in members)
        if is_recursive or has_doubt or not self._doubtful.isdisjoint(callees):
            self._doubtful |= inside
        stated = frozenset(inside & self.stated.keys() if self.stated else ())
        stated = stated.union(*(self._reached_stated[callee] for callee in callees))
        self._reached_stated.update(dict.fromkeys(members, stated))
        self._find_depths({member: self._outward(member, inside) for member in members}, callers)

    def _note_recursion(self, callers: Dict[int, List[Edge]]) -> bool:
        """A cycle of tail calls takes no stack. A call through a pointer is the one to name."""
        deepening = [
            (callee != ANY_POINTER, address, caller)
            for callee, edges in callers.items()
            for address, caller, depth in edges
            if depth
        ]
        if deepening:
            _, address, caller = min(deepening)
            reason = reasons.POINTER_RECURSION if ANY_POINTER in callers else reasons.RECURSION
            self._recursions[caller] = Doubt(address, reason)
        return bool(deepening)

    def _find_depths(self, own: Dict[int, _Depth], callers: Dict[int, List[Edge]]) -> None:
        """Each member can reach the deepest one, by the shortest chain at least."""
        deepest = max(own, key=lambda member: own[member].size)
        self._depths[deepest] = own[deepest]
        queue = [deepest]
        for callee in queue:
            for _, caller, depth in callers[callee]:
                if caller not in self._depths:
                    through = _Depth(depth + self._depths[callee].size, callee)
                    self._depths[caller] = (
                        through if through.size > own[caller].size else own[caller]
                    )
                    queue.append(caller)

    def _outward(self, node: int, inside: Set[int]) -> _Depth:
        deepest = _Depth(self._frame(node))
        for _, callee, depth in self._edges(node):
            if callee not in inside:
                size = depth + self._depths[callee].size
                if size > deepest.size or (size == deepest.size and deepest.callee is None):
                    deepest = _Depth(size, callee)
        return deepest


def _path(callers: Dict[int, Optional[int]], node: Optional[int]) -> List[int]:
    path = []
    while node is not None:
        if node != ANY_POINTER:
            path.append(node)
        node = callers[node]
    return path[::-1]


def _total(chain: List[Link]) -> int:
    return sum(link.size for link in chain)
