"""The activations that the kernels reach in the end, and how they get there."""

from typing import Callable, Dict, Iterable, List, NamedTuple, Set, Tuple, TypeVar

from swlink.advice.findings import Finding
from swlink.advice.run.activation import Activation
from swlink.analysis.facts import Facts
from swlink.system.graphs import components, reachable

_Node = TypeVar("_Node")


class Usage(NamedTuple):
    # One bit for each kernel, so that a program with thousands costs little.
    kernels: int
    # The most loops that a call of it lies in.
    loop_depth: int

    def merged(self, other: "Usage") -> "Usage":
        return Usage(self.kernels | other.kernels, max(self.loop_depth, other.loop_depth))


UNUSED = Usage(0, 0)


class Reach:
    def __init__(self, facts: Facts, starts: Dict[int, List[Activation]]) -> None:
        """`starts` are where the host may start each kernel."""
        self._facts, self._kernels = facts, list(facts.entries.kernels)
        self._names: Dict[int, List[int]] = {}
        bits = {kernel: 1 << number for number, kernel in enumerate(self._kernels)}
        roots = {start: Usage(bits.get(it, 0), 0) for it, each in starts.items() for start in each}
        # Callers come before their callees.
        self.usage = _spread(roots, _calls)
        # The first of each.
        self.caller: Dict[Activation, Tuple[Activation, int]] = {}
        known = set(roots)
        for caller in self.usage:
            for address, callees in sorted(caller.callees.items()):
                for callee in set(callees) - known:
                    self.caller[callee] = caller, address
                    known.add(callee)
        # Those that run for sure, and not only if a call through a pointer goes there.
        self.certain: Set[Activation] = reachable(roots, _named_callees)

    def kernels(self, usage: Usage) -> List[int]:
        if usage.kernels not in self._names:
            chosen = reversed(f"{usage.kernels:b}")
            self._names[usage.kernels] = [
                it for it, bit in zip(self._kernels, chosen) if bit == "1"
            ]
        return self._names[usage.kernels]

    def for_each_kernel(self, finding: Finding, usage: Usage) -> List[Finding]:
        symbols = map(self._facts.program.labels.function, self.kernels(usage))
        return [finding._replace(kernel=symbol) for symbol in symbols] or [finding]

    def at(self, activation: Activation, address: int) -> Usage:
        kernels, depth = self.usage[activation]
        return Usage(kernels, depth + len(activation.routine.loops_around(address)))

    def leading_to(self, goals: Iterable[Activation]) -> Set[Activation]:
        callers: Dict[Activation, List[Activation]] = {}
        for caller in self.usage:
            for callee in caller.all_callees():
                callers.setdefault(callee, []).append(caller)
        return reachable(goals, lambda activation: callers.get(activation, ()))

    def by_routine(self) -> Dict[int, Usage]:
        usages: Dict[int, Usage] = {}
        for activation, usage in self.usage.items():
            entry = activation.routine.entry
            usages[entry] = usage.merged(usages.get(entry, UNUSED))
        return usages

    def in_libraries(self) -> Dict[int, Usage]:
        """Of the routines behind the runtime's functions, which the run does not enter."""
        facts = self._facts
        roots: Dict[int, Usage] = {}
        for activation in self.usage:
            for address, call in activation.library_calls.items():
                if facts.program.code.holds(call.entry):
                    usage = self.at(activation, address)
                    roots[call.entry] = usage.merged(roots.get(call.entry, UNUSED))

        def calls(entry: int) -> List[Tuple[int, int]]:
            callees = filter(facts.program.code.holds, facts.named_graph.successors(entry))
            return [(callee, 0) for callee in callees]

        return _spread(roots, calls)


def _calls(activation: Activation) -> List[Tuple[Activation, int]]:
    return [
        (callee, len(activation.routine.loops_around(address)))
        for address, callees in sorted(activation.callees.items())
        for callee in callees
    ]


def _named_callees(activation: Activation) -> Iterable[Activation]:
    for address, callees in activation.callees.items():
        if address not in activation.guesses:
            yield from callees


def _spread(
    roots: Dict[_Node, Usage], calls: Callable[[_Node], List[Tuple[_Node, int]]]
) -> Dict[_Node, Usage]:
    """`calls` gives each callee, and the loops around its call."""
    arriving, usages = dict(roots), {}
    for members in reversed(list(components(roots, lambda it: (node for node, _ in calls(it))))):
        usage = UNUSED
        for member in members:
            usage = usage.merged(arriving.get(member, UNUSED))
        usages.update(dict.fromkeys(members, usage))
        for member in members:
            for callee, depth in calls(member):
                onward = Usage(usage.kernels, usage.loop_depth + depth)
                arriving[callee] = onward.merged(arriving.get(callee, UNUSED))
    return usages
