"""Which kept registers a function saves for its caller, by its own words."""

from typing import Iterable, List, Sequence

from swlink.opcodes.instruction import LOAD, OPAQUE, SP, STORE, Instruction

# setjmp and longjmp move all the kept registers.
WHOLE_CONTEXT = 7


def unsaved_registers(body: Iterable[Instruction], kept: Sequence[int]) -> List[int]:
    """The kept registers that a function treats as global variables.

    Any other it stores in its frame before all other use, and only because it goes on to change it.
    """
    used = stored_first = changed = 0
    for found in body:
        if found.kind != OPAQUE and (found.kind, found.base) != (LOAD, SP):
            is_spill = (found.kind, found.base) == (STORE, SP)
            stored_first |= found.reads & ~used if is_spill else 0
            used |= found.reads | found.writes
        changed |= found.writes
    unsaved = used & ~(stored_first & changed)
    return [register for register in kept if unsaved >> register & 1]
