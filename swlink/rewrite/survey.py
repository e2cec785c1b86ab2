"""Run the passes over a program, or find why it may not be patched."""

from typing import AbstractSet, Dict, List, NamedTuple, Optional, Sequence, Tuple

from swlink.analysis.facts import Facts
from swlink.analysis.loads import DYNAMIC, GOT, NO_RELOCATIONS, Load
from swlink.elf.record import BLOCK, CONSTANT, DIRECT, Record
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
# Each with the option that turns it on, if it needs one.
PASSES: Sequence[Tuple[Pass, str]] = (
    (direct_call.propose, "relax"),
    (immediate.propose, ""),
    (tables.propose, "tables"),
    (constants.propose, "tables"),
    (got_slot.propose, ""),
)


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


def survey(
    program: Program,
    facts: Optional[Facts],
    settings: Settings,
    obstacle: Optional[str] = None,
) -> Survey:
    loads = (
        facts.loads if facts else [Load(it, None, GOT, None, NO_MODEL) for it in program.code.sites]
    )
    unpatched = [load for load in loads if load.form == GOT]
    obstacle = obstacle or _find_obstacle(program, loads, settings)
    if obstacle or not facts:
        excluded = {load.site.address: str(obstacle) for load in unpatched}
        return Survey(program, facts, loads, obstacle, [], [], excluded, [])

    includes, warnings = scope(program, settings.only, settings.skip)
    excluded = {
        load.site.address: load.problem or NOT_CHOSEN
        for load in unpatched
        if load.problem or not includes(load.site.address)
    }
    found = Survey(program, facts, loads, None, [], [], excluded, warnings)
    settled = set(excluded)
    for propose, option in PASSES:
        if option and not getattr(settings, option):
            continue
        problem = _why_useless(program, option)
        if problem:
            warning = f"--{option} has no effect: {problem}"
            if warning not in warnings:
                warnings.append(warning)
            continue
        unpatched = [load for load in unpatched if load.site.address not in settled]
        for result in propose(facts, unpatched):
            if isinstance(result, Refusal):
                found.refusals.append(result)
            elif settled.isdisjoint(result.sites) and all(map(includes, result.sites)):
                found.proposals.append(result)
                if not result.need:
                    settled.update(result.sites)
    return found


def without(found: Survey, sites: AbstractSet[int], made_by: Dict[int, str]) -> Survey:
    """Less the proposals that made the edits at these sites."""
    kept, excluded = [], dict(found.excluded)
    for proposal in found.proposals:
        if any(it in sites and made_by[it] == proposal.made_by for it in proposal.sites):
            excluded.update(dict.fromkeys(proposal.sites, UNPROVED))
        else:
            kept.append(proposal)
    return found._replace(proposals=kept, excluded=excluded)


def as_before(settings: Settings, record: Optional[Record]) -> Settings:
    """For a file that is patched already: with the rewrites that it has had."""
    made_by = {edit.made_by for edit in record.edits.values()} if record else set()
    return settings._replace(
        relax=settings.relax or DIRECT in made_by,
        tables=settings.tables or not made_by.isdisjoint((BLOCK, CONSTANT)),
        patch=True,
    )


def _why_useless(program: Program, option: str) -> Optional[str]:
    if option == "relax" and program.model:
        return branch_problem(program.model, program.code.words)
    if option == "tables" and program.machine and not program.machine.is_whole:
        return f"the instructions of {program.machine.name} are not known well enough"
    return None


def _find_obstacle(program: Program, loads: List[Load], settings: Settings) -> Optional[str]:
    if settings.no_patch:
        return "--no-patch"
    if program.elf.is_dynamic:
        return DYNAMIC
    if not program.machine:
        return f"{NO_MODEL}; pass --slave-cc or --isa" if loads else None
    if program.machine.name == PRO and not settings.patch:
        return NOT_ON_PRO
    if loads and not program.code.has_relocations:
        return NO_RELOCATIONS
    return (
        program.ldm.base_problem(program.code, program.machine.model) or program.ldm.table_problem
    )
