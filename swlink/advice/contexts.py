"""The routines once for each way in which they are called, as far as that stays cheap.

`view[i]` is one function, yet it reads the LDM for one caller and main memory for another.
"""

from typing import Dict, Iterator, List, NamedTuple, Optional, Set

from swlink.analysis.calls import POINTER
from swlink.analysis.facts import Facts
from swlink.analysis.routines import Call, Routine
from swlink.opcodes.runtime import DIVIDE, RuntimeFunction
from swlink.system.graphs import components, reachable

# A routine gets this many contexts, or as many as have this many words together.
_FEWEST_COPIES, _MOST_WORDS = 4, 3000


class Context:
    def __init__(self, routine: Routine, callers: "List[Caller]") -> None:
        self.routine, self.callers = routine, callers
        # By the address of each call that names its callee.
        self.callees: Dict[int, List[Context]] = {}
        self.is_root = self.is_pointed_at = False
        # Whether it is the runtime's, whose effect on memory is taken from its description.
        self.is_muted = False
        # Its place in the list of all.
        self.number = 0
        self.loop_depth = 0
        self.kernels: List[int] = []

    @property
    def is_shared(self) -> bool:
        return len(self.callers) + self.is_root > 1 or self.is_pointed_at


class Caller(NamedTuple):
    context: Context
    call: Call


class Contexts:
    def __init__(self, facts: Facts) -> None:
        self._facts, self._graph = facts, facts.graph
        # Callers come before their callees.
        self.all: List[Context] = []
        self.pointer_calls: List[Caller] = []
        self.pointed_at: List[Context] = []
        self.of: Dict[int, List[Context]] = {}
        self._launched: Dict[int, List[int]] = {}
        kernels = facts.entries.kernels
        for entry, kernel in kernels.items():
            for node in filter(self._graph.launch, self._graph.reached(kernel.proxies)):
                self._launched.setdefault(node, []).append(entry)
        self._unfold({it for it in facts.roots if it not in kernels or kernels[it].is_direct})
        for entry, kernel in kernels.items():
            starts = [it for node in (entry, *kernel.proxies) for it in self.of.get(node, ())]
            for context in self.reached(it for it in starts if self.is_start(it)):
                context.kernels.append(entry)

    def is_start(self, context: Context) -> bool:
        """Whether the host or a proxy starts it."""
        return context.is_root or any(self._is_launch(*caller) for caller in context.callers)

    def is_launched(self, context: Context) -> bool:
        """Whether only a proxy calls it."""
        return bool(context.callers) and all(self._is_launch(*it) for it in context.callers)

    def runtime(self, call: Call) -> Optional[RuntimeFunction]:
        is_named = call.callees is not None and len(call.callees) == 1
        return (
            self._facts.program.runtime.get(call.callees[0]) if call.callees and is_named else None
        )

    def may_run(self, context: Context, call: Call) -> Set[str]:
        """What the runtime's functions do that a call may go to, beside others."""
        known = self._facts.program.runtime
        callees = () if self.runtime(call) else self.callees(context, call)
        return {known[it.routine.entry].does for it in callees if it.routine.entry in known}

    def calls(self, context: Context) -> List[Call]:
        return self._graph.calls(context.routine.entry)

    def callees(self, context: Context, call: Call) -> List[Context]:
        """Without the kernels of a launch."""
        if call.callees is None:
            return self.pointed_at if self._graph.callees(context.routine.entry, call) else []
        return context.callees.get(call.address, [])

    def reached(self, starts: Iterator[Context]) -> Set[Context]:
        def following(context: Optional[Context]) -> Iterator[Optional[Context]]:
            """None stands for every call through a pointer."""
            yield from () if context else self.pointed_at
            for call in self.calls(context) if context else ():
                if context and self._graph.callees(context.routine.entry, call):
                    yield from [None] if call.callees is None else self.callees(context, call)

        roots: List[Optional[Context]] = list(starts)
        return set(filter(None, reachable(roots, following)))

    def _is_launch(self, context: Context, call: Call) -> bool:
        return call.callees is None and context.routine.entry in self._launched

    def _unfold(self, roots: Set[int]) -> None:
        holds, targets = self._facts.program.code.holds, set(self._graph.pointer_targets)
        waiting: Dict[int, List[Caller]] = {}

        def successors(node: int) -> List[int]:
            return [*self._graph.successors(node), *self._launched.get(node, ())]

        for members in reversed(list(components(self._facts.roots, successors))):
            is_cycle = len(members) > 1 or members[0] in successors(members[0])
            made = []
            for node in filter(holds, members):
                routine, callers = self._facts.routines.at(node), waiting.setdefault(node, [])
                is_whole = is_cycle or node in targets
                groups = [callers] if is_whole else _grouped(routine, callers, node in roots)
                self.of[node] = [Context(routine, group) for group in groups]
                self.of[node][-1].is_root = node in roots
                self.of[node][-1].is_pointed_at = node in targets
                made += self.of[node]
            for context in made:
                self._add(context, is_cycle, waiting)
        for context in self.all:
            for caller, call in context.callers:
                caller.callees.setdefault(call.address, []).append(context)

    def _add(self, context: Context, is_cycle: bool, waiting: Dict[int, List[Caller]]) -> None:
        entry, callers = context.routine.entry, context.callers
        known = self._facts.program.runtime.get(entry)
        is_called = not (context.is_root or context.is_pointed_at) and bool(callers)
        context.is_muted = bool(known and known.does != DIVIDE) or (
            is_called and all(it.is_muted for it, _ in callers)
        )
        if is_called and not is_cycle:
            context.loop_depth = max(
                it.loop_depth + len(it.routine.loops_around(call.address)) for it, call in callers
            )
        else:
            context.loop_depth = self._facts.entry_loop_depths.get(entry, 0)
        context.number = len(self.all)
        self.all.append(context)
        self.pointed_at += [context] * context.is_pointed_at
        for call in self.calls(context):
            callees = self._graph.callees(entry, call)
            self.pointer_calls += [Caller(context, call)] * (POINTER in callees)
            for callee in [
                *callees,
                *(self._launched[entry] if self._is_launch(context, call) else ()),
            ]:
                waiting.setdefault(callee, []).append(Caller(context, call))


def _grouped(routine: Routine, callers: List[Caller], is_root: bool) -> List[List[Caller]]:
    """Each caller apart; if they are too many, each call; or all together. A root comes last."""
    words = sum(len(block.addresses) for block in routine.blocks.values())
    most = max(_FEWEST_COPIES, _MOST_WORDS // max(words, 1))
    by_call: Dict[int, List[Caller]] = {}
    for caller in callers:
        by_call.setdefault(caller.call.address, []).append(caller)
    groups = [[it] for it in callers] if len(callers) <= most else list(by_call.values())
    return (groups if len(groups) <= most else [callers]) + [[]] * (is_root or not callers)
