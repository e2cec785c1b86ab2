"""A load that serves only calls gives way to direct branches.

    ldl  $27, f($29)             nop
    call $26, ($27)       ->     br $26, f+8       (or f, if it never reads $27)

    f: ldih $29, high($27)       skipped: $27 is stale, and gp is already right
       ldi  $29, low($29)

A symbol's st_other claims to say which callees allow this, but it is wrong in real files.
"""

from typing import Iterator, List, NamedTuple, Optional

from swlink.analysis.facts import Facts
from swlink.analysis.flow import PAIR_BYTES, Flow
from swlink.analysis.gp import pair_value
from swlink.analysis.loads import Load
from swlink.analysis.routines import Routine
from swlink.elf.record import DIRECT
from swlink.elf.relocations import LITERAL
from swlink.opcodes.instruction import CALLEE_ADDRESS, GP, JUMP
from swlink.passes.proposal import Proposal, Words, fixed

_CALLEE_AND_GP = 1 << CALLEE_ADDRESS | 1 << GP


class Arrival(NamedTuple):
    """What holds at a call, on every path."""

    # Whether $27 is from the load.
    has_callee: bool
    gp: Optional[int]


def propose(facts: Facts, loads: List[Load]) -> Iterator[Proposal]:
    code = facts.program.code
    for load in loads:
        if load.kind == LITERAL and load.value and code.holds(load.value):
            for site in filter(code.call_loads.__contains__, load.addresses):
                words = _direct(facts, site, load.value, load.gp)
                if words:
                    yield Proposal(DIRECT, list(words), None, fixed(words))


def _direct(facts: Facts, site: int, callee: int, gp: Optional[int]) -> Optional[Words]:
    flow, routine = facts.flow, facts.routines.holding(site)
    calls = flow.code.calls_of_load[site]
    if routine.edit_obstacle or flow.at(site).result != CALLEE_ADDRESS:
        return None
    arrivals = [_arrival(flow, routine, site, gp, call) for call in calls]
    if not all(arrival.has_callee for arrival in arrivals):
        return None
    if any(call.kind != JUMP or call.base != CALLEE_ADDRESS for call in map(flow.at, calls)):
        return None
    target, wanted_gp = callee, _gp_of(facts, callee)
    if wanted_gp is not None and all(arrival.gp == wanted_gp for arrival in arrivals):
        target += PAIR_BYTES
    if facts.routines.liveness.would_miss(site, dict.fromkeys(calls, target)):
        return None
    formats = facts.machine.model.formats
    words = {site: formats["nop"].opcode}
    for call in calls:
        operands = {"ra": flow.at(call).result, "offset": target - call - 4}
        if not formats["br"].holds(**operands):
            return None
        words[call] = formats["br"].encode(**operands)
    return words


def _arrival(flow: Flow, routine: Routine, site: int, gp: Optional[int], call: int) -> Arrival:
    # In a plain routine, no label stands between a call and the last load of $27 before it.
    if routine.is_plain and site < call and flow.at(site).base == GP:
        between = flow.listing.run(site + 4, call)
        if not any(it.writes & _CALLEE_AND_GP or it.is_call for _, it in between):
            return Arrival(True, gp)
    state = routine.values.handed_over.get(call)
    if not state:
        return Arrival(False, None)
    callee = state[CALLEE_ADDRESS]
    return Arrival(callee.number is not None and callee.source.address == site, state[GP].number)


def _gp_of(facts: Facts, callee: int) -> Optional[int]:
    """What its first two words make of $27."""
    code = facts.program.code
    if code.gp_pairs.get(callee) != callee + 4:
        return None
    return pair_value(code, facts.machine.model, callee, CALLEE_ADDRESS)
