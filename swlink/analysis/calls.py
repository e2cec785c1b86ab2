"""The call graph: who reaches what, and how deep in loops a call lies."""

import re
from typing import AbstractSet, Callable, Dict, Iterable, List, NamedTuple, Sequence, Set

from swlink.analysis.kernels import Entries
from swlink.analysis.routines import Call, Routine, Routines
from swlink.names.launches import is_launch_code
from swlink.system.graphs import components, reachable

# A node that calls every function that a pointer may hold, so that n calls make 2n edges.
POINTER = -4
# Every virtual class links these in, but only the C++ runtime calls them.
_FOR_THE_RUNTIME = re.compile(
    r"slave__ZNK?(10__cxxabiv1\d+__\w+|St9)type_info|slave___g(xx|cc)_personality"
)
UNWINDER = "slave__Unwind_"
_THE_RUNTIME = ("slave___dynamic_cast", "slave___cxa_call_unexpected", UNWINDER)


class Edge(NamedTuple):
    address: int
    callee: int
    # How much of the stack the caller holds meanwhile.
    depth: int


class CallGraph:
    """Its nodes are the addresses at which functions are entered, in slave code or not."""

    def __init__(
        self,
        routines: Routines,
        name: Callable[[int], str],
        pointer_targets: AbstractSet[int] = frozenset(),
        may_throw: bool = False,
    ) -> None:
        self.routines, self._code, self._name = routines, routines.flow.code, name
        self.pointer_targets, self.may_throw = sorted(pointer_targets), may_throw
        self._edges = {POINTER: [Edge(0, target, 0) for target in self.pointer_targets]}

    def calls(self, node: int) -> List[Call]:
        """Handlers cannot run in a program where nothing can unwind the stack."""
        if not self._code.holds(node):
            return []
        routine = self.routines.at(node)
        if self.may_throw or not self.routines.flow.marks.pads:
            return routine.calls
        return [
            it for it in routine.calls if routine.block_at(it.address) in routine.without_exceptions
        ]

    def launch(self, node: int) -> List[Call]:
        """In a proxy, a call through a pointer may be the launch of its kernel."""
        found = [call for call in self.calls(node) if call.callees is None]
        return found if found and self.is_launch_code(node) else []

    def is_launch_code(self, node: int) -> bool:
        return self._code.holds(node) and is_launch_code(self._name(node))

    def callees(self, node: int, call: Call) -> Sequence[int]:
        if call.callees is not None:
            return call.callees
        # Where it is the only one on the proxy's way, it is nothing else.
        way = reachable([node], self._helpers) if self.is_launch_code(node) else ()
        return [] if sum(len(self.launch(it)) for it in way) == 1 else [POINTER]

    def _helpers(self, node: int) -> List[int]:
        named = (callee for call in self.calls(node) for callee in call.callees or ())
        return list(filter(self.is_launch_code, named))

    def edges(self, node: int) -> List[Edge]:
        if node not in self._edges:
            self._edges[node] = [
                Edge(call.address, callee, call.depth)
                for call in self.calls(node)
                for callee in self.callees(node, call)
            ]
        return self._edges[node]

    def successors(self, node: int) -> List[int]:
        return [edge.callee for edge in self.edges(node)]

    def reached(self, roots: Iterable[int]) -> Set[int]:
        """The routines, without what lies outside the slave code."""
        return set(filter(self._code.holds, reachable(roots, self.successors)))

    def entry_loop_depths(self, roots: Iterable[int]) -> Dict[int, int]:
        """For each routine that the roots reach, the most loops that a call of it lies in."""
        depths: Dict[int, int] = {}
        for members in reversed(list(components(roots, self.successors))):
            inside = set(members)
            outer = max(depths.get(member, 0) for member in members)
            calls = [
                (edge.callee, self._loop_depth(member, edge))
                for member in members
                for edge in self.edges(member)
            ]
            # Functions that call each other share the deepest loop that one of those calls is in.
            outer += max((depth for callee, depth in calls if callee in inside), default=0)
            depths.update(dict.fromkeys(members, outer))
            for callee, depth in calls:
                if callee not in inside:
                    depths[callee] = max(depths.get(callee, 0), outer + depth)
        return {node: depth for node, depth in depths.items() if self._code.holds(node)}

    def _loop_depth(self, node: int, edge: Edge) -> int:
        return 0 if node == POINTER else len(self.routines.at(node).loops_around(edge.address))


def build_graph(
    routines: Routines, name: Callable[[int], str], roots: List[int], entries: Entries
) -> CallGraph:
    """A pointer may hold what data or the host holds, and any address that running code takes."""
    flow, may_throw = routines.flow, False
    targets: Set[int] = set()
    while True:
        graph = CallGraph(routines, name, targets, may_throw)
        nodes = reachable(roots, graph.successors)
        running = [routines.at(it) for it in nodes if flow.code.holds(it)]
        # To reach a handler, some code must set $30 in a way that is a doubt, or not be seen.
        throws = bool(flow.marks.pads) and (
            len(running) < len(nodes - {POINTER}) or any(routine.doubts for routine in running)
        )
        more: Set[int] = set()
        if POINTER in nodes:
            starting = map(routines.at, graph.reached(entries.runtime))
            more = _taken(routines, [*running, *starting], entries.handed)
        if more and not any(name(it.entry).startswith(_THE_RUNTIME) for it in running):
            more = {it for it in more if not _FOR_THE_RUNTIME.match(name(it))}
        if more <= targets and throws <= may_throw:
            return graph
        targets, may_throw = targets | more, may_throw or throws


def _taken(routines: Routines, running: List[Routine], handed: AbstractSet[int]) -> Set[int]:
    flow, found = routines.flow, set(handed)
    starts = {part.start for routine in running for part in routine.parts}
    for target, holders in flow.marks.holders.items():
        if any(flow.code.holds(it) and flow.part(it).start in starts for it in holders):
            found.add(target)
    # A load that serves only calls takes no address, unless one of them has lost track of it.
    lost = (call.address for routine in running for call in routine.calls if call.callees is None)
    found.update(map(flow.entry, filter(None, map(flow.callee, lost))))
    for routine in () if flow.marks.has_relocations else running:
        found.update(it for it in routine.values.formed.values() if it and flow.code.holds(it))
    # A label that its own function jumps to is no function. Only a symbol shows whose it is.
    inner = {
        it for it in filter(flow.code.function_at, found) if flow.entry(it) != flow.part(it).start
    }
    return found - {it for it in inner if routines.holding(it).is_label(it)}
