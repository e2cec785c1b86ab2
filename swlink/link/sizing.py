"""How large the table must be, and what one build has learnt about how large it may be."""

from typing import List, NamedTuple, Optional

from swlink.analysis.facts import Facts, facts_of
from swlink.elf.image import Elf
from swlink.elf.table import REACH, SLOT_BYTES, TABLE_SYMBOL
from swlink.link.recipe import Recipe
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
from swlink.rewrite.survey import Survey, make_survey
from swlink.system.errors import SwlinkError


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
    # Whether any table in this link would lead to this size, so that a clean build ends there.
    is_the_only_size: bool = False


class Sizer:
    def __init__(
        self, toolchain: Toolchain, settings: Settings, job: Job, find_heaps: HeapFinder
    ) -> None:
        self._toolchain, self._job, self._find_heaps = toolchain, job, find_heaps
        self.settings = settings

    def size(
        self, elf: Elf, linked: Recipe, kernel_names: List[str], own_table: bool, limits: Limits
    ) -> Sized:
        """`elf` was linked by the recipe `linked`. With `own_table`, an input has the table."""
        settings, toolchain = self.settings, self._toolchain
        program = Program(elf, toolchain.models(probe_first=True), self._job)
        if toolchain.isa:
            program.require_model(toolchain.isa)
        facts, ldm = facts_of(program, kernel_names), program.ldm
        if linked.slots and not ldm.table:
            limits = Limits(obstacle=f"a linker option or script removes the symbol {TABLE_SYMBOL}")
        survey = make_survey(program, facts, settings, limits.obstacle)
        # What the table that this link has can hold, if it has one.
        present = room_in_table(ldm, settings.ldm_budget)
        if survey.obstacle and ldm.table:
            limits = Limits(obstacle=survey.obstacle)
        if survey.obstacle or own_table or not facts:
            return Sized(survey, room=present, slots=0, limits=limits)

        room = self._room(facts, linked, limits.cap)
        size = wanted_size(survey, room, settings.prefer)
        obstacle = self._why_it_cannot_be_built(size)
        if obstacle:
            survey = make_survey(program, facts, settings, obstacle)
            return Sized(survey, room=present, slots=0, limits=Limits(obstacle=obstacle))
        if ldm.table:
            limits = Limits(cap=room.table)
        is_the_only_size = size > 0 and _ignores_the_last_size(survey, size, room)
        if size > ldm.table_bytes:
            room = room.within(Cap(ldm.table_bytes, TABLE_FULL))
        return Sized(survey, room, size // SLOT_BYTES, limits, is_the_only_size)

    def _room(self, facts: Facts, linked: Recipe, cap: Optional[Cap]) -> Room:
        budget, moves_data = self.settings.ldm_budget, self.settings.tables
        # The kernels seldom limit a table of slots alone, so round one does not wait for them.
        if linked.lenient and not moves_data:
            room = room_beside([], facts.program.ldm, budget)
        else:
            room = room_for_table(facts, self._find_heaps, budget, moves_data)
        return room.within(cap) if cap else room

    def _why_it_cannot_be_built(self, size: int) -> Optional[str]:
        complaint = self._toolchain.table_object(size // SLOT_BYTES).complaint if size else ""
        if complaint and self._toolchain.slave_cc:
            raise SwlinkError(f"cannot build the table: {complaint}; check --slave-cc")
        return f"cannot build the table: {complaint}; pass --slave-cc" if complaint else None


def _ignores_the_last_size(survey: Survey, size: int, room: Room) -> bool:
    """A table moves the LDM's variables, which changes their padding and so the free room.

    And a variable that it pushes past 0x8000 needs a slot for its address. So with n slots the
    variable may stay below and need none, while with n + 1 it needs one: both sizes would settle.
    """
    if size >= room.table.size and room.table.reason not in (OUT_OF_REACH, OVER_BUDGET):
        return False
    ldm, code = survey.program.ldm, survey.program.code
    data = (load.value for load in survey.loads if load.value and not code.holds(load.value))
    return ldm.used <= REACH or not any(map(ldm.holds, data))
