"""How much of the LDM the table may take.

| static data | table | heap ... free ... stack |
"""

from typing import Callable, List, Mapping, NamedTuple, Optional

from swlink.analysis.facts import Facts
from swlink.elf.table import REACH, SLOT_BYTES
from swlink.opcodes.runtime import stack_margin
from swlink.program.ldm import Ldm

TABLE_FULL = "the table is full"
OVER_BUDGET = "over --ldm-budget"
OUT_OF_REACH = "out of reach: slots must lie below LDM address 0x8000"
LDM_FULL = "the LDM is full"
STACK_NEEDS_IT = "the stack needs the rest of the LDM"
HEAP_NEEDS_IT = "ldm_malloc needs the rest of the LDM"
MALLOC_NEEDS_IT = "a kernel's use of ldm_malloc has no bound; pass --heap KERNEL=BYTES"
# What --tables keeps free, beyond the known part of a stack that has no bound.
OPEN_STACK_BYTES = 8 << 10


class Amount(NamedTuple):
    """Bytes of the LDM."""

    # What is kept free for it, with the margins. Without a bound, for the part that is known.
    kept: int
    is_bounded: bool
    # Whether its kernel is proved not to fit, even with no table.
    is_hopeless: bool = False


class Reserve(NamedTuple):
    """What a kernel takes while it runs."""

    stack: Amount
    heap: Amount

    @property
    def size(self) -> int:
        return self.stack.kept + self.heap.kept

    @property
    def reason(self) -> str:
        return HEAP_NEEDS_IT if self.heap.kept > self.stack.kept else STACK_NEEDS_IT


# Each kernel's heap, by its entry. This is all that the link takes from the advice.
HeapFinder = Callable[[Facts], Mapping[int, Amount]]
_NOTHING = Amount(0, is_bounded=True)


class Cap(NamedTuple):
    size: int
    reason: str


class Room(NamedTuple):
    table: Cap
    # The cap on a table that holds any data, and not slots alone.
    with_data: Cap

    def within(self, cap: Cap) -> "Room":
        return Room(_tightest([self.table, cap]), _tightest([self.with_data, cap]))


def room_within_reach(ldm: Ldm, budget: Optional[int]) -> Room:
    caps = [Cap(REACH - ldm.table_start, OUT_OF_REACH)]
    if budget is not None:
        caps.insert(0, Cap(budget, OVER_BUDGET))
    return Room(_tightest(caps), _tightest(caps))


def room_in_table(ldm: Ldm, budget: Optional[int]) -> Room:
    """In a table that the user reserved, and that takes its room whatever it holds."""
    return room_within_reach(ldm, budget).within(Cap(ldm.table_bytes, TABLE_FULL))


def room_beside(reserves: List[Reserve], ldm: Ldm, budget: Optional[int]) -> Room:
    """For a table that is yet to be sized."""
    free = ldm.capacity - ldm.static_bytes
    most = room_within_reach(ldm, budget).within(Cap(free, LDM_FULL)).table
    for_slots, for_data = [most], []
    for reserve in reserves:
        left = free - reserve.size
        # No table can harm a kernel that does not fit without one.
        if not reserve.heap.is_hopeless and budget is None:
            for_slots.append(Cap(left, reserve.reason))
        if not reserve.stack.is_bounded:
            left -= OPEN_STACK_BYTES
        for_data.append(Cap(left, reserve.reason))
    table = _tightest(for_slots)
    if budget is None and not all(reserve.heap.is_bounded for reserve in reserves):
        return Room(table, Cap(0, MALLOC_NEEDS_IT))
    return Room(table, _tightest([table, *for_data]))


def room_for_table(
    facts: Facts, find_heaps: HeapFinder, budget: Optional[int], moves_data: bool
) -> Room:
    ldm, kernels = facts.program.ldm, facts.entries.kernels
    heaps = find_heaps(facts)
    reserves = [Reserve(_stack(facts, it, kernels[it].proxies), heaps[it]) for it in kernels]
    room = room_beside(reserves, ldm, budget)
    if not moves_data:
        return Room(room.table, room.table)
    if kernels:
        return room
    # In a file with no kernel, any global function may become one.
    presumed = [Reserve(_stack(facts, root, []), _NOTHING) for root in facts.roots]
    return Room(room.table, _tightest([room.table, room_beside(presumed, ldm, budget).with_data]))


def _stack(facts: Facts, entry: int, proxies: List[int]) -> Amount:
    if facts.program.job.no_ldm_stack:
        return _NOTHING
    stack = facts.stacks.of(entry, proxies)
    return Amount(stack.size + stack_margin(), is_bounded=not stack.doubts)


def _tightest(caps: List[Cap]) -> Cap:
    """In whole slots. Of two that are equal, the first is the one to name."""
    size, reason = min(caps, key=lambda cap: cap.size // SLOT_BYTES)
    return Cap(max(size - size % SLOT_BYTES, 0), reason)
