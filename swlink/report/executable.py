"""The facts about a linked program. A patched one is studied as it was before the patch."""

from typing import Dict, Iterator, List, Optional

from swlink.advice.facts import MemoryFacts
from swlink.advice.fits import static_overflows
from swlink.analysis import loads as forms
from swlink.analysis.facts import facts_of
from swlink.elf import record as passes
from swlink.elf.symbols import STT_SECTION
from swlink.elf.table import SLOT_BYTES
from swlink.opcodes.instruction import GP, LOAD, OFFSET
from swlink.program.program import Program
from swlink.report.kernels import Study
from swlink.report.part import LeftLoad, Part
from swlink.rewrite.prospects import find_prospects
from swlink.rewrite.room import HeapFinder
from swlink.rewrite.settings import Settings

# What a GOT load is after each pass.
_FORMS = {passes.SLOT: forms.SLOT, passes.DIRECT: forms.DIRECT}
_LEFT_OUT = "the patch left it out, by --only or --skip or as unproved"


def memory_facts(program: Program) -> Optional[MemoryFacts]:
    facts = facts_of(program)
    return MemoryFacts(facts) if facts else None


def add_executable(part: Part, asked: Settings, heaps: HeapFinder) -> None:
    program = part.program
    facts = memory_facts(program)
    part.warnings += static_overflows(program)
    part.blind_spots += _blind_spots(program)
    if not facts:
        return
    part.study = Study(facts)
    prospects = find_prospects(facts, asked, heaps)
    _add_loads(part, facts, prospects.reasons)
    part.warnings += prospects.warnings
    part.slots = prospects.table_bytes_needed // SLOT_BYTES
    part.prospects = prospects
    if not program.code.has_relocations:
        part.data_references += map(program.labels.function, _uses_of_gp(facts))


def _add_loads(part: Part, facts: MemoryFacts, reasons: Dict[int, str]) -> None:
    program, symbols = part.program, part.program.symbols
    edits = program.record.made_by if program.record else {}
    for address, site in sorted(facts.load_at.items()):
        form, value = site.form, site.value
        if address in edits:
            form = _FORMS.get(edits[address], forms.CONSTANT)
        if form != forms.GOT:
            part.patched[form] += 1
            continue
        reason = reasons[address]
        name = symbols.name(site.symbol) if site.symbol else None
        if (not name or symbols.kind(site.symbol) == STT_SECTION) and value:
            name = program.labels.place(value)
        section = program.layout.sections[program.code.span_number(address)].name
        function = program.labels.function(address)
        part.loads.append(LeftLoad(address, function, name or None, value, reason, section, None))

    # Slots that were filled with no record. Their table's symbol may be stripped too.
    held = {load.value for load in facts.loads if load.form == forms.SLOT}
    part.table_bytes = part.table_bytes or len(held) * SLOT_BYTES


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
