"""Objects and archives: each one's GOT loads, and a study of them all together."""

from typing import List, Optional, Sequence

from swlink.advice.fits import static_overflows
from swlink.advice.objects.joining import join
from swlink.analysis.facts import Facts
from swlink.elf.relocations import LITERAL
from swlink.elf.symbols import STB_LOCAL, STT_SECTION
from swlink.names.launches import is_launch_code
from swlink.program.code import Site
from swlink.program.job import Job
from swlink.program.program import Program
from swlink.program.selection import match
from swlink.report.executable import memory_facts
from swlink.report.kernels import Study
from swlink.report.part import LeftLoad, Part
from swlink.system.errors import SwlinkError


def add_object(part: Part) -> None:
    program, symbols = part.program, part.program.symbols
    for site in program.code.sites:
        number = program.code.span_number(site.address)
        offset = site.address - program.code.spans[number].start
        section = program.layout.sections[number].name
        function, name = program.labels.function(site.address), _name_in_object(program, site)
        part.loads.append(LeftLoad(offset, function, name, None, None, section, part.member))
        # A TLS offset most often fits the instruction, and needs no slot.
        if site.kind == LITERAL:
            is_local = symbols.binding(site.symbol) == STB_LOCAL
            part.slot_targets.add(((program, site.symbol) if is_local else name, site.addend))
    part.warnings += static_overflows(program)


def _name_in_object(program: Program, site: Site) -> Optional[str]:
    symbols = program.symbols
    home = symbols.section(site.symbol)
    if symbols.kind(site.symbol) != STT_SECTION or not home:
        return symbols.name(site.symbol) or None
    target = program.layout.address_of(site.symbol) + site.addend
    name = program.labels.place(target) if home.is_slave_code and home.size else None
    return name or f"{home.name}+{site.addend:#x}"


def study_together(parts: Sequence[Part], job: Job, kernel: Optional[str]) -> None:
    """Those of each chip. One that has no slave code goes with every chip's."""
    for machine in {
        part.program.machine.name: part.program.machine for part in parts if part.program.machine
    }.values():
        own = [it for it in parts if it.program.machine is machine or not it.program.code.spans]
        base = next(it.program.ldm.base for it in own if it.program.machine)
        try:
            joined = join([it.program.elf for it in own], machine, base)
            program = Program(joined.elf, [machine.model], job._replace(ldm_base=base))
            facts = memory_facts(program)
        except SwlinkError as error:
            own[0].blind_spots.append(f"its code was not analysed: {error}")
            continue
        if facts:
            facts.kernel_names = _possible_kernels(facts, kernel)
            study = Study(facts)
            for number, part in enumerate(own):
                part.study, part.joined, part.number = study, joined, number


def _possible_kernels(facts: Facts, asked: Optional[str]) -> List[str]:
    """Any global function may be one. Unless one is named, those that no other calls."""
    program, flow = facts.program, facts.flow
    names = {it.start: program.labels.function(it.start) for it in program.code.functions}
    names = {
        at: it for at, it in names.items() if at in flow.marks.named and not is_launch_code(it)
    }

    def is_called(start: int) -> bool:
        part = flow.part(start)
        users = [source for source, _ in flow.ways_in(part)] + flow.marks.holders.get(start, [])
        return any(program.code.holds(it) and it not in part for it in users)

    chosen = match([asked], names.values()).symbols if asked else set()
    return sorted(chosen) or [name for start, name in names.items() if not is_called(start)]
