"""A mistake in the values of a call, and whether it is proved to happen."""

from typing import Callable, Dict, List, NamedTuple, Optional, Sequence

from swlink.advice.findings import FAILS, Finding, spots_of
from swlink.advice.naming import Namer
from swlink.advice.provenance import Provenances
from swlink.advice.reach import Reach
from swlink.advice.run import data
from swlink.advice.run.activation import Activation
from swlink.advice.run.arithmetic import ORDERINGS
from swlink.analysis.flow import SWITCH
from swlink.names.demangle import plain_name
from swlink.program.program import Program
from swlink.system.graphs import reachable


class Mistake(NamedTuple):
    # `{0}` and `{1}` stand for what the registers at fault point to, and `{at}` for `other`.
    cause: str
    fix: str
    registers: Sequence[int] = ()
    # A second instruction that has a part in it.
    other: Optional[int] = None


class Judge:
    def __init__(self, program: Program, reach: Reach, provenances: Provenances, namer: Namer):
        self._program, self._reach = program, reach
        self._provenances, self._namer = provenances, namer

    def is_skewed(self, activation: Activation, address: int, register: int) -> bool:
        """As `(short *)p + 1` is. The run keeps no offset from a pointer of the host's."""
        state = activation.routine.values.handed_over.get(address)
        if not state:
            return False
        root = self._provenances.of(activation.routine, activation, state[register]).trail[-1]
        return root.hops[-1].offset % 4 != 0

    def finding(
        self, question: str, activation: Activation, address: int, mistake: Mistake
    ) -> Optional[Finding]:
        """None if the program may never get there with these values."""
        if activation not in self._reach.certain:
            return None
        state = activation.routine.values.handed_over.get(address)
        values = [state[register] for register in mistake.registers] if state else []
        sources = [self._provenances.of(activation.routine, activation, it) for it in values]
        # The calls by which the values were passed down, the innermost first.
        calls = max((source.calls for source in sources), key=len, default=[])
        helpers = [(activation, address), *calls][: len(calls)]
        # `if (n % 4 == 0) dma(…, n)` in a helper is right even when a caller passes 30.
        if any(is_guarded(*helper, by=_asks_more_than_a_count) for helper in helpers):
            return None
        if is_guarded(activation, address, by=_asks_where_a_variable_is):
            return None
        names = [self._namer.pointee(source) for source in sources]
        others = [mistake.other or address, *(call for _, call in calls[-1:])]
        spots = spots_of(self._program, others)
        names = names or ["a pointer"]  # the values of a routine whose flow is hidden have no names
        cause = mistake.cause.format(names[0], names[-1], at=spots[others[0]])
        fix = mistake.fix.format(at=spots[others[0]])
        if calls:
            caller = plain_name(self._program.labels.function(others[-1]))
            cause += f", called from {caller} at {spots[others[-1]]}"
        return Finding(question, FAILS, cause, fix, address=address)


def is_guarded(activation: Activation, address: int, by: Callable[[Activation, int], bool]) -> bool:
    """Whether every way to an instruction may be turned away by a test of this kind."""
    routine = activation.routine
    goal = routine.block_at(address) or routine.entry
    predecessors: Dict[int, List[int]] = {start: [] for start in routine.blocks}
    for start, successors in activation.successors.items():
        for successor in successors:
            predecessors[successor].append(start)
    leading = reachable([goal], predecessors.__getitem__)

    def unguarded(start: int) -> List[int]:
        onward = list(activation.successors.get(start, ()))
        is_a_test = start in activation.tests or start == SWITCH
        if is_a_test and not leading.issuperset(onward) and by(activation, start):
            return []
        return onward

    return goal not in reachable([routine.entry], unguarded)


def _asks_more_than_a_count(helper: Activation, block: int) -> bool:
    """`if (n > 0)` and `i < n` only ask whether there is work to do."""
    tested = helper.tests.get(block)
    if isinstance(tested, data.Test) and tested.operation in ORDERINGS:
        limits = [*data.numbers(tested.left), *data.numbers(tested.right)]
        return not all(limit in (0, 1) for limit in limits)
    condition = helper.condition(block, helper.successors[block][0]) if block != SWITCH else ""
    return not condition.endswith(("positive", "negative"))


def _asks_where_a_variable_is(activation: Activation, block: int) -> bool:
    """As `(long)buffer < 0x10000` does, to choose between memcpy and DMA."""
    tested = activation.tests.get(block)
    if not isinstance(tested, data.Test) or tested.operation not in ORDERINGS:
        return False
    sides = tested.left, tested.right
    places = (place for side in sides for place in data.targets(side))
    return any(map(data.numbers, sides)) and any(it.region.kind in data.OBJECTS for it in places)
