"""The address of a read-only table becomes that of its copy in the LDM.

    ldi $2, low($2)      ->   ldi $2, copy($31)
    ldl $2, table($29)   ->   ldi $2, copy($31)

The original stays where it is. Yet `w[end - q]` compiles to a load at `w - q + end`, which is right
only if both addresses move or neither does. So nothing in a block moves if any address of that
block escapes anywhere in the file.
"""

from bisect import bisect_left
from functools import lru_cache, partial
from typing import Callable, Dict, Iterator, List, NamedTuple, Optional, Sequence, Set, Tuple, Union

from swlink.analysis.escapes import COMPARED, Read
from swlink.analysis.facts import Facts
from swlink.analysis.loads import Load
from swlink.analysis.mentions import Mention
from swlink.elf.record import BLOCK
from swlink.elf.relocations import GPREL16, GPRELLOW, self_relative
from swlink.elf.table import REACH
from swlink.opcodes.instruction import LOAD, ZERO
from swlink.passes.proposal import Need, Proposal, Refusal, Words
from swlink.system.graphs import reachable

# Vector loads need it, and unaligned ones read whole blocks of this size.
_ALIGNMENT = 32
UNREACHED = "no kernel reaches the code that reads it"
OUTSIDE = "it is used to reach data outside its section"
IN_DATA, BY_HOST = "its address is held in data", "its address is taken by host code"
SELF_RELATIVE = "it holds distances from its own address"
NOT_FOLLOWED = "its address is formed in code that cannot be followed"


class Former(NamedTuple):
    """An instruction that forms an address in a block."""

    address: int
    value: int
    # Its own section first.
    reach: List[range]
    reads: List[Read]


class Leak(NamedTuple):
    place: int
    reason: str


def propose(facts: Facts, _loads: List[Load]) -> Iterator[Union[Proposal, Refusal]]:
    if not facts.read_only_sites:
        return
    formers: Dict[int, Former] = {}
    leaks: Dict[range, Leak] = {}
    for mention in facts.extents.mentions:
        former, leak = _follow(facts, mention)
        if former:
            formers[mention.address] = former
        if leak:
            reach = former.reach if former else facts.extents.reach(mention, mention.values)
            _add_leak(leaks, reach, leak)
    for address in self_relative(facts.program.elf):
        _add_leak(leaks, [range(address, address + 1)], Leak(address, SELF_RELATIVE))
    tied = _ties(facts, formers, leaks)
    find_leak = _leak_finder(leaks)
    waiting = set(formers)
    for first in sorted(formers):
        if first in waiting:
            group = [formers[it] for it in sorted(reachable([first], tied.__getitem__))]
            waiting.difference_update(former.address for former in group)
            yield from _decide(facts, group, find_leak([it for one in group for it in one.reach]))


def _follow(facts: Facts, mention: Mention) -> Tuple[Optional[Former], Optional[Leak]]:
    address = mention.address
    if mention.is_in_data:
        return None, Leak(address, IN_DATA)
    # A load that has the low half in it yields data, and no address.
    if (
        mention.kind in (GPRELLOW, GPREL16)
        and facts.marks.mentions.instruction(address).kind == LOAD
    ):
        return None, None
    if mention.is_in_host_code:
        return None, Leak(address, BY_HOST)
    routine = facts.routines.holding(address)
    value = routine.values.formed.get(address)
    if value is None:
        return None, Leak(address, NOT_FOLLOWED)
    uses, obstacle = facts.uses(routine), routine.edit_obstacle
    former = Former(
        address, value, facts.extents.reach(mention, [value]), uses.reads.get(address, [])
    )
    if obstacle:
        return former, Leak(obstacle.address, f"{NOT_FOLLOWED}: {obstacle.reason.cause}")
    escape = min(uses.escapes.get(address, ()), default=None)
    return former, escape and Leak(escape.address, f"its address is {escape.how}")


def _add_leak(leaks: Dict[range, Leak], spans: List[range], leak: Leak) -> None:
    """Slave code comes first in the file, and a line of it is the most useful to name."""
    for span in spans:
        leaks[span] = min(leak, leaks.get(span, leak))


