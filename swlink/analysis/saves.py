"""Which kept registers a function saves for its caller, by its own words."""

from typing import Iterable, List, Sequence

from swlink.opcodes.instruction import LOAD, OPAQUE, RETURN, SP, STORE, Instruction

# setjmp and longjmp move all the kept registers.
WHOLE_CONTEXT = 7


def unsaved_registers(body: Iterable[Instruction], kept: Sequence[int]) -> List[int]:
    """The kept registers that a function treats as global variables.

    Any other it stores in its frame before all other use, and only because it goes on to change it.
    One that never returns, such as sw5cc's `_exit`, may leave out either step.
    """
    used = stored_first = written_first = changed = 0
    returns = False
    for found in body:
        if found.kind != OPAQUE and (found.kind, found.base) != (LOAD, SP):
            is_spill = (found.kind, found.base) == (STORE, SP)
            stored_first |= found.reads & ~used if is_spill else 0
            written_first |= found.writes & ~found.reads & ~used
            used |= found.reads | found.writes
        changed |= found.writes
        returns |= found.kind == RETURN
    own = stored_first & changed if returns else stored_first | written_first
    return [register for register in kept if (used & ~own) >> register & 1]
