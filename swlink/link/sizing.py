"""How large the table must be, and what one build has learnt about how large it may be."""

from typing import NamedTuple, Optional

from swlink.elf.image import Elf
from swlink.elf.table import SLOT_BYTES, TABLE_SYMBOL
from swlink.link.recipe import Recipe
from swlink.link.toolchain import Toolchain
from swlink.rewrite.pipeline import Survey, survey
from swlink.rewrite.plan import LDM_FULL, Cap, caps, tightest
from swlink.rewrite.program import Program
from swlink.rewrite.settings import Settings


class Limits(NamedTuple):
    """Only a link that has the table shows these, so they are kept for those that follow."""

    cap: Optional[Cap] = None
    obstacle: Optional[str] = None


class Sized(NamedTuple):
    survey: Survey
    # For the next link.
    slots: int
    cap: Optional[Cap]
    limits: Limits
    # Why the slave compiler cannot build the table.
    complaint: str = ""


def size_table(
    elf: Elf,
    recipe: Recipe,
    own_table: bool,
    limits: Limits,
    settings: Settings,
    toolchain: Toolchain,
) -> Sized:
    program = Program(elf, settings, toolchain.models(probe_first=True))
    ldm = program.ldm
    if recipe.slots and not ldm.table:
        limits = Limits(obstacle=f"a linker option or script removes the symbol {TABLE_SYMBOL}")
    found = survey(program, settings, limits.obstacle)
    if found.obstacle and ldm.table:
        limits = Limits(obstacle=found.obstacle)
    if found.obstacle or own_table:
        return Sized(found, 0, None, limits)
    room = Cap(max(0, ldm.free_bytes() // SLOT_BYTES), LDM_FULL)
    cap = tightest([*filter(None, [limits.cap]), *caps(program, settings), room])
    slots = min(found.demand.slots, cap.slots)
    complaint = toolchain.table_object(slots).complaint if slots else ""
    if complaint:
        obstacle = f"cannot build the table: {complaint}; pass --slave-cc"
        return Sized(
            survey(program, settings, obstacle), 0, None, Limits(None, obstacle), complaint
        )
    return Sized(found, slots, cap, Limits(cap) if ldm.table else limits)
