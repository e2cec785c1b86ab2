"""A file's GOT loads: those that are left, those that are patched, and the table that they need."""

from collections import Counter
from typing import Hashable, List, NamedTuple, Optional, Set

from swlink.analysis import loads as forms
from swlink.analysis.facts import Facts
from swlink.elf import record as passes
from swlink.elf.relocations import GPREL16, GPRELHIGH, LITERAL
from swlink.elf.symbols import STB_LOCAL, STT_SECTION
from swlink.elf.table import SLOT_BYTES
from swlink.opcodes.instruction import GP, LOAD, OFFSET, Instruction
from swlink.program.code import Site
from swlink.program.program import Program
from swlink.program.prospects import Prospects
from swlink.report.inputs import Part

# What a GOT load is after each pass.
_FORMS = {passes.SLOT: forms.SLOT, passes.DIRECT: forms.DIRECT}


class LeftLoad(NamedTuple):
    address: int
    function: str
    symbol: Optional[str]
    value: Optional[int]
    reason: Optional[str]
    section: str
    member: Optional[str]


class Loads(NamedTuple):
    left: List[LeftLoad]
    # How many were patched to each form.
    patched: "Counter[str]"
    table_bytes: int
    table_bytes_needed: int
    # The function of each gp-relative reference to data.
    data_references: List[str]


def loads_of_executable(facts: Facts, prospects: Prospects) -> Loads:
    program, symbols = facts.program, facts.program.symbols
    edits = program.record.made_by if program.record else {}
    left, patched = [], []
    for address, load in sorted(facts.load_at.items()):
        if address in edits:
            patched.append(_FORMS.get(edits[address], forms.CONSTANT))
        elif load.form != forms.GOT:
            patched.append(load.form)
        else:
            name = symbols.name(load.symbol) if load.symbol else None
            if (not name or symbols.kind(load.symbol) == STT_SECTION) and load.value:
                name = program.labels.place(load.value)
            section = program.layout.sections[program.code.span_number(address)].name
            function, reason = program.labels.function(address), prospects.reasons.get(address)
            left.append(
                LeftLoad(address, function, name or None, load.value, reason, section, None)
            )
    references = _data_references(program)
    if not program.code.has_relocations:
        uses = (it for it in facts.listing.where(_addresses_by_gp) if it not in facts.load_at)
        references += map(program.labels.function, uses)
    # Slots that were filled with no record. Their table's symbol may be stripped too.
    filled = {load.value for load in facts.loads if load.form == forms.SLOT}
    table_bytes = program.ldm.table_bytes or len(filled) * SLOT_BYTES
    return Loads(left, Counter(patched), table_bytes, prospects.table_bytes_needed, references)


def loads_of_objects(parts: List[Part]) -> Loads:
    left, references = [], []
    targets: Set[Hashable] = set()
    for program, member in parts:
        references += _data_references(program)
        for site in program.code.sites:
            number = program.code.span_number(site.address)
            offset = site.address - program.code.spans[number].start
            section = program.layout.sections[number].name
            function, name = program.labels.function(site.address), _name_in_object(program, site)
            left.append(LeftLoad(offset, function, name, None, None, section, member))
            # A TLS offset most often fits the instruction, and needs no slot.
            if site.kind == LITERAL:
                is_local = program.symbols.binding(site.symbol) == STB_LOCAL
                targets.add(((program, site.symbol) if is_local else name, site.addend))
    table_bytes = sum(part.program.ldm.table_bytes for part in parts)
    return Loads(left, Counter(), table_bytes, len(targets) * SLOT_BYTES, references)


def _data_references(program: Program) -> List[str]:
    rows = program.code.relocations([GPRELHIGH, GPREL16])
    return [program.labels.function(address) for address, *_ in rows]


def _addresses_by_gp(instruction: Instruction) -> bool:
    is_word_load = instruction.kind == LOAD and instruction.width == 8
    uses_gp = instruction.base == GP and instruction.result != GP
    return uses_gp and (is_word_load or instruction.kind == OFFSET)


def _name_in_object(program: Program, site: Site) -> Optional[str]:
    symbols = program.symbols
    home = symbols.section(site.symbol)
    if symbols.kind(site.symbol) != STT_SECTION or not home:
        return symbols.name(site.symbol) or None
    target = program.layout.address_of(site.symbol) + site.addend
    name = program.labels.place(target) if home.is_slave_code and home.size else None
    return name or f"{home.name}+{site.addend:#x}"
