"""A load that serves only calls gives way to direct branches.

    ldl  $27, f($29)             nop
    call $26, ($27)       ->     br $26, f+8       (or f, if it never reads $27)

    f: ldih $29, high($27)       skipped: $27 is stale, and gp is already right
       ldi  $29, low($29)

A symbol's st_other claims to say which callees allow this, but it is wrong in real files.
"""

from typing import Iterator, List, Optional

from swlink.analysis.facts import Facts
from swlink.analysis.flow import PAIR_BYTES, Flow
from swlink.analysis.gp import pair_value
from swlink.analysis.loads import Load
from swlink.analysis.routines import Routine
from swlink.elf.record import DIRECT
from swlink.elf.relocations import LITERAL
from swlink.opcodes.instruction import CALLEE_ADDRESS, GP, JUMP, RETURN_ADDRESS, ZERO
from swlink.passes.proposal import Proposal, Words, fixed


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
    if not all(_is_usual_call(flow, it) and _gets(flow, routine, it, site.address) for it in calls):
        return None
    gp = _gp_of(facts, callee)
    skips_pair = gp is not None and all(_gp_at(flow, routine, it, load) == gp for it in calls)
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


def _gets(flow: Flow, routine: Routine, call: int, load: int) -> bool:
    """Whether the call has its callee from this load, on every path."""
    if routine.is_plain:
        return load < call and _is_untouched(flow, CALLEE_ADDRESS, load, call)
    state = routine.register_values.handed_over.get(call)
    callee = state[CALLEE_ADDRESS] if state else None
    return callee is not None and callee.number is not None and callee.source.address == load


def _gp_at(flow: Flow, routine: Routine, call: int, load: Load) -> Optional[int]:
    start = load.site.address
    if routine.is_plain and flow.at(start).base == GP and _is_untouched(flow, GP, start, call):
        return load.gp
    return routine.register_values.handed_over[call][GP].number


def _is_untouched(flow: Flow, register: int, load: int, call: int) -> bool:
    """In a plain routine, no label stands between a call and the last load of $27 before it."""
    between = flow.listing.run(load + 4, call)
    return not any(found.may_write(register) or found.is_call for _, found in between)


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
