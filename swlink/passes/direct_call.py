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
from swlink.analysis.sources import State
from swlink.elf.record import DIRECT
from swlink.elf.relocations import LITERAL
from swlink.opcodes.instruction import CALLEE_ADDRESS, GP, JUMP, RETURN_ADDRESS, ZERO
from swlink.passes.proposal import Proposal, Words, fixed

_CALLEE_AND_GP = 1 << CALLEE_ADDRESS | 1 << GP


class Arrival(NamedTuple):
    """What holds at a call, on every path."""

    # Whether $27 is from the load.
    has_callee: bool
    gp: Optional[int]


def propose(facts: Facts, loads: List[Load]) -> Iterator[Proposal]:
    for load in loads:
        words = _direct(facts, load)
        if words:
            yield Proposal(DIRECT, list(words), None, fixed(words))


def _direct(facts: Facts, load: Load) -> Optional[Words]:
    site, callee, flow = load.site, load.value or 0, facts.flow
    if site.kind != LITERAL or not site.serves_only_calls or not flow.code.holds(callee):
        return None
    routine, calls = facts.routines.holding(site.address), site.calls
    if routine.edit_obstacle or flow.at(site.address).result != CALLEE_ADDRESS:
        return None
    arrivals = [_arrival(flow, routine, load, call) for call in calls]
    if not all(it.has_callee for it in arrivals) or not all(
        _is_usual_call(flow, it) for it in calls
    ):
        return None
    gp = _gp_of(facts, callee)
    skips_pair = gp is not None and all(it.gp == gp for it in arrivals)
    target = callee + PAIR_BYTES if skips_pair else callee
    # The search goes through the new branches, so it sees the callee's reads too.
    if facts.routines.liveness.may_read(
        site.address + 4, CALLEE_ADDRESS, dict.fromkeys(calls, target)
    ):
        return None
    formats = facts.machine.model.formats
    words = {site.address: formats["nop"].opcode}
    for call in calls:
        operands = {"ra": flow.at(call).result, "offset": target - call - 4}
        if not formats["br"].holds(**operands):
            return None
        words[call] = formats["br"].encode(**operands)
    return words


def _arrival(flow: Flow, routine: Routine, load: Load, call: int) -> Arrival:
    start = load.site.address
    # In a plain routine, no label stands between a call and the last load of $27 before it.
    if routine.is_plain and start < call and flow.at(start).base == GP:
        between = flow.listing.run(start + 4, call)
        if not any(it.writes & _CALLEE_AND_GP or it.is_call for _, it in between):
            return Arrival(True, load.gp)
    state = routine.register_values.handed_over.get(call) or State({}, {})
    callee = state[CALLEE_ADDRESS]
    return Arrival(callee.number is not None and callee.source.address == start, state[GP].number)


def _is_usual_call(flow: Flow, address: int) -> bool:
    call = flow.at(address)
    is_usual = call.result in (RETURN_ADDRESS, ZERO) or flow.is_division(address)
    return call.kind == JUMP and call.base == CALLEE_ADDRESS and is_usual


def _gp_of(facts: Facts, callee: int) -> Optional[int]:
    """What its first two words make of $27."""
    code = facts.program.code
    if code.gp_pairs.get(callee) != callee + 4:
        return None
    return pair_value(code, facts.machine.model, callee, CALLEE_ADDRESS)
