"""Patching a program that is linked already, whose table has the size that it was given."""

from typing import List, Optional, Tuple

from swlink.analysis.facts import Facts
from swlink.elf.record import BLOCK, CONSTANT, DIRECT, Record
from swlink.elf.table import REACH, SLOT_BYTES, TABLE_SYMBOL
from swlink.rewrite.allocate import allocate, demands_of
from swlink.rewrite.room import (
    OUT_OF_REACH,
    HeapFinder,
    Room,
    room_for_table,
    room_in_table,
    room_within_reach,
)
from swlink.rewrite.settings import Settings
from swlink.rewrite.survey import Survey
from swlink.system.errors import SwlinkError


def as_before(settings: Settings, record: Optional[Record]) -> Settings:
    """With the rewrites that a file has had."""
    made_by = set(record.made_by.values()) if record else set()
    return settings._replace(
        relax=settings.relax or DIRECT in made_by,
        tables=settings.tables or BLOCK in made_by or CONSTANT in made_by,
        patch=True,
    )


def budget_as_before(settings: Settings, record: Optional[Record]) -> Optional[int]:
    return record.ldm_budget if record and settings.ldm_budget is None else settings.ldm_budget


def best_room(
    survey: Survey, facts: Facts, settings: Settings, budget: Optional[int], find_heaps: HeapFinder
) -> Room:
    """A table that was sized for its contents is filled with them only in the room it was sized in.

    In less, the constants of a block may crowd out the block, which would have replaced them.
    """
    reserved = room_in_table(facts.program.ldm, settings.ldm_budget)
    if not settings.tables:
        return reserved

    def merit(room: Room) -> Tuple[bool, float]:
        allocation = allocate(survey, room, settings.prefer)
        saved = {address for demand in allocation.granted for address in demand.saves}
        return allocation.size <= facts.program.ldm.table_bytes, facts.heat(sorted(saved))

    return max([reserved, room_for_table(facts, find_heaps, budget, moves_data=True)], key=merit)


def table_warnings(
    survey: Survey, facts: Facts, settings: Settings, find_heaps: HeapFinder
) -> List[str]:
    """How a better table would serve more loads. Without any, the patch fails."""
    ldm = facts.program.ldm
    if not demands_of(survey):
        return []
    if settings.tables:
        room = room_for_table(facts, find_heaps, settings.ldm_budget, moves_data=True)
    else:
        room = room_within_reach(ldm, settings.ldm_budget)
    allocation = allocate(survey, room, settings.prefer)
    usable, denied = allocation.size // SLOT_BYTES, allocation.denied
    fix = (
        f"link it with the object from `swlink reserve --slots {usable}` "
        f"first on the line, and with -Wl,-u,{TABLE_SYMBOL}"
    )
    if usable and not ldm.table:
        raise SwlinkError(f"{facts.program.elf.path}: it has no table {TABLE_SYMBOL}; {fix}")
    if allocation.size > ldm.table_bytes:
        whole = allocation.size + sum(denial.demand.cost for denial in denied)
        needed = f"{whole // SLOT_BYTES} slots ({whole} bytes)"
        if denied:
            needed += f", of which {usable} can be used (the rest: {denied[0].reason})"
        return [f"the table is too small: it needs {needed}; {fix}"]
    if any(denial.reason == OUT_OF_REACH for denial in denied) and ldm.table_start > REACH // 2:
        return ["the table comes late in the LDM; put its object first on the link line"]
    return []
