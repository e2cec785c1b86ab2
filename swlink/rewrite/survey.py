"""Run the passes over a program, or find why it may not be patched."""

from typing import Dict, List, NamedTuple, Optional, Set

from swlink.analysis.facts import Facts
from swlink.analysis.loads import (
    DYNAMIC,
    GOT,
    NO_RELOCATIONS,
    Load,
    addresses_of,
    narrowed,
    unread_loads,
)
from swlink.opcodes.machine import branch_problem
from swlink.opcodes.model import PRO
from swlink.passes import constants, direct_call, got_slot, immediate, tables
from swlink.passes.proposal import Pass, Proposal, Refusal
from swlink.program.program import NO_MODEL, Program
from swlink.program.selection import scope
from swlink.rewrite.settings import Settings

NOT_ON_PRO = "SW26010-Pro has a data cache, so only --patch patches it"
NOT_CHOSEN = "excluded by --only or --skip"
UNPROVED = "its edit could not be proved"
SW5CC = "an sw5cc link cannot be patched: it has no place for a table in the LDM"


class Survey(NamedTuple):
    program: Program
    # None where no model fits.
    facts: Optional[Facts]
    loads: List[Load]
    # Why nothing may be patched.
    obstacle: Optional[str]
    proposals: List[Proposal]
    refusals: List[Refusal]
    # The GOT loads that no pass may touch, with the reason.
    excluded: Dict[int, str]
    warnings: List[str]


def make_survey(
    program: Program, facts: Optional[Facts], settings: Settings, obstacle: Optional[str] = None
) -> Survey:
    loads = facts.loads if facts else unread_loads(program)
    waiting = [load for load in loads if load.form == GOT]
    obstacle = obstacle or _find_obstacle(program, bool(loads), settings)
    if obstacle or not facts:
        excluded = dict.fromkeys(addresses_of(waiting), obstacle or NO_MODEL)
        return Survey(program, facts, loads, obstacle, [], [], excluded, [])

    chosen = scope(program, settings.only, settings.skip)
    survey = Survey(program, facts, loads, None, [], [], {}, chosen.warnings)
    for load in waiting:
        if load.problem:
            survey.excluded.update(dict.fromkeys(load.addresses, load.problem))
        else:
            survey.excluded.update(dict.fromkeys(chosen.left_out(load.addresses), NOT_CHOSEN))
    # These need no later pass: they are excluded, or served without the LDM.
    settled = set(survey.excluded)
    for propose in _passes(facts, settings, survey.warnings):
        if not settled.isdisjoint(addresses_of(waiting)):
            waiting = narrowed(waiting, lambda address: address not in settled)
        for result in propose(facts, waiting):
            if isinstance(result, Refusal):
                survey.refusals.append(result)
            elif settled.isdisjoint(result.sites) and not chosen.left_out(result.sites):
                survey.proposals.append(result)
                if not result.need:
                    settled.update(result.sites)
    return survey


def without(survey: Survey, unproved: Set[int], made_by: Dict[int, str]) -> Survey:
    """Less the proposals that made the edits at these sites."""
    kept, excluded = [], dict(survey.excluded)
    for proposal in survey.proposals:
        if any(made_by[site] == proposal.made_by for site in unproved.intersection(proposal.sites)):
            excluded.update(dict.fromkeys(proposal.sites, UNPROVED))
        else:
            kept.append(proposal)
    return survey._replace(proposals=kept, excluded=excluded)


def _passes(facts: Facts, settings: Settings, warnings: List[str]) -> List[Pass]:
    """At one address, the earlier pass wins."""
    passes: List[Pass] = []
    if settings.relax:
        problem = branch_problem(facts.program.model or facts.machine.model, facts.flow.code.words)
        if problem:
            warnings.append(f"--relax has no effect: {problem}")
        else:
            passes.append(direct_call.propose)
    passes.append(immediate.propose)
    if settings.tables and facts.machine.is_whole:
        passes += [tables.propose, constants.propose]
    elif settings.tables:
        problem = f"the instructions of {facts.machine.name} are not known well enough"
        warnings.append(f"--tables has no effect: {problem}")
    return [*passes, got_slot.propose]


def _find_obstacle(program: Program, has_loads: bool, settings: Settings) -> Optional[str]:
    if settings.no_patch:
        return "--no-patch"
    if program.elf.is_dynamic:
        return DYNAMIC
    if not program.machine:
        return f"{NO_MODEL}; pass --slave-cc or --isa" if has_loads else None
    if program.machine.name == PRO and not settings.patch:
        return NOT_ON_PRO
    if has_loads and not program.code.has_relocations:
        return NO_RELOCATIONS
    wrong_base = program.ldm.base_problem(program.code, program.machine.model)
    return wrong_base or program.ldm.table_problem
