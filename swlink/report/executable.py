"""The facts about a linked program."""

from typing import Iterator, List

from swlink.analysis import loads as forms
from swlink.analysis.facts import Facts
from swlink.analysis.hazards import find_hazards
from swlink.elf import record as passes
from swlink.elf.symbols import STT_SECTION
from swlink.elf.table import SLOT_BYTES
from swlink.opcodes.instruction import GP, JUMP, LOAD, OFFSET
from swlink.passes.immediate import as_constant
from swlink.program.ldm import is_ldm
from swlink.program.program import Program
from swlink.report.kernels import describe_kernels
from swlink.report.part import LeftLoad, Part
from swlink.report.tables import describe_tables
from swlink.rewrite.allocate import allocate, claims_of
from swlink.rewrite.apply import make_plan
from swlink.rewrite.room import TABLE_FULL, overflows, room_for_table, room_in_table
from swlink.rewrite.settings import Settings
from swlink.rewrite.survey import SW5CC, Survey, as_before, facts_of, survey

_ADDRESSING = ((LOAD, "ldl"), (OFFSET, "ldi"), (OFFSET, "ldih"))


def add_executable(part: Part, asked: Settings) -> None:
    program = part.program
    facts = part.facts = facts_of(program)
    part.warnings += overflows(program, facts, asked.no_ldm_stack)
    part.warnings += _blind_spots(program)
    if not facts or not program.model:
        return
    settings = as_before(asked, program.record)
    before, facts_before = program, facts
    if program.record:
        elf, _ = passes.undo(program.elf, program.record)
        before = Program(elf, [program.model], settings.ldm_base, settings.ldm_size)
        facts_before = facts_of(before) or facts
    obstacle = SW5CC if program.ldm.is_sw5cc_layout else None
    found = survey(before, facts_before, settings, obstacle)
    _add_loads(part, facts, found, settings)
    if not settings.tables:
        settings = settings._replace(tables=True)
        found = survey(before, facts_before, settings, obstacle)
    part.tables = describe_tables(found, settings, program.record)
    part.kernels = describe_kernels(facts)
    part.warnings += find_hazards(facts) + part.kernels.warnings
    part.warnings += found.warnings if asked.tables or asked.relax else []
    if not program.code.has_relocations:
        part.data_references += map(program.labels.function, _uses_of_gp(facts))


def _add_loads(part: Part, facts: Facts, found: Survey, settings: Settings) -> None:
    program, symbols = part.program, part.program.symbols
    room = room_in_table(found.program, settings.ldm_budget)
    reasons = make_plan(found, allocate(found, room, settings.prefer)).left
    for site, _, form, value, _ in facts.loads:
        if form != forms.GOT:
            part.patched.append(form)
            continue
        reason = reasons.get(site.address, "not patched yet")
        if reason == TABLE_FULL and not program.ldm.table:
            reason = "there is no table"
        name = symbols.name(site.symbol) if site.symbol else None
        if (not name or symbols.kind(site.symbol) == STT_SECTION) and value:
            name = program.labels.place(value)
        section = program.layout.sections[program.code.span_number(site.address)].name
        function = program.labels.function(site.address)
        part.loads.append(
            LeftLoad(site.address, function, name or None, value, reason, section, None)
        )
    if not program.code.has_relocations:
        part.patched += _recorded_forms(facts)

    # Slots that a release with no record filled. Their table's symbol may be stripped too.
    held = {load.value for load in found.loads if load.form == forms.SLOT}
    part.table_bytes = part.table_bytes or len(held) * SLOT_BYTES
    if found.obstacle:
        values = {load.value for load in found.loads if load.value is not None}
        part.slots.update(value for value in values if as_constant(value) is None)
        unknown = (load.site for load in found.loads if load.value is None)
        part.slots.update((site.symbol, site.addend) for site in unknown)
    elif settings.tables and found.facts:
        size = allocate(found, room_for_table(found.facts, settings), settings.prefer).size
        part.slots.update(range(size // SLOT_BYTES))
    else:
        wanted = [claim for claim in claims_of(found) if claim.need.subject not in held]
        part.slots.update(range(len(held) + len(wanted)))


def _recorded_forms(facts: Facts) -> Iterator[str]:
    record = facts.program.record
    named = {passes.SLOT: forms.SLOT, passes.DIRECT: forms.DIRECT, passes.IMMEDIATE: forms.CONSTANT}
    for old_word, made_by in record.edits.values() if record else ():
        if made_by in named and facts.machine.decoded[old_word].kind != JUMP:
            yield named[made_by]


def _blind_spots(program: Program) -> Iterator[str]:
    if program.is_stripped:
        yield "it is stripped, so functions and kernels cannot be told"
    for section in program.elf.sections:
        if is_ldm(section) and section.takes_memory and section not in program.ldm.sections:
            yield f"{section.name} is not counted as LDM: {program.ldm.misplacement(section)}"


def _uses_of_gp(facts: Facts) -> List[int]:
    found = facts.listing.where(
        lambda it: it.base == GP != it.result and (it.kind, it.name) in _ADDRESSING
    )
    return [address for address in found if address not in facts.load_at]
