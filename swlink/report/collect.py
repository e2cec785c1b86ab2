"""Gather the facts about one executable, object or archive."""

import re
from typing import Callable, Hashable, Iterable, Iterator, List, NamedTuple, Optional, Set

from swlink.elf.archive import Archive, is_archive
from swlink.elf.image import ET_DYN, ET_EXEC, ET_REL, Elf
from swlink.elf.relocations import GPREL16, GPRELHIGH, LITERAL
from swlink.elf.symbols import STB_LOCAL, STT_SECTION
from swlink.opcodes.model import GP, REQUIRED, Model
from swlink.rewrite.code import Site
from swlink.rewrite.hazards import find_hazards
from swlink.rewrite.ldm import is_ldm
from swlink.rewrite.loads import GOT, Load
from swlink.rewrite.pipeline import plan_for, require_model, survey
from swlink.rewrite.plan import TABLE_FULL, as_constant
from swlink.rewrite.program import Program
from swlink.rewrite.settings import Settings
from swlink.system.errors import SwlinkError
from swlink.system.files import map_file

Models = Callable[[], Iterable[Model]]
_KINDS = {ET_REL: "object", ET_EXEC: "executable", ET_DYN: "shared library"}
# How each toolchain signs the .comment section. sw5cc's own libraries come from a GCC 4.
_SIGNATURE = re.compile(rb"#SWCC|\(GNU\) (?![34]\.)[\d. ]+\((sw[59]?gcc)")


class LeftLoad(NamedTuple):
    address: int
    function: str
    symbol: Optional[str]
    value: Optional[int]
    reason: Optional[str]
    section: str
    member: Optional[str]


class Part(NamedTuple):
    """One ELF file, alone or in an archive."""

    program: Program
    toolchains: List[str]
    loads: List[LeftLoad]
    # The form of each patched load.
    patched: List[str]
    # One item for each slot that a table would need.
    slots: Set[Hashable]
    # The function of each gp-relative data reference.
    data_references: List[str]
    warnings: List[str]


class Facts(NamedTuple):
    path: str
    kind: str
    parts: List[Part]
    skipped: List[str]


def collect(path: str, options: Settings, models: Models) -> Facts:
    data = map_file(path)
    if not is_archive(data):
        elf = Elf(path, data)
        part = _read_part(elf, None, options, models)
        return Facts(path, _KINDS[elf.kind], [part], [])
    archive = Archive(path, data)
    facts = Facts(path, "archive", [], [])
    for member in archive.members(damage=facts.skipped):
        try:
            name, contents = archive.open(member)
            facts.parts.append(_read_part(Elf(f"{path}({name})", contents), name, options, models))
        except SwlinkError as error:
            facts.skipped.append(str(error))
    if facts.skipped and not facts.parts:
        raise SwlinkError(facts.skipped[0])
    # A member with no code does not show which chip it is for; the others do.
    capacity = max((part.program.ldm.capacity for part in facts.parts), default=0)
    for part in facts.parts:
        if part.program.ldm.used <= capacity:
            part.warnings.clear()
    return facts


def _read_part(elf: Elf, member: Optional[str], options: Settings, models: Models) -> Part:
    if elf.kind not in _KINDS:
        raise SwlinkError(f"{elf.path}: not an executable, object or archive; pass one of those")
    if not elf.sections:
        raise SwlinkError(f"{elf.path}: stripped of its section table; pass the file as linked")
    program = Program(elf, options, models())
    comment = elf.named(".comment")
    signed = bytes(elf.contents(comment)) if comment else b""
    toolchains = [name.decode() or "sw5cc" for name in _SIGNATURE.findall(signed)]
    part = Part(program, toolchains, [], [], set(), [], [])
    if elf.kind != ET_REL or options.isa:
        require_model(program, options)
    loads = _add_object(part, member) if elf.kind == ET_REL else _add_executable(part, options)
    part.data_references.extend(map(program.function_name, _data_references(program, loads)))
    part.warnings.extend(find_hazards(program, loads))
    return part


def _add_object(part: Part, member: Optional[str]) -> List[Load]:
    program, symbols = part.program, part.program.symbols
    for site in program.code.sites:
        section, offset = program.code.locate(site.address)
        function, name = program.function_name(site.address), _name_in_object(program, site)
        part.loads.append(LeftLoad(offset, function, name, None, None, section.name, member))
        # A TLS offset most often fits the instruction, and needs no slot.
        if site.kind == LITERAL:
            is_local = symbols.binding(site.symbol) == STB_LOCAL
            part.slots.add(((program, site.symbol) if is_local else name, site.addend))
    return []


def _name_in_object(program: Program, site: Site) -> Optional[str]:
    symbols = program.symbols
    home = symbols.section(site.symbol)
    if symbols.kind(site.symbol) != STT_SECTION or not home:
        return symbols.name(site.symbol) or None
    if home.is_slave_code and home.size:
        target = program.code.address_of(symbols, site.symbol) + site.addend
        return program.name_of_value(target) or f"{home.name}+{site.addend:#x}"
    return f"{home.name}+{site.addend:#x}"


def _add_executable(part: Part, options: Settings) -> List[Load]:
    program = part.program
    found = survey(program, options._replace(patch=True))
    reasons = {load.site.address: why for load, why in plan_for(found, options, set(), None).left}
    for load in found.loads:
        site = load.site
        if load.form != GOT:
            part.patched.append(load.form)
            continue
        reason = reasons.get(site.address, "not patched yet")
        if reason == TABLE_FULL and not program.ldm.table:
            reason = "there is no table"
        name = program.symbols.name(site.symbol) if site.symbol else None
        if (not name or program.symbols.kind(site.symbol) == STT_SECTION) and load.value:
            name = program.name_of_value(load.value)
        function, section = (
            program.function_name(site.address),
            program.code.locate(site.address)[0],
        )
        part.loads.append(
            LeftLoad(site.address, function, name or None, load.value, reason, section.name, None)
        )
    if found.obstacle:
        values = {load.value for load in found.loads if load.value is not None}
        part.slots.update(value for value in values if as_constant(value) is None)
        unknown = (load.site for load in found.loads if load.value is None)
        part.slots.update((site.symbol, site.addend) for site in unknown)
    else:
        part.slots.update(range(found.demand.slots))
    part.warnings.extend(_blind_spots(program))
    return found.loads


def _blind_spots(program: Program) -> Iterator[str]:
    if program.code.sections and not program.symbols:
        yield "it is stripped, so functions, the table and patched loads cannot be told"
    for section in program.elf.sections:
        if is_ldm(section) and section.takes_memory and section not in program.ldm.sections:
            yield f"{section.name} is not counted as LDM: {program.ldm.misplacement(section)}"


def _data_references(program: Program, loads: List[Load]) -> List[int]:
    code, model = program.code, program.model
    if code.has_relocations or program.elf.kind == ET_REL or not model:
        return [row[0] for row in code.relocations([GPRELHIGH, GPREL16])]
    got_loads = {load.site.address for load in loads}
    found = []
    for index, word in enumerate(code.words):
        address, decoded = code.start + 4 * index, model.decode(word)
        if decoded and decoded.mnemonic in REQUIRED and decoded.rb == GP != decoded.ra:
            found += [] if address in got_loads else [address]
    return found
