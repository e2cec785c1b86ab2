"""The one allocator: slots, constants and blocks, ranked by heat per byte."""

from typing import Dict, Hashable, List, NamedTuple, Optional, Sequence, Set, Tuple

from swlink.analysis.facts import Facts
from swlink.elf.record import BLOCK, SLOT
from swlink.elf.table import SLOT_BYTES
from swlink.passes.proposal import Need, Proposal
from swlink.program.selection import match
from swlink.rewrite.room import Cap, Room
from swlink.rewrite.survey import Survey


class Demand(NamedTuple):
    """A need, and the proposals that share it."""

    need: Need
    cost: int
    made_by: str
    proposals: List[Proposal]

    @property
    def sites(self) -> List[int]:
        return [site for proposal in self.proposals for site in proposal.sites]

    @property
    def saves(self) -> Set[int]:
        return {address for proposal in self.proposals for address in proposal.saves}


class Denial(NamedTuple):
    demand: Demand
    reason: str


class Allocation(NamedTuple):
    granted: List[Demand]
    denied: List[Denial]

    @property
    def size(self) -> int:
        return _cost(self.granted)


def demands_of(survey: Survey) -> List[Demand]:
    demands: Dict[Hashable, Demand] = {}
    for proposal in survey.proposals:
        need = proposal.need
        if need and need.identity in demands:
            demands[need.identity].proposals.append(proposal)
        elif need:
            demands[need.identity] = Demand(need, need.cost, proposal.made_by, [proposal])
    return list(demands.values())


def wanted_size(survey: Survey, room: Room, prefer: Sequence[str]) -> int:
    """Slots are only counted, since no ranking changes what they take."""
    needs = [(proposal.made_by, proposal.need) for proposal in survey.proposals if proposal.need]
    if all(made_by == SLOT for made_by, _ in needs):
        return min(SLOT_BYTES * len(needs), room.table.size)
    return allocate(survey, room, prefer).size


def allocate(survey: Survey, room: Room, prefer: Sequence[str]) -> Allocation:
    demands = demands_of(survey)
    slots = [demand for demand in demands if demand.made_by == SLOT]
    # Slots may go on past the cap on data, and then no data is taken.
    if room.table.size > room.with_data.size and _cost(slots) >= room.with_data.size:
        granted, denied = _best(survey.facts, slots, room.table, prefer)
        data = [demand for demand in demands if demand.made_by != SLOT]
        return Allocation(granted, denied + [Denial(it, room.with_data.reason) for it in data])
    return _best(survey.facts, demands, room.with_data, prefer)


def names_of(facts: Facts, demand: Demand) -> Set[str]:
    """What --prefer may call it: its symbols, and for data the functions that read it."""
    labels, symbols, need = facts.program.labels, facts.program.symbols, demand.need
    names = {labels.symbol(need.subject) or ""}
    if demand.made_by == BLOCK:
        names.update(labels.within(need.source, need.source + len(need.contents)))
    if demand.made_by == SLOT:
        names.update(symbols.name(facts.load_at[site].symbol) for site in demand.sites)
    else:
        names.update(map(labels.function, demand.sites))
    return names - {""}


def _cost(demands: List[Demand]) -> int:
    return sum(demand.cost for demand in demands)


def _best(
    facts: Optional[Facts], demands: List[Demand], cap: Cap, prefer: Sequence[str]
) -> Allocation:
    if facts and 0 < cap.size < _cost(demands):
        demands = _ranked(facts, demands, prefer)
    allocation = _fill(demands, cap)
    blocks = [demand for demand in allocation.granted if demand.made_by == BLOCK]
    if not blocks:
        return allocation
    return _fill(blocks + _needed_beside(blocks, demands), cap)


def _needed_beside(blocks: List[Demand], demands: List[Demand]) -> List[Demand]:
    """A block makes its constants needless, and the slot for its address."""
    moved = {site for block in blocks for site in block.sites}
    taken = {block.need.identity for block in blocks}

    def is_needed(proposal: Proposal) -> bool:
        return not proposal.needless_after or not moved.issuperset(proposal.needless_after)

    needed = []
    for demand in demands:
        proposals = list(filter(is_needed, demand.proposals))
        if proposals and demand.need.identity not in taken:
            needed.append(demand._replace(proposals=proposals))
    return needed


def _fill(demands: List[Demand], cap: Cap) -> Allocation:
    allocation, free = Allocation([], []), cap.size
    for demand in demands:
        if demand.cost <= free:
            allocation.granted.append(demand)
            free -= demand.cost
        else:
            allocation.denied.append(Denial(demand, cap.reason))
    return allocation


def _ranked(facts: Facts, demands: List[Demand], prefer: Sequence[str]) -> List[Demand]:
    names = {it.need.identity: names_of(facts, it) for it in demands} if prefer else {}
    preferred = match(prefer, set().union(*names.values())).symbols

    def merit(demand: Demand) -> Tuple[bool, float]:
        is_preferred = not preferred.isdisjoint(names.get(demand.need.identity, ()))
        return is_preferred, facts.heat(demand.saves) / demand.cost

    return sorted(demands, key=merit, reverse=True)
