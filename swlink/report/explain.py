"""What is at an address, and what swlink changed there."""

from typing import Iterator, List, Optional

from swlink.elf import record as passes
from swlink.elf.image import SHF_EXECINSTR
from swlink.names.demangle import demangle
from swlink.opcodes.instruction import BRANCH, LOAD, ZERO
from swlink.program.dwarf import source_lines
from swlink.program.program import WORD_MASK, Program

_NEIGHBOURS = 3
_PASSES = {
    passes.DIRECT: "a direct call, by --relax",
    passes.IMMEDIATE: "a GOT entry that fits the instruction",
    passes.SLOT: "a GOT entry, read from the LDM",
    passes.CONSTANT: "a constant, moved by --tables",
    passes.BLOCK: "a table's address, moved by --tables",
}


def explain(program: Program, addresses: List[int]) -> Iterator[str]:
    sources, warnings = source_lines(program.elf, addresses)
    for address in addresses:
        home = program.elf.holding(address)
        if home and home.flags & SHF_EXECINSTR:
            side = "slave" if home.is_slave_code else "host"
            source = f", {sources[address]}" if address in sources else ""
            yield f"{address:#x}: {side} code, {_name(program, address) or home.name}{source}"
            yield from _instructions(program, address & ~3)
        elif home:
            yield f"{address:#x}: data in {home.name}, {_name(program, address) or 'no symbol'}"
        else:
            yield f"{address:#x}: {_in_ldm(program, address)}"
    yield from (f"warning: {warning}" for warning in warnings)


def _name(program: Program, address: int) -> Optional[str]:
    function = program.code.function_at(address)
    label = program.labels.holding(function.start if function else address)
    if not label:
        return None
    symbol, offset = program.symbols.name(label.symbol), address - label.address
    return demangle([symbol])[symbol] + (f"+{offset:#x}" if offset else "")


def _in_ldm(program: Program, address: int) -> str:
    if address >= program.ldm.capacity:
        return "in no section of this file: the stack, the heap, or a stray pointer"
    for source, size, start in program.record.blocks if program.record else ():
        if start <= address < start + size:
            original = source + address - start
            return (
                f"an LDM address, in swlink's copy of {_name(program, original) or hex(original)}"
            )
    for name, size, place in program.ldm.tenants():
        if place is not None and place <= address < place + size:
            return f"an LDM address, {demangle([name])[name]}+{address - place:#x}"
    return "an LDM address outside static data: the stack, ldm_malloc's, or a null pointer"


def _instructions(program: Program, centre: int) -> Iterator[str]:
    edits = program.record.edits if program.record else {}
    machine = program.machine if program.code.holds(centre) else None
    nearby = range(centre - 4 * _NEIGHBOURS, centre + 4 * _NEIGHBOURS + 4, 4)
    for address in (it for it in nearby if program.elf.holding(it) == program.elf.holding(centre)):
        word = (program.elf.integer(address, 4) or 0) & 0xFFFFFFFF
        text = machine.disassemble(word, address) if machine else ""
        if machine and address in edits:
            old_word, made_by = edits[address]
            was = machine.disassemble(old_word, address)
            text = (
                f"{text:28} was: {was}  ({_PASSES.get(made_by, made_by)}{_aim(program, address)})"
            )
        yield f"  {'>' if address == centre else ' '} {address:#x}  {word:08x}  {text}".rstrip()
    if centre in edits:
        yield "  swlink changed this instruction; `swlink unpatch` gives the file without the patch"
    elif not program.record and machine and _has_unrecorded_patch(program):
        yield "  an earlier swlink patched this file and kept no record; link it again to see edits"
    else:
        yield "  swlink did not change this instruction"


def _aim(program: Program, address: int) -> str:
    """What an edited instruction now reaches."""
    if not program.listing or not program.record:
        return ""
    found, target = program.listing.at(address), None
    if found.kind == BRANCH:
        target = found.target(address)
    elif found.kind == LOAD and program.record.edits[address].made_by == passes.SLOT:
        target = (program.elf.integer(program.ldm.base + found.displacement, 8) or 0) & WORD_MASK
    name = _name(program, target) if target else None
    return f": {name}" if name else ""


def _has_unrecorded_patch(program: Program) -> bool:
    listing = program.listing
    return bool(listing and any(listing.at(it.address).base == ZERO for it in program.code.sites))
