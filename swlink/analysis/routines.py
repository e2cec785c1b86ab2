"""Each analysis of a family of functions, computed when first asked for. It needs no ELF file."""

from typing import Callable, Dict, List, Optional, Set

from swlink.analysis.blocks import Routine, build_routine
from swlink.analysis.flow import Flow
from swlink.analysis.graphs import reachable
from swlink.analysis.liveness import Liveness
from swlink.analysis.loops import loop_depths
from swlink.analysis.uses import Uses
from swlink.analysis.values import Sources, Value, Values
from swlink.system.lazy import lazy


class Routines:
    """Each method takes any address in the family."""

    def __init__(
        self, flow: Flow, sources: Callable[[], Sources], gp_at: Callable[[int], Value]
    ) -> None:
        self.flow, self.liveness = flow, Liveness(flow)
        self._find_sources, self._gp_at = sources, gp_at
        self._routines: Dict[int, Routine] = {}
        self._values: Dict[int, Values] = {}
        self._hopeful_uses: Dict[int, Uses] = {}
        self._uses: Dict[int, Uses] = {}
        self._depths: Dict[int, Dict[int, int]] = {}

    def routine(self, address: int) -> Routine:
        family = self.flow.family(address)
        if family not in self._routines:
            self._routines[family] = build_routine(self.flow, family, family in self._handled)
        return self._routines[family]

    def values(self, address: int) -> Values:
        """These trust the spill slots. That will do for a report, and not for a rewrite."""
        family = self.flow.family(address)
        if family not in self._values:
            self._values[family] = self._solve(family, follows_spills=True)
        return self._values[family]

    def uses(self, address: int) -> Uses:
        """These trust the spill slots only if no other code can see them."""
        family = self.flow.family(address)
        if family not in self._uses:
            uses = self._hopeful(family)
            callees = (self.flow.callees.get(call) for call in uses.calls_over_slots)
            is_seen = uses.exposes_frame or family in self._handled
            if is_seen or any(map(self._may_look_up_the_stack, callees)):
                uses = Uses(self._solve(family, follows_spills=False), self.flow, self.liveness)
            self._uses[family] = uses
        return self._uses[family]

    def loop_depth(self, address: int) -> int:
        family = self.flow.family(address)
        if family not in self._depths:
            may_loop = family in self._with_backward_edges
            self._depths[family] = loop_depths(self.routine(family)) if may_loop else {}
        return self._depths[family].get(address, 0)

    @lazy
    def _sources(self) -> Sources:
        return self._find_sources()

    @lazy
    def _handled(self) -> Set[int]:
        return set(map(self.flow.family, self.flow.marks.handled))

    @lazy
    def _with_backward_edges(self) -> Set[int]:
        flow = self.flow
        edges = (each for target, each in flow.sources.items() if target <= max(each))
        return flow.switches.union(flow.family(source) for each in edges for source in each)

    def _solve(self, family: int, follows_spills: bool) -> Values:
        routine, gp = self.routine(family), self._gp_at(family)
        return Values(routine, self.flow, self.liveness, self._sources, gp, follows_spills)

    def _hopeful(self, family: int) -> Uses:
        if family not in self._hopeful_uses:
            self._hopeful_uses[family] = Uses(self.values(family), self.flow, self.liveness)
        return self._hopeful_uses[family]

    def _may_look_up_the_stack(self, callee: Optional[int]) -> bool:
        """Arguments past the sixth lie in the caller's frame, among its spill slots."""
        unknown = -1

        def family(entry: Optional[int]) -> int:
            is_known = entry is not None and self.flow.code.holds(entry)
            return self.flow.family(entry) if entry is not None and is_known else unknown

        def going_on(each: int) -> List[int]:
            return [] if each == unknown else list(map(family, self._hopeful(each).tail_calls))

        return any(
            each == unknown
            or self._hopeful(each).exposes_frame
            or self._hopeful(each).touches_callers_frame
            for each in reachable([family(callee)], going_on)
        )
