"""For `swlink report`: why each load was left, and what --tables moves, would move, or cannot."""

from typing import Dict, List, Optional, Set

from swlink.analysis.facts import Facts
from swlink.analysis.loads import GOT, SLOT, addresses_of
from swlink.elf import record as passes
from swlink.elf.table import SLOT_BYTES
from swlink.names.demangle import demangle
from swlink.passes.immediate import as_constant
from swlink.program.program import Program
from swlink.program.prospects import Prospects, TableProspect
from swlink.rewrite.allocate import Allocation, allocate, demands_of
from swlink.rewrite.plan import make_plan
from swlink.rewrite.reserved import as_before, budget_as_before
from swlink.rewrite.room import TABLE_FULL, Cap, HeapFinder, room_for_table, room_in_table
from swlink.rewrite.settings import Settings
from swlink.rewrite.survey import SW5CC, Survey, make_survey

_LEFT_OUT = "the patch left it out, by --only or --skip or as unproved"


def find_prospects(facts: Facts, asked: Settings, find_heaps: HeapFinder) -> Prospects:
    """`facts` are of the code as it was linked."""
    program, record = facts.program, facts.program.record
    settings = as_before(asked, record)._replace(ldm_budget=budget_as_before(asked, record))
    obstacle = SW5CC if program.ldm.is_sw5cc_layout else None
    survey = with_tables = make_survey(program, facts, settings, obstacle)
    reasons = _reasons(survey, settings)
    warnings = survey.warnings if asked.relax or asked.tables else []
    if survey.obstacle:
        return Prospects(reasons, _bytes_for_values(survey), [], 0, 0, warnings)

    if not settings.tables and facts.read_only_sites:
        with_tables = make_survey(program, facts, settings._replace(tables=True))
    room = room_for_table(facts, find_heaps, settings.ldm_budget, moves_data=True)
    allocation = allocate(with_tables, room, settings.prefer)
    needed = allocation.size if settings.tables else _bytes_for_slots(survey)
    # A record with no budget in it may still be of a link that had one.
    if record and record.blocks and allocation.size > len(record.old_table):
        room = room.within(Cap(len(record.old_table), TABLE_FULL))
        allocation = allocate(with_tables, room, settings.prefer)
    data = [demand for demand in allocation.granted if demand.made_by != passes.SLOT]
    saved = {address for demand in data for address in demand.saves}
    tables = _tables(program, _fates(with_tables, allocation))
    return Prospects(reasons, needed, tables, len(saved), allocation.size, warnings)


def _reasons(survey: Survey, settings: Settings) -> Dict[int, str]:
    program = survey.program
    edited = program.record.made_by if program.record else {}
    in_got = addresses_of(load for load in survey.loads if load.form == GOT)
    left = [address for address in in_got if address not in edited]
    if not left:
        return {}
    room = room_in_table(program.ldm, settings.ldm_budget)
    would_stay = make_plan(survey, allocate(survey, room, settings.prefer)).left
    reasons = {}
    for address in left:
        reasons[address] = would_stay.get(address, _LEFT_OUT if edited else "not patched yet")
        if reasons[address] == TABLE_FULL and not program.ldm.table:
            reasons[address] = "there is no table"
    return reasons


def _bytes_for_values(survey: Survey) -> int:
    """An estimate, for a file that may not be patched."""
    values = {load.value for load in survey.loads if load.value is not None}
    unknown = {(load.symbol, load.addend) for load in survey.loads if load.value is None}
    return SLOT_BYTES * (sum(as_constant(value) is None for value in values) + len(unknown))


def _bytes_for_slots(survey: Survey) -> int:
    """With those that a patch without a record has filled."""
    filled = {load.value for load in survey.loads if load.form == SLOT}
    wanted = [demand for demand in demands_of(survey) if demand.need.subject not in filled]
    return SLOT_BYTES * (len(filled) + len(wanted))


class _Fate:
    """Of a block of read-only data."""

    def __init__(self) -> None:
        self.sites: Set[int] = set()
        self.can_move = False
        self.reason: Optional[str] = None
        self.place: Optional[int] = None


def _fates(survey: Survey, allocation: Allocation) -> Dict[range, _Fate]:
    fates: Dict[range, _Fate] = {}
    granted = [(demand, "") for demand in allocation.granted]
    for demand, denial in [*granted, *allocation.denied]:
        if demand.made_by == passes.BLOCK:
            start = demand.need.source
            fate = fates.setdefault(range(start, start + len(demand.need.contents)), _Fate())
            fate.sites.update(demand.sites)
            fate.can_move, fate.reason = not denial, denial or None
    for site, block, reason, place in survey.refusals:
        fate = fates.setdefault(block, _Fate())
        fate.sites.add(site)
        # An escape says more than that some other reader is not reached.
        if place != site and fate.place is None:
            fate.reason, fate.place = reason, place
        elif not fate.reason and not fate.can_move:
            fate.reason = reason
    return fates


def _tables(program: Program, fates: Dict[range, _Fate]) -> List[TableProspect]:
    """The largest first."""
    labels, made_by = program.labels, program.record.made_by if program.record else {}
    places = [fate.place for fate in fates.values() if fate.place]
    lines, readable = program.debug.lines(places), demangle(map(labels.function, places))
    tables = []
    for block in sorted(fates, key=len, reverse=True):
        fate = fates[block]
        reason = fate.reason
        if fate.place:
            function = readable[labels.function(fate.place)]
            reason = f"{reason}, in {function} at {lines.get(fate.place, hex(fate.place))}"
        table = TableProspect(
            address=block.start,
            bytes=len(block),
            symbols=labels.within(block.start, block.stop),
            readers=sorted(set(map(labels.function, fate.sites))),
            moved=any(made_by.get(site) == passes.BLOCK for site in fate.sites),
            can_move=fate.can_move,
            reason=reason,
            place=fate.place,
        )
        tables.append(table)
    return tables
