"""The call graph: who reaches what, and how deep in loops a call lies."""

import re
from typing import AbstractSet, Callable, Dict, Iterable, List, NamedTuple, Sequence, Set

from swlink.analysis.exits import Call
from swlink.analysis.kernels import Entries
from swlink.analysis.routines import Routine, Routines
from swlink.names.launches import is_launch_code
from swlink.system.graphs import components, reachable

# A node that calls every function that a pointer may hold, so that n calls make 2n edges.
ANY_POINTER = -4
# Every virtual class links these in, but only the C++ runtime calls them.
_FOR_THE_RUNTIME = re.compile(
    r"slave__ZNK?(10__cxxabiv1\d+__\w+|St9)type_info|slave___g(xx|cc)_personality"
)
_THE_RUNTIME = ("slave___dynamic_cast", "slave___cxa_call_unexpected", "slave__Unwind_")


class Edge(NamedTuple):
    address: int
    callee: int
    # How much of the stack the caller holds meanwhile.
    depth: int

    @property
    def is_indirect(self) -> bool:
        return self.callee == ANY_POINTER


class CallGraph:
    """Its nodes are the addresses at which functions are entered, in slave code or not."""

    def __init__(
        self,
        routines: Routines,
        name: Callable[[int], str],
        pointer_targets: AbstractSet[int] = frozenset(),
        may_throw: bool = False,
        closed: AbstractSet[int] = frozenset(),
    ) -> None:
        """The calls of the `closed` functions are not followed."""
        self.routines, self._code, self._name = routines, routines.flow.code, name
        self.pointer_targets, self.may_throw = sorted(pointer_targets), may_throw
        self._closed = closed
        self._edges = {ANY_POINTER: [Edge(0, target, 0) for target in self.pointer_targets]}
        self._successors: Dict[int, List[int]] = {}
        self._is_launch_code: Dict[int, bool] = {}

    def is_followed(self, node: int) -> bool:
        return self._code.holds(node) and node not in self._closed

    def calls(self, node: int) -> List[Call]:
        """Handlers cannot run in a program where nothing can unwind the stack."""
        if not self.is_followed(node):
            return []
        routine, flow = self.routines.at(node), self.routines.flow
        if self.may_throw or not flow.marks.pads or not any(map(flow.pads_in, routine.parts)):
            return routine.calls
        blocks = routine.blocks
        running = reachable([node], lambda it: set(blocks[it].successors) - set(blocks[it].pads))
        return [call for call in routine.calls if routine.block_at(call.address) in running]

    def launches(self, node: int) -> List[Call]:
        """In a proxy, a call through a pointer may be the launch of its kernel."""
        if not self.is_launch_code(node):
            return []
        return [call for call in self.calls(node) if call.callees is None]

    def is_launch_code(self, node: int) -> bool:
        if node not in self._is_launch_code:
            self._is_launch_code[node] = self._code.holds(node) and is_launch_code(self._name(node))
        return self._is_launch_code[node]

    def callees(self, node: int, call: Call) -> Sequence[int]:
        if call.callees is not None:
            return call.callees
        # Where it is the only one on the proxy's way, it is the launch and nothing else.
        way = reachable([node], self._launch_helpers) if self.is_launch_code(node) else ()
        return [] if sum(len(self.launches(it)) for it in way) == 1 else [ANY_POINTER]

    def edges(self, node: int) -> List[Edge]:
        if node not in self._edges:
            self._edges[node] = [
                Edge(call.address, callee, call.depth)
                for call in self.calls(node)
                for callee in self.callees(node, call)
            ]
        return self._edges[node]

    def successors(self, node: int) -> List[int]:
        if node not in self._successors:
            self._successors[node] = [edge.callee for edge in self.edges(node)]
        return self._successors[node]

    def reached(self, roots: Iterable[int]) -> Set[int]:
        """The routines, without what lies outside the slave code."""
        return set(filter(self._code.holds, reachable(roots, self.successors)))

    def entry_loop_depths(self, roots: Iterable[int]) -> Dict[int, int]:
        """For each routine that the roots reach, the most loops that a call of it lies in."""
        depths: Dict[int, int] = {}
        for members in reversed(list(components(roots, self.successors))):
            inside = set(members)
            calls = [
                (edge.callee, self._loop_depth(member, edge))
                for member in members
                for edge in self.edges(member)
            ]
            outer = max(depths.get(member, 0) for member in members)
            # Functions that call each other share the deepest loop that one of those calls is in.
            outer += max((depth for callee, depth in calls if callee in inside), default=0)
            depths.update(dict.fromkeys(members, outer))
            for callee, depth in calls:
                if callee not in inside:
                    depths[callee] = max(depths.get(callee, 0), outer + depth)
        return {node: depth for node, depth in depths.items() if self._code.holds(node)}

    def _launch_helpers(self, node: int) -> List[int]:
        named = (callee for call in self.calls(node) for callee in call.callees or ())
        return list(filter(self.is_launch_code, named))

    def _loop_depth(self, node: int, edge: Edge) -> int:
        return 0 if node == ANY_POINTER else len(self.routines.at(node).loops_around(edge.address))


def build_graph(
    routines: Routines,
    name: Callable[[int], str],
    roots: List[int],
    entries: Entries,
    closed: AbstractSet[int],
) -> CallGraph:
    """A pointer may hold what data or the host holds, and any address that running code takes.

    More targets bring more running code, so the graph is built until neither grows.
    """
    flow, may_throw = routines.flow, False
    targets: Set[int] = set()
    while True:
        graph = CallGraph(routines, name, targets, may_throw, closed)
        nodes = reachable(roots, graph.successors)
        running = [routines.at(node) for node in nodes if graph.is_followed(node)]
        # To reach a handler, some code must set $30 in a way that is a doubt, or not be seen.
        is_all_seen = all(flow.code.holds(node) or node in closed for node in nodes - {ANY_POINTER})
        throws = bool(flow.marks.pads) and (not is_all_seen or any(it.doubts for it in running))
        more: Set[int] = set()
        if ANY_POINTER in nodes:
            starting = map(routines.at, graph.reached(entries.runtime))
            more = entries.callbacks | _taken(routines, [*running, *starting])
            more = {target for target in more if not _is_label(routines, target)}
        if more and not any(name(routine.entry).startswith(_THE_RUNTIME) for routine in running):
            more = {target for target in more if not _FOR_THE_RUNTIME.match(name(target))}
        if more <= targets and (may_throw or not throws):
            return graph
        targets, may_throw = targets | more, may_throw or throws


def _taken(routines: Routines, running: List[Routine]) -> Set[int]:
    """The code addresses that these routines may put into a pointer."""
    flow = routines.flow
    starts = {part.start for routine in running for part in routine.parts}
    taken = flow.marks.tabled_functions | flow.marks.stray_functions
    for target, holders in flow.marks.holders.items():
        if any(flow.code.holds(holder) and flow.part(holder).start in starts for holder in holders):
            taken.add(target)
    for routine in running:
        # A load that serves only calls takes no address, unless one of them has lost track of it.
        lost = (flow.callee(call.address) for call in routine.calls if call.callees is None)
        taken.update(map(flow.entry, filter(None, lost)))
        if not flow.marks.has_relocations:
            taken.update(it for it in routine.values.formed.values() if it and flow.code.holds(it))
    return taken


def _is_label(routines: Routines, address: int) -> bool:
    """One that its own function jumps to is no function. Only a symbol shows whose it is."""
    flow = routines.flow
    if not flow.code.function_at(address) or flow.entry(address) == flow.part(address).start:
        return False
    return any(address in targets for targets in routines.holding(address).jumps.values())
