"""How large the table must be, and what one build has learnt about how large it may be."""

from typing import List, Optional, Tuple

from swlink.elf.image import Elf
from swlink.errors import SwlinkError
from swlink.link.line import LinkLine
from swlink.options import Options
from swlink.rewrite.loads import DYNAMIC
from swlink.rewrite.pipeline import Survey, survey
from swlink.rewrite.plan import LDM_FULL, Cap, caps, tightest
from swlink.rewrite.program import Program
from swlink.table import SLOT_BYTES, TABLE_SYMBOL
from swlink.toolchain import Toolchain


class Sizer:
    def __init__(self, line: LinkLine, options: Options, toolchain: Toolchain) -> None:
        self._options, self._toolchain = options, toolchain
        self._obstacle = DYNAMIC if line.values("mdynamic") else None
        # Only a link that has the table shows its limits, so they are kept for those that follow.
        self._learnt: List[Cap] = []
        self.cap: Optional[Cap] = None
        # The free LDM depends on padding, and so a little on the table's own size. Where that
        # decides, the size depends on the rounds before it.
        self.depends_on_history = False

    def measure(self, elf: Elf, linked_slots: int, own_table: bool) -> Tuple[Survey, int]:
        """The survey of a link, and the number of slots that the next should add."""
        program = Program(elf, self._options, self._toolchain.models(probe_first=True))
        ldm = program.ldm
        if linked_slots and not ldm.table:
            self._obstacle = f"a linker option or script removes the symbol {TABLE_SYMBOL}"
        found = survey(program, self._options, self._obstacle)
        if found.obstacle and ldm.table:
            self._obstacle = found.obstacle
        if found.obstacle or own_table:
            return found, 0

        room = Cap(max(0, ldm.free_bytes() // SLOT_BYTES), LDM_FULL)
        self.cap = tightest([*self._learnt, *caps(program, self._options), room])
        if ldm.table:
            self._learnt = [self.cap]
        slots = min(found.demand.slots, self.cap.slots)
        padding = 2 * max([SLOT_BYTES, *(section.alignment for section in ldm.sections)])
        if found.demand.slots and slots * SLOT_BYTES + padding > ldm.free_bytes():
            self.depends_on_history = True
        if slots and not self._toolchain.table_object(slots):
            complaint = self._toolchain.complaint
            if self._options.slave_cc:
                raise SwlinkError(f"cannot build the table: {complaint}; check --slave-cc")
            self._obstacle = f"cannot build the table: {complaint}; pass --slave-cc"
            return survey(program, self._options, self._obstacle), 0
        return found, slots
