"""The call graph: who reaches what, how deep the stack gets, and how deep in loops a call lies."""

from typing import AbstractSet, Dict, Iterable, List, NamedTuple, Optional, Set

from swlink.analysis.frames import Call, Doubt, Frame, Frames
from swlink.analysis.graphs import components, reachable
from swlink.analysis.routines import Routines

# A node that calls every function that a pointer may hold.
POINTER = -4
RECURSION, POINTER_RECURSION = "recursion", "a call through a pointer, which may be recursion"


class Depth(NamedTuple):
    """A lower bound if there is a doubt."""

    size: int
    # The next function on the deepest chain.
    callee: Optional[int]
    doubt: Optional[Doubt]


class CallGraph:
    """Its nodes are the addresses at which functions are entered."""

    def __init__(
        self, routines: Routines, pointer_targets: AbstractSet[int], proxies: AbstractSet[int]
    ) -> None:
        """A proxy's call through a pointer is its kernel's launch, which is counted apart."""
        self._routines, self._flow, self._proxies = routines, routines.flow, proxies
        self._own = Frames(routines)
        targets = [Call(0, target, 0) for target in sorted(pointer_targets)]
        self._frames = {POINTER: Frame(0, targets)}
        self._callees: Dict[int, List[int]] = {}
        self._depths: Dict[int, Depth] = {}

    def frame(self, node: int) -> Frame:
        """Its calls go to nodes."""
        if node not in self._frames:
            flow, frame = self._flow, self._own.of(node)
            calls = []
            for address, callee, depth in frame.calls:
                if callee is None and node not in self._proxies:
                    calls.append(Call(address, POINTER, depth))
                elif callee is not None and flow.code.holds(callee):
                    calls.append(Call(address, flow.entry(callee), depth))
            self._frames[node] = Frame(frame.size, calls, frame.doubt)
        return self._frames[node]

    def launch_depth(self, proxy: int) -> int:
        """How much of the stack a proxy holds while its kernel runs."""
        return max((it.depth for it in self._own.of(proxy).calls if it.callee is None), default=0)

    def callees(self, node: int) -> List[int]:
        if node not in self._callees:
            self._callees[node] = [it.callee for it in self.frame(node).calls if it.callee]
        return self._callees[node]

    def reached(self, roots: Iterable[int]) -> Set[int]:
        return reachable(roots, self.callees) - {POINTER}

    def depth(self, node: int) -> Depth:
        def unmeasured(each: int) -> Iterable[int]:
            return (callee for callee in self.callees(each) if callee not in self._depths)

        for members in components([] if node in self._depths else [node], unmeasured):
            self._measure(members)
        return self._depths[node]

    def chain(self, node: int) -> List[int]:
        found: List[int] = []
        step: Optional[int] = node
        while step is not None:
            found.append(step)
            step = self.depth(step).callee
        return [it for it in found if it != POINTER]

    def entry_loop_depths(self, roots: Iterable[int]) -> Dict[int, int]:
        """For each function that the roots reach, the most loops that a call of it lies in."""
        depths: Dict[int, int] = {}
        for members in reversed(list(components(roots, self.callees))):
            inside = set(members)
            outer = max(depths.get(member, 0) for member in members)
            calls = [
                (call.callee, self._routines.loop_depth(call.address) if call.address else 0)
                for member in members
                for call in self.frame(member).calls
            ]
            # Functions that call each other share the deepest loop that one of those calls is in.
            outer += max((depth for callee, depth in calls if callee in inside), default=0)
            depths.update(dict.fromkeys(members, outer))
            for callee, depth in calls:
                if callee and callee not in inside:
                    depths[callee] = max(depths.get(callee, 0), outer + depth)
        depths.pop(POINTER, None)
        return depths

    def _measure(self, members: List[int]) -> None:
        """Functions that all call each other, or a single one. What they call is measured."""
        inside = set(members)
        own = {member: self._outward(member, inside) for member in members}
        callers: Dict[int, List[Call]] = {member: [] for member in members}
        doubt = None
        for member in sorted(members):
            for call in self.frame(member).calls:
                if call.callee in callers:
                    callers[call.callee].append(Call(call.address, member, call.depth))
                    # A cycle of tail calls takes no stack.
                    if call.depth and not doubt:
                        doubt = Doubt(
                            call.address, POINTER_RECURSION if POINTER in inside else RECURSION
                        )
        doubt = doubt or next((it.doubt for it in own.values() if it.doubt), None)
        # Each member can reach the deepest one, by the shortest chain at least.
        deepest = max(members, key=lambda member: own[member].size)
        self._depths[deepest] = own[deepest]._replace(doubt=doubt)
        queue = [deepest]
        for callee in queue:
            for _, caller, depth in callers[callee]:
                if caller is not None and caller not in self._depths:
                    through = Depth(depth + self._depths[callee].size, callee, doubt)
                    is_deeper = through.size > own[caller].size
                    self._depths[caller] = (
                        through if is_deeper else own[caller]._replace(doubt=doubt)
                    )
                    queue.append(caller)

    def _outward(self, node: int, inside: Set[int]) -> Depth:
        size, calls, doubt = self.frame(node)
        deepest = None
        for _, callee, depth in calls:
            if callee is not None and callee not in inside:
                below = self._depths[callee]
                doubt = doubt or below.doubt
                if depth + below.size > size or (depth + below.size == size and deepest is None):
                    size, deepest = depth + below.size, callee
        return Depth(size, deepest, doubt)
