"""Lay out the table, and gather the edits that follow from that."""

from typing import Dict, Hashable, List, NamedTuple

from swlink.analysis.loads import GOT, addresses_of
from swlink.elf.record import BLOCK, Copy
from swlink.rewrite.allocate import Allocation
from swlink.rewrite.survey import Survey


class Plan(NamedTuple):
    # New words by address, and the pass that made each.
    edits: Dict[int, int]
    made_by: Dict[int, str]
    table: bytes
    blocks: List[Copy]
    # The GOT loads that stay, with the reason. With the edits, they add up to those found.
    left: Dict[int, str]


def make_plan(survey: Survey, allocation: Allocation) -> Plan:
    start = survey.program.ldm.table_start
    table, blocks = bytearray(), []
    ldm_addresses: Dict[Hashable, int] = {}
    for demand in allocation.granted:
        need = demand.need
        table += bytes((need.source - start - len(table)) % need.alignment)
        ldm_addresses[need.identity] = start + len(table)
        if demand.made_by == BLOCK:
            blocks.append(Copy(need.source, len(need.contents), start + len(table)))
        table += need.contents

    edits: Dict[int, int] = {}
    made_by: Dict[int, str] = {}
    granted = {id(proposal) for demand in allocation.granted for proposal in demand.proposals}
    # The earlier pass wins, so it writes last.
    for proposal in reversed(survey.proposals):
        if not proposal.need or id(proposal) in granted:
            words = proposal.emit(ldm_addresses[proposal.need.identity] if proposal.need else 0)
            edits.update(words)
            made_by.update(dict.fromkeys(words, proposal.made_by))

    reasons = {site: reason for demand, reason in allocation.denied for site in demand.sites}
    reasons.update(survey.excluded)
    in_got = addresses_of(load for load in survey.loads if load.form == GOT)
    left = {address: reasons[address] for address in sorted(set(in_got) - edits.keys())}
    return Plan(edits, made_by, bytes(table), blocks, left)
