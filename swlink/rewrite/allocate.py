"""The one allocator: slots, constants and blocks, ranked by heat per byte."""

from typing import Dict, Hashable, List, NamedTuple, Optional, Sequence, Set, Tuple

from swlink.analysis.facts import Facts
from swlink.elf.record import BLOCK, SLOT
from swlink.passes.proposal import Need, Proposal
from swlink.program.selection import match
from swlink.rewrite.room import Cap, Room
from swlink.rewrite.survey import Survey


class Demand(NamedTuple):
    """A need, and the proposals that share it."""

    need: Need
    proposals: List[Proposal]

    @property
    def made_by(self) -> str:
        return self.proposals[0].made_by

    @property
    def saves(self) -> Set[int]:
        return {address for proposal in self.proposals for address in proposal.saves}


class Allocation(NamedTuple):
    granted: List[Demand]
    # With the reason.
    denied: List[Tuple[Demand, str]]

    @property
    def size(self) -> int:
        return _cost(self.granted)


def demands_of(found: Survey) -> List[Demand]:
    by_identity: Dict[Hashable, Demand] = {}
    for proposal in found.proposals:
        if proposal.need:
            demand = by_identity.setdefault(proposal.need.identity, Demand(proposal.need, []))
            demand.proposals.append(proposal)
    return list(by_identity.values())


def wanted_size(found: Survey, room: Room, prefer: Sequence[str]) -> int:
    demands = demands_of(found)
    if all(demand.made_by == SLOT for demand in demands):  # then no ranking changes it
        return min(_cost(demands), room.table.size)
    return allocate(found, room, prefer).size


def allocate(found: Survey, room: Room, prefer: Sequence[str]) -> Allocation:
    demands = demands_of(found)
    slots = [demand for demand in demands if demand.made_by == SLOT]
    # Slots may go on past the cap on data, and then no data is taken.
    if room.table.size > room.with_data.size and _cost(slots) >= room.with_data.size:
        granted, denied = _best(found.facts, slots, room.table, prefer)
        data = [(demand, room.with_data.reason) for demand in demands if demand.made_by != SLOT]
        return Allocation(granted, denied + data)
    return _best(found.facts, demands, room.with_data, prefer)


def _cost(demands: List[Demand]) -> int:
    return sum(demand.need.cost for demand in demands)


def _best(
    facts: Optional[Facts], demands: List[Demand], cap: Cap, prefer: Sequence[str]
) -> Allocation:
    ranked = _ranked(facts, demands, prefer) if facts and 0 < cap.size < _cost(demands) else demands
    blocks = [demand for demand in _fill(ranked, cap).granted if demand.made_by == BLOCK]
    return _fill(blocks + _beside(blocks, ranked) if blocks else ranked, cap)


def _beside(blocks: List[Demand], demands: List[Demand]) -> List[Demand]:
    """A block makes its constants needless, and the slot for its address."""
    moved = {site for demand in blocks for it in demand.proposals for site in it.sites}
    taken = {demand.need.identity for demand in blocks}
    others = (_still_needed(it, moved) for it in demands if it.need.identity not in taken)
    return [demand for demand in others if demand.proposals]


def _still_needed(demand: Demand, moved: Set[int]) -> Demand:
    needed = [it for it in demand.proposals if not it.needless_after or it.needless_after - moved]
    return Demand(demand.need, needed)


def _fill(demands: List[Demand], cap: Cap) -> Allocation:
    found, free = Allocation([], []), cap.size
    for demand in demands:
        cost = demand.need.cost
        if cost <= free:
            found.granted.append(demand)
            free -= cost
        else:
            found.denied.append((demand, cap.reason))
    return found


def _ranked(facts: Facts, demands: List[Demand], prefer: Sequence[str]) -> List[Demand]:
    names = [names_of(facts, demand) if prefer else set() for demand in demands]
    preferred = match(prefer, set().union(*names)).symbols
    merits = [
        (
            not preferred.isdisjoint(own),
            facts.heat(demand.saves) / demand.need.cost,
        )
        for demand, own in zip(demands, names)
    ]
    return [demands[n] for n in sorted(range(len(demands)), key=merits.__getitem__, reverse=True)]


def names_of(facts: Facts, demand: Demand) -> Set[str]:
    """What --prefer may call it: its symbols, and for data the functions that read it."""
    labels, need = facts.program.labels, demand.need
    names = {labels.symbol(need.subject) or ""}
    if demand.made_by == BLOCK:
        names.update(labels.within(need.source, need.source + len(need.contents)))
    sites = [site for proposal in demand.proposals for site in proposal.sites]
    if demand.made_by == SLOT:
        names.update(facts.program.symbols.name(facts.load_at[it].site.symbol) for it in sites)
    else:
        names.update(map(labels.function, sites))
    return names - {""}
