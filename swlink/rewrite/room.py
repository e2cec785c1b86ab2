"""How much of the LDM the table may take, and whether each kernel fits beside it."""

from typing import List, NamedTuple, Optional

from swlink.analysis.facts import Facts
from swlink.analysis.stacks import Stack
from swlink.elf.table import REACH, SLOT_BYTES
from swlink.names.demangle import demangle
from swlink.names.launches import PROXY_TITLE, is_proxy
from swlink.program.program import Program
from swlink.rewrite.settings import Settings
from swlink.system.console import first_few

TABLE_FULL = "the table is full"
OVER_BUDGET = "over --ldm-budget"
OUT_OF_REACH = "out of reach: slots must lie below LDM address 0x8000"
LDM_FULL = "the LDM is full"
STACK_NEEDS_IT = "the stack needs the rest of the LDM"
MALLOC_NEEDS_IT = "a kernel calls ldm_malloc; say with --ldm-budget what the table may take"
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


def room_for_table(facts: Facts, settings: Settings, minds_stack: bool = True) -> Room:
    """For a table that is yet to be sized."""
    ldm, budget = facts.program.ldm, settings.ldm_budget
    free = ldm.capacity - ldm.static_bytes
    cap = data = tightest(_asked(facts.program, budget), Cap(free, LDM_FULL))
    if minds_stack and not settings.no_ldm_stack:
        stacks = facts.kernel_stacks
        # No table can help a kernel that does not fit without one.
        fitting = [stack.size for stack in stacks if stack.size <= free]
        if fitting and budget is None:
            cap = tightest(cap, Cap(free - max(fitting), STACK_NEEDS_IT))
        if settings.tables:
            stacks = stacks or list(map(facts.stacks.of, facts.roots))
            needs = [stack.size + (STACK_RESERVE if stack.doubts else 0) for stack in stacks]
            data = tightest(cap, Cap(free - max(needs, default=0), STACK_NEEDS_IT))
    if settings.tables and budget is None and calls_ldm_malloc(facts):
        data = Cap(0, MALLOC_NEEDS_IT)
    return Room(cap, tightest(data, cap))


def calls_ldm_malloc(facts: Facts) -> bool:
    name = facts.program.labels.function
    return any("ldm_malloc" in name(entry) for entry in facts.graph.reached(facts.entries.kernels))


def overflows(program: Program, facts: Optional[Facts], no_ldm_stack: bool) -> List[str]:
    """What does not fit in the LDM."""
    ldm = program.ldm
    if ldm.used > ldm.capacity:
        tenants = ldm.tenants()
        names = demangle(tenant.name for tenant in tenants)
        largest = first_few([f"{names[tenant.name]} ({tenant.size} bytes)" for tenant in tenants])
        return [
            f"static LDM data takes {ldm.used} bytes, and the LDM has {ldm.capacity}; "
            f"shrink the largest: {largest or 'no symbol names them'}; or pass --ldm-size"
        ]
    if not facts or no_ldm_stack:
        return []
    taken = ldm.static_bytes + ldm.table_bytes
    return [_too_deep(facts, it) for it in facts.kernel_stacks if taken + it.size > ldm.capacity]


def _too_deep(facts: Facts, stack: Stack) -> str:
    ldm, name = facts.program.ldm, facts.program.labels.entry
    frames = sorted(((it.size, name(it.function)) for it in stack.chain), reverse=True)
    names = demangle([name(stack.kernel), *(function for _, function in frames)])
    names.update((symbol, PROXY_TITLE) for _, symbol in frames if is_proxy(symbol))
    largest = ", ".join(f"{names[function]} {size}" for size, function in frames[:3])
    total = ldm.static_bytes + ldm.table_bytes + stack.size
    return (
        f"kernel {names[name(stack.kernel)]} does not fit: {ldm.static_bytes} static + "
        f"{ldm.table_bytes} table + {'at least ' * bool(stack.doubts)}{stack.size} stack = "
        f"{total} of {ldm.capacity} bytes\n"
        f"  largest frames: {largest}; this applies with the stack in the LDM (bsub -b), "
        "else pass --no-ldm-stack"
    )
