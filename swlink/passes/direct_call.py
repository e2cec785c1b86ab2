"""A load that serves only calls gives way to direct branches.

    ldl  $27, f($29)             nop
    call $26, ($27)       ->     br $26, f+8       (or f, if it never reads $27)

    f: ldih $29, high($27)       skipped: $27 is stale, and gp is already right
       ldi  $29, low($29)

A symbol's st_other claims to say which callees allow this, but it is wrong in real files.
"""

from typing import Iterator, List, Optional, Set

from swlink.analysis.facts import Facts
from swlink.analysis.flow import PAIR_BYTES, Flow
from swlink.analysis.gp import pair_value
from swlink.analysis.loads import Load
from swlink.elf.record import DIRECT
from swlink.elf.relocations import LITERAL
from swlink.opcodes.instruction import (
    CALLEE_ADDRESS,
    DIVISION_RETURN,
    GP,
    JUMP,
    NOP,
    RETURN_ADDRESS,
    ZERO,
)
from swlink.passes.proposal import Proposal, Words, fixed


def propose(facts: Facts, loads: List[Load]) -> Iterator[Proposal]:
    for load in loads:
        words = _direct(facts, load)
        if words:
            yield Proposal(DIRECT, list(words), None, fixed(words))


def _direct(facts: Facts, load: Load) -> Optional[Words]:
    site, callee, flow = load.site, load.value or 0, facts.flow
    calls = site.calls
    if site.kind != LITERAL or not calls or len(calls) < len(site.uses):
        return None
    if flow.at(site.address).result != CALLEE_ADDRESS or not flow.code.holds(callee):
        return None
    if not all(flow.code.holds(call) and _is_usual_call(flow, call) for call in calls):
        return None
    span = _span(flow, site.address, calls)
    if span is None:
        return None
    skips_pair = _pair_at(facts, callee, CALLEE_ADDRESS) == (load.gp or -1) and all(
        _holds_gp(facts, load, call) for call in calls
    )
    target = callee + PAIR_BYTES if skips_pair else callee
    if facts.routines.liveness.may_read(target, CALLEE_ADDRESS):
        return None
    if _is_read_elsewhere(facts, site.address, span, calls):
        return None
    formats = facts.machine.model.formats
    words = {site.address: formats["nop"].opcode}
    for call in calls:
        try:
            words[call] = formats["br"].encode(ra=flow.at(call).result, offset=target - call - 4)
        except ValueError:  # too far
            return None
    return words


def _is_usual_call(flow: Flow, address: int) -> bool:
    call = flow.at(address)
    links = (DIVISION_RETURN,) if address in flow.marks.divisions else (RETURN_ADDRESS, ZERO)
    return call.kind == JUMP and call.base == CALLEE_ADDRESS and call.result in links


def _predecessors(flow: Flow, address: int) -> Optional[List[int]]:
    """None if control may come from a place that cannot be listed."""
    if address in flow.entries or address in flow.marks.taken or not flow.code.holds(address - 4):
        return None
    if flow.switches and flow.is_case(address):
        return None
    found = flow.sources.get(address, [])
    found = [*found, address - 4] if flow.falls_through(address - 4) else found
    return found if found or flow.at(address).kind == NOP else None


def _span(flow: Flow, load: int, calls: List[int]) -> Optional[Set[int]]:
    """The instructions from the load to its calls. None unless $27 comes from this load alone."""
    span, pending = set(calls), list(calls)
    while pending:
        sources = _predecessors(flow, pending.pop())
        if sources is None:
            return None
        for source in sources:
            if source != load and source not in span:
                found = flow.at(source)
                if (found.reads | found.writes) >> CALLEE_ADDRESS & 1 or found.is_call:
                    return None
                span.add(source)
                pending.append(source)
    return span


def _is_read_elsewhere(facts: Facts, load: int, span: Set[int], calls: List[int]) -> bool:
    flow, liveness = facts.flow, facts.routines.liveness
    for address in (load, *span):
        if address in calls and not flow.at(address).is_call:
            continue
        for successor in flow.successors(address):
            if successor not in span and liveness.may_read(successor, CALLEE_ADDRESS):
                if address not in calls or liveness.survives(address, CALLEE_ADDRESS):
                    return True
    return False


def _pair_at(facts: Facts, address: int, base: int) -> Optional[int]:
    code = facts.program.code
    if code.gp_pairs.get(address) != address + 4:
        return None
    return pair_value(code, facts.machine.model, address, base)


def _holds_gp(facts: Facts, load: Load, call: int) -> bool:
    """Whether $29 at the call is the load's gp. A callee may return with any other."""
    flow = facts.flow
    # A load through a copy of gp says nothing about $29.
    if flow.at(load.site.address).base != GP:
        return False
    seen, pending = {load.site.address}, [call]
    while pending:
        for source in _predecessors(flow, pending.pop()) or ():
            found = flow.at(source)
            if found.may_write(GP):
                high = source - 4
                is_after_call = flow.at(high - 4).is_call and not flow.sources.keys() & {
                    high,
                    source,
                }
                if not is_after_call or _pair_at(facts, high, RETURN_ADDRESS) != load.gp:
                    return False
            elif found.is_call:
                return False
            elif source not in seen:
                seen.add(source)
                pending.append(source)
    return True
