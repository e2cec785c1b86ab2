"""How much of the LDM the table may take."""

from typing import NamedTuple, Optional

from swlink.elf.table import REACH, SLOT_BYTES
from swlink.memory.facts import MemoryFacts
from swlink.memory.heap import ALLOCATORS, Heap
from swlink.program.program import Program
from swlink.rewrite.fits import Fit, kernel_fits
from swlink.rewrite.settings import Settings

TABLE_FULL = "the table is full"
OVER_BUDGET = "over --ldm-budget"
OUT_OF_REACH = "out of reach: slots must lie below LDM address 0x8000"
LDM_FULL = "the LDM is full"
STACK_NEEDS_IT = "the stack needs the rest of the LDM"
HEAP_NEEDS_IT = "ldm_malloc needs the rest of the LDM"
MALLOC_NEEDS_IT = "a kernel calls ldm_malloc; pass --heap KERNEL=BYTES, or --ldm-budget"
# What --tables keeps free, beyond the known part of a stack that has no bound.
STACK_RESERVE = 8 << 10


class Cap(NamedTuple):
    size: int
    reason: str


class Room(NamedTuple):
    table: Cap
    # The cap on a table that holds any data.
    with_data: Cap

    def within(self, cap: Optional[Cap]) -> "Room":
        return Room(tightest(self.table, cap), tightest(self.with_data, cap))


def tightest(first: Cap, *others: Optional[Cap]) -> Cap:
    """Of two that are equal, the first is the one to name."""
    cap = min([first, *filter(None, others)], key=lambda it: it.size // SLOT_BYTES)
    return Cap(max(cap.size - cap.size % SLOT_BYTES, 0), cap.reason)


def _asked(program: Program, budget: Optional[int]) -> Cap:
    reach = Cap(REACH - program.ldm.table_start, OUT_OF_REACH)
    return reach if budget is None else tightest(Cap(budget, OVER_BUDGET), reach)


def room_within_reach(program: Program, budget: Optional[int]) -> Room:
    cap = tightest(_asked(program, budget))
    return Room(cap, cap)


def room_in_table(program: Program, budget: Optional[int]) -> Room:
    """In a table that the user reserved, and that takes its room whatever it holds."""
    return room_within_reach(program, budget).within(Cap(program.ldm.table_bytes, TABLE_FULL))


def room_for_table(facts: MemoryFacts, settings: Settings, minds_kernels: bool = True) -> Room:
    """For a table that is yet to be sized."""
    ldm, budget = facts.program.ldm, settings.ldm_budget
    free = ldm.capacity - ldm.static_bytes
    cap = data = tightest(_asked(facts.program, budget), Cap(free, LDM_FULL))
    fits = kernel_fits(facts, settings.no_ldm_stack) if minds_kernels else []
    # No table can help a kernel that does not fit without one.
    fitting = [it for it in fits if it.own_bytes <= free]
    if fitting and budget is None:
        cap = tightest(cap, *(_beside(it, free) for it in fitting))
    if settings.tables:
        if not fits:
            fits = [
                Fit(facts.stacks.of(it), Heap(), not settings.no_ldm_stack) for it in facts.roots
            ]
        data = tightest(
            cap, *(_beside(it, free - STACK_RESERVE * it.has_open_stack) for it in fits)
        )
        if budget is None and _takes_undeclared_heap(facts):
            data = Cap(0, MALLOC_NEEDS_IT)
    return Room(cap, tightest(data, cap))


def _beside(fit: Fit, free: int) -> Cap:
    is_heap = fit.heap.size > fit.stack_bytes
    return Cap(free - fit.own_bytes, HEAP_NEEDS_IT if is_heap else STACK_NEEDS_IT)


def _takes_undeclared_heap(facts: MemoryFacts) -> bool:
    """The allocator's own overhead is not known, so the user must say that the rest may go."""
    name = facts.program.labels.function
    allocators = {at for at, it in facts.program.runtime.items() if it.does in ALLOCATORS}
    reached = facts.graph.reached(facts.entries.kernels)
    if facts.declared_heaps:
        return any(heap.cause for heap in facts.heaps.values())
    return any(it in allocators or "ldm_malloc" in name(it) for it in reached)
