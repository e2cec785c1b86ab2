"""Gather the facts about one executable, object or archive."""

import re
from typing import Callable, Iterable, List, NamedTuple, Optional

from swlink.elf.archive import Archive, is_archive
from swlink.elf.image import ET_DYN, ET_EXEC, ET_REL, Elf
from swlink.elf.relocations import GPREL16, GPRELHIGH, LITERAL
from swlink.elf.symbols import STB_LOCAL, STT_SECTION
from swlink.opcodes.model import Model
from swlink.program.code import Site
from swlink.program.program import Program
from swlink.report.executable import add_executable
from swlink.report.part import LeftLoad, Part
from swlink.rewrite.room import overflows
from swlink.rewrite.settings import Settings
from swlink.rewrite.survey import require_model
from swlink.system.errors import SwlinkError
from swlink.system.files import map_file

Models = Callable[[], Iterable[Model]]
_KINDS = {ET_REL: "object", ET_EXEC: "executable", ET_DYN: "shared library"}
# How each toolchain signs the .comment section. sw5cc's own libraries come from a GCC 4.
_SIGNATURE = re.compile(rb"#SWCC|\(GNU\) (?![34]\.)[\d. ]+\((sw[59]?gcc)")


class Collected(NamedTuple):
    path: str
    kind: str
    parts: List[Part]
    skipped: List[str]


def collect(path: str, settings: Settings, models: Models) -> Collected:
    data = map_file(path)
    if not is_archive(data):
        elf = Elf(path, data)
        part = _read_part(elf, None, settings, models)
        return Collected(path, _KINDS[str(elf.kind)], [part], [])
    archive = Archive(path, data)
    found = Collected(path, "archive", [], [])
    for member in archive.members(damage=found.skipped):
        try:
            name, contents = archive.open(member)
            found.parts.append(_read_part(Elf(f"{path}({name})", contents), name, settings, models))
        except SwlinkError as error:
            found.skipped.append(str(error))
    if found.skipped and not found.parts:
        raise SwlinkError(found.skipped[0])
    # A member with no code does not show which chip it is for; the others do.
    capacity = max((part.program.ldm.capacity for part in found.parts), default=0)
    for part in found.parts:
        if part.program.ldm.used <= capacity:
            part.warnings.clear()
    return found


def _read_part(elf: Elf, member: Optional[str], settings: Settings, models: Models) -> Part:
    if elf.kind not in _KINDS:
        raise SwlinkError(f"{elf.path}: not an executable, object or archive; pass one of those")
    if not elf.sections:
        raise SwlinkError(f"{elf.path}: stripped of its section table; pass the file as linked")
    program = Program(elf, models(), settings.ldm_base, settings.ldm_size)
    comment = elf.named(".comment")
    signed = bytes(elf.contents(comment)) if comment else b""
    part = Part(program, [name.decode() or "sw5cc" for name in _SIGNATURE.findall(signed)])
    if elf.kind != ET_REL or settings.isa:
        require_model(program, settings.isa)
    references = program.code.relocations([GPRELHIGH, GPREL16])
    part.data_references += [program.labels.function(address) for address, *_ in references]
    if elf.kind == ET_REL:
        _add_object(part, member)
    else:
        add_executable(part, settings)
    return part


def _add_object(part: Part, member: Optional[str]) -> None:
    program, symbols = part.program, part.program.symbols
    for site in program.code.sites:
        number = program.code.span_number(site.address)
        section, offset = (
            program.layout.sections[number],
            site.address - program.code.spans[number].start,
        )
        function, name = program.labels.function(site.address), _name_in_object(program, site)
        part.loads.append(LeftLoad(offset, function, name, None, None, section.name, member))
        # A TLS offset most often fits the instruction, and needs no slot.
        if site.kind == LITERAL:
            is_local = symbols.binding(site.symbol) == STB_LOCAL
            part.slots.add(((program, site.symbol) if is_local else name, site.addend))
    part.warnings += overflows(program, None, no_ldm_stack=True)


def _name_in_object(program: Program, site: Site) -> Optional[str]:
    symbols = program.symbols
    home = symbols.section(site.symbol)
    if symbols.kind(site.symbol) != STT_SECTION or not home:
        return symbols.name(site.symbol) or None
    target = program.layout.address_of(site.symbol) + site.addend
    name = program.labels.place(target) if home.is_slave_code and home.size else None
    return name or f"{home.name}+{site.addend:#x}"
