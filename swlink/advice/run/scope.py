"""What the call graph tells before a run: who reaches the runtime, and how far the run may go."""

from typing import Dict, List, Optional, Sequence, Set

from swlink.analysis.facts import Facts
from swlink.opcodes import runtime
from swlink.system.graphs import reachable
from swlink.system.lazy import lazy

# A loop is followed several times.
_STEPS_A_WORD = 2


class RunScope:
    def __init__(self, facts: Facts, most_steps: Optional[int]) -> None:
        self._facts, self._most_steps = facts, most_steps
        # Only the report of accesses has a use for the inside of `exp`.
        program = facts.program
        self.summaries = program.runtime if most_steps is None else program.known_functions
        # Whether the limit has kept the run out of some function.
        self.is_cut_short = False

    def roots(self) -> List[int]:
        """In a file with no kernel, any global function may become one. The runtime's may not."""
        facts = self._facts
        if facts.entries.kernels:
            return list(facts.entries.kernels)
        runtimes = facts.entries.runtime.union(filter(facts.is_runtime, facts.roots))
        return sorted(set(facts.roots) - facts.named_graph.reached(runtimes))

    def may_enter(self, entry: int, steps: int) -> bool:
        """`steps` are those taken so far. The way to ldm_malloc is followed for longer."""
        if self._most_steps is None:
            return True
        limit = self._most_steps
        if entry in self.allocating:
            limit *= 2
        elif _STEPS_A_WORD * self._words > limit:
            limit //= 20  # the run cannot get to its end, so it is not worth all its steps
        has_room = steps + len(self._facts.flow.part(entry)) <= limit
        self.is_cut_short |= not has_room
        return has_room

    def reached_functions(self, does: Sequence[str]) -> List[int]:
        """Those of the runtime's that do one of these things."""
        functions = self._facts.program.runtime.items()
        return [entry for entry, it in functions if it.does in does and entry in self._reached]

    @lazy
    def allocating(self) -> Set[int]:
        """The functions that reach ldm_malloc."""
        return self._leading_to(runtime.ALLOCATORS)

    @lazy
    def forwarding(self) -> Set[int]:
        """The functions that reach a transfer or ldm_free."""
        return self._leading_to([*runtime.TRANSFERS, runtime.FREE])

    @lazy
    def _reached(self) -> Set[int]:
        return reachable(self._facts.roots, self._facts.graph.successors)

    @lazy
    def _words(self) -> int:
        """Of all the functions that a whole run would enter."""
        facts, known = self._facts, self.summaries
        own = reachable(facts.roots, lambda it: () if it in known else facts.graph.successors(it))
        followed = filter(facts.program.code.holds, own - known.keys())
        return sum(len(facts.flow.part(entry)) for entry in followed)

    def _leading_to(self, does: Sequence[str]) -> Set[int]:
        goals = self.reached_functions(does)
        callers: Dict[int, List[int]] = {}
        for node in self._reached if goals else ():
            for callee in self._facts.graph.successors(node):
                callers.setdefault(callee, []).append(node)
        return reachable(goals, lambda node: callers.get(node, ()))
