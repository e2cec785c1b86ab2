"""Which kept registers a function saves for its caller, by its own words."""

from typing import Iterable, List, Sequence

from swlink.opcodes.instruction import (
    ADD,
    FRAME_POINTER,
    LOAD,
    OFFSET,
    OPAQUE,
    RETURN,
    SP,
    STORE,
    Instruction,
)

# setjmp and longjmp move all the kept registers.
WHOLE_CONTEXT = 7


def unsaved_registers(body: Iterable[Instruction], kept: Sequence[int]) -> List[int]:
    """The kept registers that a function treats as global variables.

    Any other it stores in its frame before all other use, and only because it goes on to change it.
    One that never returns, such as sw5cc's `_exit`, may leave out either step.
    """
    used = stored_first = moved_first = written_first = changed = 0
    returns = has_frame_pointer = False
    for instruction in body:
        kind, is_on_stack = instruction.kind, instruction.base == SP
        if kind == STORE and is_on_stack:
            stored_first |= instruction.reads & ~used
        elif kind == OFFSET and not instruction.displacement:
            moved_first |= instruction.reads & ~used
        if kind in (OFFSET, ADD) and instruction.may_read(SP):
            has_frame_pointer |= instruction.result == FRAME_POINTER
        if kind != OPAQUE and not (kind == LOAD and is_on_stack):
            written_first |= instruction.writes & ~instruction.reads & ~used
            used |= instruction.reads | instruction.writes
        changed |= instruction.writes
        returns |= kind == RETURN
    own = stored_first & changed if returns else stored_first | written_first
    # sw5cc saves it through a scratch register: `mov $15, $1; ldi $15, 64($30); stl $1, -8($15)`.
    if has_frame_pointer:
        own |= moved_first & 1 << FRAME_POINTER
    return [register for register in kept if (used & ~own) >> register & 1]
