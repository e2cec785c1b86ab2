"""How large the table must be, and what one build has learnt about how large it may be."""

from typing import NamedTuple, Optional

from swlink.analysis.facts import facts_of
from swlink.elf.image import Elf
from swlink.elf.table import REACH, SLOT_BYTES, TABLE_SYMBOL
from swlink.link.recipe import Aliases, Recipe
from swlink.link.toolchain import Toolchain
from swlink.program.job import Job
from swlink.program.program import Program
from swlink.rewrite.allocate import wanted_size
from swlink.rewrite.room import (
    OUT_OF_REACH,
    OVER_BUDGET,
    TABLE_FULL,
    Cap,
    HeapFinder,
    Room,
    room_beside,
    room_for_table,
    room_in_table,
)
from swlink.rewrite.settings import Settings
from swlink.rewrite.survey import Survey, survey


class Limits(NamedTuple):
    """Only a link that has the table shows these, so they are kept for those that follow."""

    cap: Optional[Cap] = None
    obstacle: Optional[str] = None


class Sized(NamedTuple):
    survey: Survey
    # What a patch of this link may use.
    room: Room
    # For the next link.
    slots: int
    limits: Limits
    # Why the slave compiler cannot build the table.
    complaint: str = ""
    # Whether any table in this link would lead to this size, so that a clean build ends there.
    is_the_only_size: bool = False


def size_table(
    elf: Elf,
    linked: Recipe,
    aliases: Aliases,
    own_table: bool,
    limits: Limits,
    settings: Settings,
    toolchain: Toolchain,
    job: Job,
    find_heaps: HeapFinder,
) -> Sized:
    program = Program(elf, toolchain.models(probe_first=True), job)
    facts, ldm = facts_of(program, [slave for _, slave in aliases]), program.ldm
    if toolchain.isa:
        program.require_model(toolchain.isa)
    if linked.slots and not ldm.table:
        limits = Limits(obstacle=f"a linker option or script removes the symbol {TABLE_SYMBOL}")
    found = survey(program, facts, settings, limits.obstacle)
    present = room_in_table(program.ldm, settings.ldm_budget)
    if found.obstacle or own_table or not facts:
        is_learnt = found.obstacle and ldm.table
        return Sized(found, present, 0, Limits(obstacle=found.obstacle) if is_learnt else limits)

    # The stack seldom limits a table of slots alone, so round one does not wait to find it.
    if linked.lenient and not settings.tables:
        room = room_beside([], ldm, settings.ldm_budget)
    else:
        room = room_for_table(facts, find_heaps, settings.ldm_budget, settings.tables)
    if limits.cap:
        room = room.within(limits.cap)
    size = wanted_size(found, room, settings.prefer)
    complaint = toolchain.table_object(size // SLOT_BYTES).complaint if size else ""
    if complaint:
        limits = Limits(obstacle=f"cannot build the table: {complaint}; pass --slave-cc")
        return Sized(
            survey(program, facts, settings, limits.obstacle), present, 0, limits, complaint
        )
    limits = Limits(room.table) if ldm.table else limits
    is_the_only_size = bool(size) and _ignores_the_last_size(found, size, room)
    if size > ldm.table_bytes:
        room = room.within(Cap(ldm.table_bytes, TABLE_FULL))
    return Sized(found, room, size // SLOT_BYTES, limits, is_the_only_size=is_the_only_size)


def _ignores_the_last_size(found: Survey, size: int, room: Room) -> bool:
    """A table moves the LDM's variables, which changes their padding and so the free room.

    And a variable that it pushes past 0x8000 needs a slot for its address. So with n slots the
    variable may stay below and need none, while with n + 1 it needs one: both sizes would settle.
    """
    ldm = found.program.ldm
    names_ldm = any(ldm.holds(load.value) for load in found.loads if load.value)
    is_room_fixed = size < room.table.size or room.table.reason in (OUT_OF_REACH, OVER_BUDGET)
    return is_room_fixed and not (names_ldm and ldm.used > REACH)
