"""The facts about a linked program. A patched one is studied as it was before the patch."""

from typing import Iterator, List, Optional

from swlink.advice.facts import MemoryFacts
from swlink.advice.fits import static_overflows
from swlink.analysis import loads as forms
from swlink.analysis.facts import facts_of
from swlink.elf import record as passes
from swlink.elf.symbols import STT_SECTION
from swlink.elf.table import SLOT_BYTES
from swlink.opcodes.instruction import GP, LOAD, OFFSET
from swlink.passes.immediate import as_constant
from swlink.program.program import Program
from swlink.report.kernels import Study
from swlink.report.part import LeftLoad, Part
from swlink.report.tables import describe_tables
from swlink.rewrite.allocate import allocate, demands_of
from swlink.rewrite.apply import make_plan
from swlink.rewrite.room import TABLE_FULL, HeapFinder, room_for_table, room_in_table
from swlink.rewrite.settings import Settings
from swlink.rewrite.survey import SW5CC, Survey, as_before, survey

# What a GOT load is after each pass.
_FORMS = {passes.SLOT: forms.SLOT, passes.DIRECT: forms.DIRECT}
_LEFT_OUT = "the patch left it out, by --only or --skip or as unproved"


def memory_facts(program: Program) -> Optional[MemoryFacts]:
    facts = facts_of(program)
    return MemoryFacts(facts) if facts else None


def add_executable(part: Part, asked: Settings, heaps: HeapFinder) -> None:
    program, record = part.program, part.program.record
    facts = memory_facts(program)
    part.warnings += static_overflows(program)
    part.blind_spots += _blind_spots(program)
    if not facts:
        return
    settings = as_before(asked, record)
    if record and settings.ldm_budget is None:
        settings = settings._replace(ldm_budget=record.ldm_budget)
    obstacle = SW5CC if program.ldm.is_sw5cc_layout else None
    part.study = Study(facts)
    found = survey(program, facts, settings, obstacle)
    _add_loads(part, facts, found, settings, heaps)
    part.warnings += found.warnings if asked.relax else []
    if not settings.tables:
        settings = settings._replace(tables=True)
        found = survey(
            program,
            facts,
            settings._replace(relax=settings.relax and bool(facts.read_only_sites)),
            obstacle,
        )
    part.tables = describe_tables(found, settings, record, heaps)
    part.warnings += (it for it in found.warnings if asked.tables and it not in part.warnings)
    if not program.code.has_relocations:
        part.data_references += map(program.labels.function, _uses_of_gp(facts))


def _add_loads(
    part: Part, facts: MemoryFacts, found: Survey, settings: Settings, heaps: HeapFinder
) -> None:
    program, symbols = part.program, part.program.symbols
    edits = program.record.edits if program.record else {}
    room = room_in_table(program.ldm, settings.ldm_budget)
    is_any_left = any(it.form == forms.GOT and it.site.address not in edits for it in facts.loads)
    reasons = make_plan(found, allocate(found, room, settings.prefer)).left if is_any_left else {}
    for site, _, form, value, _ in facts.loads:
        if site.address in edits:
            form = _FORMS.get(edits[site.address].made_by, forms.CONSTANT)
        if form != forms.GOT:
            part.patched[form] += 1
            continue
        reason = reasons.get(site.address, _LEFT_OUT if program.record else "not patched yet")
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

    # Slots that were filled with no record. Their table's symbol may be stripped too.
    held = {load.value for load in found.loads if load.form == forms.SLOT}
    part.table_bytes = part.table_bytes or len(held) * SLOT_BYTES
    if found.obstacle:
        values = {load.value for load in found.loads if load.value is not None}
        unknown = {(it.site.symbol, it.site.addend) for it in found.loads if it.value is None}
        part.slots = sum(as_constant(value) is None for value in values) + len(unknown)
    elif settings.tables:
        part.slots = (
            allocate(
                found, room_for_table(facts, heaps, settings.ldm_budget, True), settings.prefer
            ).size
            // SLOT_BYTES
        )
    else:
        part.slots = len(held) + sum(it.need.subject not in held for it in demands_of(found))


def _blind_spots(program: Program) -> Iterator[str]:
    if program.is_stripped:
        yield "it is stripped, so functions and kernels cannot be told"
    for section in program.ldm.uncounted:
        yield f"{section.name} is not counted as LDM: {program.ldm.misplacement(section)}"


def _uses_of_gp(facts: MemoryFacts) -> List[int]:
    found = facts.listing.where(
        lambda it: (
            it.base == GP != it.result and (it.kind == OFFSET or (it.kind, it.width) == (LOAD, 8))
        )
    )
    return [address for address in found if address not in facts.load_at]
