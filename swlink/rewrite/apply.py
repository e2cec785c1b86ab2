"""Lay out the table, gather the edits, and make them in a copy of the file's bytes."""

import hashlib
import struct
import zlib
from typing import Dict, List, NamedTuple, Optional

from swlink.analysis.loads import GOT
from swlink.elf.image import HEADER_BYTES, Elf
from swlink.elf.record import BLOCK, Copy, Edit, Record, add_record, digest
from swlink.passes.proposal import Proposal
from swlink.program.program import Program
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


def make_plan(found: Survey, allocation: Allocation) -> Plan:
    start = found.program.ldm.table_start
    table, blocks = bytearray(), []
    places = {}
    for need, proposals in allocation.granted:
        table += bytes((need.source - start - len(table)) % need.alignment)
        places[need.identity] = start + len(table)
        table += need.contents
        if proposals[0].made_by == BLOCK:
            blocks.append(Copy(need.source, len(need.contents), places[need.identity]))

    edits: Dict[int, int] = {}
    made_by: Dict[int, str] = {}
    granted = {id(it) for demand in allocation.granted for it in demand.proposals}
    # The earlier pass wins, so it writes last.
    for proposal in reversed(found.proposals):
        if not proposal.need or id(proposal) in granted:
            words = proposal.emit(places[proposal.need.identity] if proposal.need else 0)
            edits.update(words)
            made_by.update(dict.fromkeys(words, proposal.made_by))
    reasons = {at: why for demand, why in allocation.denied for at in _sites(demand.proposals)}
    reasons.update(found.excluded)
    unpatched = (load.site.address for load in found.loads if load.form == GOT)
    left = {address: reasons[address] for address in unpatched if address not in edits}
    return Plan(edits, made_by, bytes(table), blocks, left)


def _sites(proposals: List[Proposal]) -> List[int]:
    return [site for proposal in proposals for site in proposal.sites]


def apply_plan(program: Program, plan: Plan, budget: Optional[int]) -> Optional[bytearray]:
    if not plan.edits:
        return None
    elf, ldm = program.elf, program.ldm
    data = bytearray(elf.data)
    for section, span in program.layout.placed():
        for address in filter(span.__contains__, plan.edits):
            struct.pack_into("<I", data, section.offset + address - span.start, plan.edits[address])
    table, old_table = 0, b""
    if ldm.table:
        table, (start, end) = ldm.table.address, ldm.table.file_range
        old_table = bytes(data[start:end])
        data[start : start + len(plan.table)] = plan.table
    after = digest(Elf(elf.path, memoryview(data)), table, len(old_table))

    # Debuggers and core dumps match files by build-id, so other bytes need another one.
    start, end = elf.build_id() or (0, 0)
    old_build_id = bytes(data[start:end])
    if old_build_id:
        data[start:end] = hashlib.shake_128(old_build_id + after.encode()).digest(end - start)
    record = Record(
        edits={at: Edit(program.code.word(at), made_by) for at, made_by in plan.made_by.items()},
        blocks=plan.blocks,
        ldm_base=ldm.base,
        table=table,
        old_table=old_table,
        digest_before=digest(elf, table, len(old_table)),
        digest_after=after,
        old_build_id=old_build_id,
        old_header=bytes(elf.data[:HEADER_BYTES]),
        old_size=len(elf.data),
        old_checksum=zlib.crc32(elf.data),
        ldm_budget=budget,
    )
    add_record(data, elf, record)
    return data
