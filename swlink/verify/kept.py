"""Which of the registers that a callee keeps really are private to each function.

`register long *g asm("$9")` makes $9 a variable that all functions read and write. Such a function
does not save it and restore it. One that does both leaves its caller's value as it was.
"""

from typing import Dict, Set

from swlink.opcodes.instruction import LOAD, OPAQUE, RETURN, SP, STORE
from swlink.system.lazy import lazy
from swlink.verify.old_code import OldCode


class KeptRegisters:
    def __init__(self, old: OldCode) -> None:
        self._old, self._kept = old, set(old.machine.convention.kept)
        self._shared_by: Dict[range, Set[int]] = {}

    def private_to(self, function: range) -> Set[int]:
        """No callee changes these, or reads them unless it is seen to."""
        return self._kept - self.shared - self._unrestored(function)

    @lazy
    def shared(self) -> Set[int]:
        shared: Set[int] = set()
        for start, end in self._old.functions.items():
            unrestored = self._unrestored(range(start, end, 4))
            # setjmp and longjmp move them all, and only from and to the same registers.
            if unrestored and unrestored != self._kept and self._old.is_in_whole_function(start):
                shared |= unrestored
        return shared

    def _unrestored(self, function: range) -> Set[int]:
        if function not in self._shared_by:
            self._shared_by[function] = self._find_unrestored(function)
        return self._shared_by[function]

    def _find_unrestored(self, function: range) -> Set[int]:
        saved = restored = read = written = 0
        returns = False
        for instruction in map(self._old.at, function):
            if instruction.kind == STORE and instruction.base == SP:
                saved |= instruction.reads
            elif instruction.kind == LOAD and instruction.base == SP:
                restored |= instruction.writes
            elif instruction.kind == RETURN:
                returns = True
            elif instruction.kind != OPAQUE:
                read |= instruction.reads
                written |= instruction.writes
        # A function that never returns owes its caller nothing.
        own = saved & restored if returns else saved | written
        return {it for it in self._kept if ((saved | read | written) & ~own) >> it & 1}
