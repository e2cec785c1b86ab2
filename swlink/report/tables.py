"""The report's entries for read-only data: what --tables moves, would move, or cannot."""

from typing import Any, Dict, List, NamedTuple, Optional, Set

from swlink.elf.record import BLOCK, SLOT, Record
from swlink.names.demangle import demangle
from swlink.rewrite.allocate import allocate
from swlink.rewrite.room import TABLE_FULL, Cap, HeapFinder, room_for_table
from swlink.rewrite.settings import Settings
from swlink.rewrite.survey import Survey

Entry = Dict[str, Any]


class Tables(NamedTuple):
    blocks: List[Entry]
    # The loads that --tables would take out of main memory, and the size of its whole table.
    loads_saved: int
    table_bytes: int


class _Block:
    def __init__(self) -> None:
        self.sites: Set[int] = set()
        self.can_move = False
        self.reason: Optional[str] = None
        self.place: Optional[int] = None


def describe_tables(
    found: Survey, settings: Settings, record: Optional[Record], heaps: HeapFinder
) -> Tables:
    """`found` is a survey with --tables of the code before any patch."""
    if not found.facts or found.obstacle:
        return Tables([], 0, 0)
    room = room_for_table(found.facts, heaps, settings.ldm_budget, True)
    allocation = allocate(found, room, settings.prefer)
    # A record with no budget in it may still be of a link that had one.
    if record and record.blocks and allocation.size > len(record.old_table):
        room = room.within(Cap(len(record.old_table), TABLE_FULL))
        allocation = allocate(found, room, settings.prefer)
    blocks: Dict[range, _Block] = {}
    for demand, denial in [*((it, None) for it in allocation.granted), *allocation.denied]:
        if demand.made_by == BLOCK:
            start = demand.need.source
            block = blocks.setdefault(range(start, start + len(demand.need.contents)), _Block())
            block.sites.update(site for it in demand.proposals for site in it.sites)
            block.can_move, block.reason = not denial, denial
    for site, span, reason, place in found.refusals:
        block = blocks.setdefault(span, _Block())
        block.sites.add(site)
        # An escape says more than that some other reader is not reached.
        if block.place is None and (place != site or not (block.reason or block.can_move)):
            block.reason, block.place = reason, None if place == site else place

    labels, edits = found.program.labels, record.edits if record else {}
    places = [block.place for block in blocks.values() if block.place]
    sources = found.program.debug.lines(places)
    readable = demangle(map(labels.function, places))
    entries = []
    for span, block in sorted(blocks.items(), key=lambda item: -len(item[0])):
        why = block.reason
        if block.place:
            holder = readable[labels.function(block.place)]
            why = f"{why}, in {holder} at {sources.get(block.place, hex(block.place))}"
        entries.append(
            {
                "address": span.start,
                "bytes": len(span),
                "symbols": labels.within(span.start, span.stop),
                "readers": sorted(set(map(labels.function, block.sites))),
                "moved": any(it in edits and edits[it].made_by == BLOCK for it in block.sites),
                "can_move": block.can_move,
                "reason": why,
                "place": block.place,
            }
        )
    data = (demand for demand in allocation.granted if demand.made_by != SLOT)
    saved = {address for demand in data for address in demand.saves}
    return Tables(entries, len(saved), allocation.size)
