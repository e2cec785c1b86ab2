"""The address of a read-only table becomes that of its copy in the LDM.

    ldi $2, low($2)      ->   ldi $2, copy($31)
    ldl $2, table($29)   ->   ldi $2, copy($31)

The original stays where it is, so each instruction that forms the address is judged by itself.
"""

from functools import partial
from typing import Dict, Iterator, List, NamedTuple, Optional, Sequence, Set, Union

from swlink.analysis.extents import Extents
from swlink.analysis.facts import Facts
from swlink.analysis.graphs import reachable
from swlink.analysis.loads import Load
from swlink.analysis.uses import COMPARED, COMPUTED, Escape, Read, Uses
from swlink.elf.record import BLOCK
from swlink.elf.table import REACH
from swlink.opcodes.instruction import ZERO
from swlink.passes.proposal import Need, Proposal, Refusal, Words

# Vector loads need it, and unaligned ones read whole blocks of this size.
_ALIGNMENT = 32
UNREACHED = "no kernel reaches the code that reads it"
WILD = "the function jumps to places that cannot be listed"
OUTSIDE = "it is used to reach data outside its section"


class Former(NamedTuple):
    """An instruction that forms an address in a block."""

    address: int
    value: int
    block: range
    reads: List[Read]


def propose(facts: Facts, loads: List[Load]) -> Iterator[Union[Proposal, Refusal]]:
    if not facts.families_with_read_only_data:
        return
    extents, loaded = Extents(facts), {load.site.address: load.value for load in loads}
    for family in facts.families_with_read_only_data:
        uses = facts.routines.uses(family)
        reads: Dict[int, List[Read]] = {}
        for read in uses.reads:
            for origin in read.target.origins:
                reads.setdefault(origin, []).append(read)
        formers = {}
        for origin in {*reads, *uses.escapes}.union(*(tie.origins for tie in uses.ties)):
            value = loaded.get(origin) or uses.formed.get(origin)
            block = value and extents.of_reference(*facts.named_at[origin], value)
            if value and block:
                formers[origin] = Former(origin, value, block, reads.get(origin, []))
        yield from _judge(facts, extents, uses, formers)


def _judge(
    facts: Facts, extents: Extents, uses: Uses, formers: Dict[int, Former]
) -> Iterator[Union[Proposal, Refusal]]:
    tied: Dict[int, Set[int]] = {origin: set() for origin in formers}
    escapes = {origin: list(uses.escapes.get(origin, ())) for origin in formers}
    for address, origins in uses.ties:
        blocks = {formers[it].block if it in formers else None for it in origins}
        for origin in formers.keys() & origins:
            if len(blocks) == 1:
                tied[origin].update(origins)
            else:
                escapes[origin].append(Escape(address, COMPARED))
    # What is computed from one address may be added to another of the same block.
    tainted = {
        formers[origin].block: escape
        for origin in sorted(formers)
        for escape in escapes[origin]
        if escape.how in (COMPARED, COMPUTED)
    }
    waiting = set(formers)
    for first in sorted(formers):
        if first in waiting:
            group = [formers[it] for it in sorted(reachable([first], tied.__getitem__))]
            waiting.difference_update(former.address for former in group)
            found = [escape for former in group for escape in escapes[former.address]]
            escape = min(found) if found else tainted.get(group[0].block)
            yield from _decide(facts, extents, group, escape)


def _decide(
    facts: Facts, extents: Extents, group: List[Former], escape: Optional[Escape]
) -> Iterator[Union[Proposal, Refusal]]:
    first = group[0]
    reads = [read for former in group for read in former.reads]
    # Fixed addresses alone are served for less as constants.
    needs_block = any(not read.target.is_exact for read in reads)
    block = _widened(facts, extents, _pointed_into(facts, extents, group), reads)
    contents = _contents(facts, block, first.block.start) if block else None
    place, reason = first.address, None
    if not facts.is_reached(place):
        reason = UNREACHED
    elif facts.routines.routine(place).is_wild:
        reason = WILD
    elif escape:
        place, reason = escape.address, f"its address is {escape.how}"
    elif not block or not all(block.start - REACH <= it.value <= block.stop for it in group):
        reason = OUTSIDE
    elif not contents:
        reason = "it is larger than the LDM's reach"
    if reason and (needs_block or not reads):
        yield from (Refusal(former.address, first.block, reason, place) for former in group)
    elif block and contents and needs_block:
        need = Need((BLOCK, block), contents, first.value, _ALIGNMENT, block.start)
        sites = [former.address for former in group]
        saves = sorted({read.address for read in reads})
        yield Proposal(BLOCK, sites, need, partial(_emit, facts, group, block.start), saves)


def _pointed_into(facts: Facts, extents: Extents, group: List[Former]) -> range:
    """Its own section, and any that it points into: ld may have merged a string with another's."""
    holding, own = facts.program.elf.holding, group[0].block
    pointers = (it.value for it in group if holding(it.value) == holding(own.start))
    parts = [own, *filter(None, map(extents.around, pointers))]
    return range(min(it.start for it in parts), max(it.stop for it in parts))


def _widened(facts: Facts, extents: Extents, block: range, reads: List[Read]) -> Optional[range]:
    """With every section that a fixed offset reaches, and the whole of each aligned block read."""
    elf, start, stop = facts.program.elf, block.start, block.stop
    rounding = 1
    for address, target in reads:
        load = facts.listing.at(address)
        rounding = max(rounding, load.width if load.is_block_access else 1)
        for reached in (target.number, target.number + load.width - 1) if target.is_exact else ():
            other = extents.around(reached)
            if load.is_block_access and reached != target.number:
                continue
            if not other or elf.holding(reached) != elf.holding(block.start):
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
