"""A routine, summed up: its frame, its calls, where its jumps go, and the doubts about them."""

from bisect import bisect_right
from typing import Dict, List, NamedTuple, Optional, Sequence, Set, Tuple

from swlink.analysis.doubts import Doubt
from swlink.analysis.exits import Call, Exits, parts_of
from swlink.analysis.flow import SWITCH, Block, Flow
from swlink.analysis.frames import measure_frame
from swlink.analysis.jumps import is_case, local_targets
from swlink.analysis.liveness import Liveness
from swlink.analysis.loops import Loops
from swlink.analysis.obstacles import find_obstacle
from swlink.analysis.plain import NotPlain, Outline
from swlink.analysis.values import Values
from swlink.opcodes import instruction as kinds
from swlink.system.lazy import lazy

# The targets of a routine's jumps through a register, and those of SWITCH.
Jumps = Dict[int, List[int]]


class Summary(NamedTuple):
    # The fixed part, if the frame is variable.
    frame: int
    calls: List[Call]
    returns: List[int]
    doubts: List[Doubt]
    jumps: Jumps
    may_loop: bool = True


class Routine:
    """It never changes. A plain one gets its blocks and values only if they are asked for."""

    def __init__(self, flow: Flow, entry: int, summary: Summary, values: Optional[Values]) -> None:
        self._flow, self.entry, self._values = flow, entry, values
        self.frame, self.calls, self.returns, self.doubts, self.jumps, self._may_loop = summary
        self.is_plain = values is None
        self.hides_flow = any(doubt.reason.hides_flow for doubt in self.doubts)

    @lazy
    def blocks(self) -> Dict[int, Block]:
        return self._values.blocks if self._values else self._flow.blocks(self.entry, {})

    @lazy
    def values(self) -> Values:
        return self._values or Values(self._flow, self.entry, self.blocks)

    @lazy
    def loops(self) -> Loops:
        return Loops(self.blocks, self.entry)

    @lazy
    def parts(self) -> Set[range]:
        return parts_of(self._flow, self._values) if self._values else {self._flow.part(self.entry)}

    @lazy
    def edit_obstacle(self) -> Optional[Doubt]:
        """Why the values may not hold for every way in which its words can run."""
        hiding = [doubt for doubt in self.doubts if doubt.reason.hides_flow]
        if hiding:
            return hiding[0]
        cases = self.jumps.get(SWITCH)
        return find_obstacle(self._flow, self.entry, self.parts, self._holds, self._values, cases)

    def block_at(self, address: int) -> Optional[int]:
        start = self._starts[bisect_right(self._starts, address) - 1]
        return start if address in self.blocks[start].addresses else None

    def instruction(self, address: int) -> kinds.Instruction:
        return self._flow.at(address)

    def loops_around(self, address: int) -> List[Set[int]]:
        """Each is a set of blocks. The outermost comes first."""
        return self.loops.around.get(self.block_at(address) or 0, []) if self._may_loop else []

    def _holds(self, address: int) -> bool:
        if self.is_plain:
            return address in self._flow.part(self.entry)
        return self.block_at(address) is not None

    @lazy
    def _starts(self) -> List[int]:
        return sorted(self.blocks)


def analyse(flow: Flow, liveness: Liveness, entry: int) -> Routine:
    try:
        plain = Outline(flow, entry)
    except NotPlain:
        values, jumps = _follow_jumps(flow, entry)
        frame = measure_frame(flow, values)
        exits = Exits(flow, liveness, values, frame.size)
        doubts = frame.doubts + exits.doubts
        return Routine(
            flow, entry, Summary(frame.size, exits.calls, exits.returns, doubts, jumps), values
        )
    calls = [Call(address, (callee,), depth) for address, callee, depth in plain.calls]
    return Routine(
        flow, entry, Summary(plain.frame, calls, plain.returns, [], {}, plain.may_loop), None
    )


def _follow_jumps(flow: Flow, entry: int) -> Tuple[Values, Jumps]:
    """The values show where jumps go, and the code there has more values."""
    jumps: Jumps = {}
    while True:
        values = Values(flow, entry, flow.blocks(entry, jumps))
        more = _with_new_targets(flow, values, jumps)
        if more == jumps:
            return values, jumps
        jumps = more


def _with_new_targets(flow: Flow, values: Values, known: Jumps) -> Jumps:
    jumps = {jump: set(targets) for jump, targets in known.items()}
    for address, state in values.handed_over.items():
        jump = flow.at(address)
        if jump.is_call or jump.kind not in (kinds.JUMP, kinds.RETURN):
            continue
        targets = local_targets(flow, values, address, state)
        if targets and (len(targets) > 1 or is_case(flow, values, state[jump.base])):
            jumps.setdefault(SWITCH, set()).update(targets)
            targets = [SWITCH]
        if targets:
            jumps.setdefault(address, set()).update(targets)
    if SWITCH in jumps:
        jumps[SWITCH].update(flow.cases(parts_of(flow, values)))
    return {jump: sorted(targets) for jump, targets in jumps.items()}


class Routines:
    """Each routine is analysed once, when first asked for."""

    def __init__(self, flow: Flow) -> None:
        self.flow = flow
        self.liveness = Liveness(flow, self._jump_targets)
        # A routine's own analysis cannot wait for that of its callees, so this follows no jump.
        self.blind_liveness = Liveness(flow)
        self._by_entry: Dict[int, Routine] = {}

    def at(self, entry: int) -> Routine:
        if entry not in self._by_entry:
            self._by_entry[entry] = analyse(self.flow, self.blind_liveness, entry)
        return self._by_entry[entry]

    def holding(self, address: int) -> Routine:
        """That of the function in which an address stands. It may not reach that address."""
        start = self.flow.part(address).start
        for owner in map(self.at, self.flow.marks.cold.get(start, ())):
            if owner.block_at(address):
                return owner
        return self.at(start)

    def _jump_targets(self, jump: int) -> Optional[Sequence[int]]:
        routine = self.holding(jump)
        if routine.edit_obstacle or not routine.block_at(jump):
            return None
        return routine.jumps[SWITCH] if jump in routine.jumps else []
