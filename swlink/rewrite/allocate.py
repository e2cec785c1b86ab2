"""The one allocator: slots, constants and blocks, ranked by heat per byte."""

from typing import Dict, Hashable, List, NamedTuple, Sequence, Set, Tuple

from swlink.analysis.facts import Facts
from swlink.elf.record import BLOCK, SLOT
from swlink.passes.proposal import Need, Proposal
from swlink.rewrite.room import Cap, Room
from swlink.rewrite.selection import match
from swlink.rewrite.survey import Survey


class Claim(NamedTuple):
    """A need, and the proposals that share it."""

    need: Need
    proposals: List[Proposal]

    @property
    def made_by(self) -> str:
        return self.proposals[0].made_by


class Allocation(NamedTuple):
    granted: List[Claim]
    # With the reason.
    denied: List[Tuple[Claim, str]]

    @property
    def size(self) -> int:
        return sum(claim.need.cost for claim in self.granted)


def claims_of(found: Survey) -> List[Claim]:
    by_identity: Dict[Hashable, Claim] = {}
    for proposal in found.proposals:
        if proposal.need:
            claim = by_identity.setdefault(proposal.need.identity, Claim(proposal.need, []))
            claim.proposals.append(proposal)
    return list(by_identity.values())


def wanted_size(found: Survey, room: Room, prefer: Sequence[str]) -> int:
    claims = claims_of(found)
    if all(claim.made_by == SLOT for claim in claims):  # then no ranking changes it
        return min(sum(claim.need.cost for claim in claims), room.table.size)
    return allocate(found, room, prefer).size


def allocate(found: Survey, room: Room, prefer: Sequence[str]) -> Allocation:
    claims = claims_of(found)
    slots = [claim for claim in claims if claim.made_by == SLOT]
    denied = []
    cap = room.with_data
    if room.table.size > cap.size <= sum(claim.need.cost for claim in slots):
        denied = [(claim, cap.reason) for claim in claims if claim.made_by != SLOT]
        claims, cap = slots, room.table
    if found.facts and 0 < cap.size < sum(claim.need.cost for claim in claims):
        claims = _ranked(found.facts, claims, prefer)
    # A block makes the slot for its address needless, and its constants, which frees their room.
    blocks = [claim for claim in _fill(claims, cap).granted if claim.made_by == BLOCK]
    if blocks:
        moved = {site for claim in blocks for it in claim.proposals for site in it.sites}
        taken = {claim.need.identity for claim in blocks}
        others = (_still_needed(it, moved) for it in claims if it.need.identity not in taken)
        claims = blocks + [claim for claim in others if claim.proposals]
    filled = _fill(claims, cap)
    return Allocation(filled.granted, filled.denied + denied)


def _still_needed(claim: Claim, moved: Set[int]) -> Claim:
    needed = [it for it in claim.proposals if not it.needless_after or it.needless_after - moved]
    return Claim(claim.need, needed)


def _fill(claims: List[Claim], cap: Cap) -> Allocation:
    found, free = Allocation([], []), cap.size
    for claim in claims:
        cost = claim.need.cost
        if cost <= free:
            found.granted.append(claim)
            free -= cost
        else:
            found.denied.append((claim, cap.reason))
    return found


def _ranked(facts: Facts, claims: List[Claim], prefer: Sequence[str]) -> List[Claim]:
    names = [names_of(facts, claim) if prefer else set() for claim in claims]
    preferred = match(prefer, set().union(*names)).symbols
    merits = [
        (
            not preferred.isdisjoint(own),
            facts.heat({at for it in claim.proposals for at in it.saves}) / claim.need.cost,
        )
        for claim, own in zip(claims, names)
    ]
    return [claims[n] for n in sorted(range(len(claims)), key=merits.__getitem__, reverse=True)]


def names_of(facts: Facts, claim: Claim) -> Set[str]:
    """What --prefer may call it: its symbols, and for data the functions that read it."""
    labels, need = facts.program.labels, claim.need
    names = {labels.symbol(need.subject) or ""}
    if claim.made_by == BLOCK:
        names.update(labels.within(need.source, need.source + len(need.contents)))
    sites = [site for proposal in claim.proposals for site in proposal.sites]
    if claim.made_by == SLOT:
        names.update(facts.program.symbols.name(facts.load_at[it].site.symbol) for it in sites)
    else:
        names.update(map(labels.function, sites))
    return names - {""}