def _ties(
    facts: Facts, formers: Dict[int, Former], leaks: Dict[range, Leak]
) -> Dict[int, Set[int]]:
    tied: Dict[int, Set[int]] = {origin: set() for origin in formers}
    for routine in {facts.routines.holding(address) for address in formers}:
        for address, origins in facts.uses(routine).ties:
            blocks = {formers[it].reach[0] if it in formers else None for it in origins}
            for origin in formers.keys() & origins:
                if len(blocks) == 1:
                    tied[origin].update(origins)
                else:
                    leak = Leak(address, f"its address is {COMPARED}")
                    _add_leak(leaks, formers[origin].reach, leak)
    return tied


def _leak_finder(leaks: Dict[range, Leak]) -> Callable[[List[range]], Optional[Leak]]:
    spans = sorted(leaks, key=lambda span: span.start)
    starts = [span.start for span in spans]

    @lru_cache(maxsize=None)
    def overlapping(block: range) -> List[Leak]:
        return [
            leaks[it] for it in spans[: bisect_left(starts, block.stop)] if it.stop > block.start
        ]

    return lambda blocks: min((it for block in blocks for it in overlapping(block)), default=None)


def _decide(
    facts: Facts, group: List[Former], leak: Optional[Leak]
) -> Iterator[Union[Proposal, Refusal]]:
    first = group[0]
    reads = [read for former in group for read in former.reads]
    # Fixed addresses alone are served for less as constants.
    needs_block = any(read.target is None for read in reads)
    block = _widened(facts, [span for former in group for span in former.reach], reads)
    contents = _contents(facts, block, first.reach[0].start) if block else None
    place, reason = first.address, None
    if not facts.is_reached(place):
        reason = UNREACHED
    elif leak:
        place, reason = leak
    elif not block or not all(block.start - REACH <= it.value <= block.stop for it in group):
        reason = OUTSIDE
    elif not contents:
        reason = "it is larger than the LDM's reach"
    if reason and (needs_block or not reads):
        yield from (Refusal(former.address, first.reach[0], reason, place) for former in group)
    elif block and contents and needs_block:
        need = Need((BLOCK, block), contents, first.value, _ALIGNMENT, block.start)
        sites = [former.address for former in group]
        saves = sorted({read.address for read in reads})
        yield Proposal(BLOCK, sites, need, partial(_emit, facts, group, block.start), saves)


def _widened(facts: Facts, spans: List[range], reads: List[Read]) -> Optional[range]:
    """With every section that a fixed offset reaches, and the whole of each aligned block read."""
    elf, rounding = facts.program.elf, 1
    start, stop = min(span.start for span in spans), max(span.stop for span in spans)
    for address, target in reads:
        load = facts.listing.at(address)
        rounding = max(rounding, load.width if load.is_block_access else 1)
        last = 0 if load.is_block_access else load.width - 1
        for reached in () if target is None else (target, target + last):
            other = facts.extents.around(reached)
            if not other or elf.holding(reached) != elf.holding(start):
                return None
            start, stop = min(start, other.start), max(stop, other.stop)
    return range(start - start % rounding, stop + -stop % rounding)


def _contents(facts: Facts, block: range, inside: int) -> Optional[bytes]:
    """Rounding may pass the section's ends. What a load finds there, it throws away."""
    elf = facts.program.elf
    home = elf.holding(inside)
    if not home or len(block) >= REACH:
        return None
    start, stop = max(block.start, home.address), min(block.stop, home.end)
    return (
        bytes(start - block.start)
        + (elf.read(start, stop - start) or b"")
        + bytes(block.stop - stop)
    )


def _emit(facts: Facts, group: Sequence[Former], source: int, copy: int) -> Words:
    ldi = facts.machine.model.ldi
    return {
        former.address: ldi.encode(
            ra=facts.listing.at(former.address).result, rb=ZERO, disp=copy + former.value - source
        )
        for former in group
    }
