"""What is at an address, and what swlink changed there."""

from typing import Callable, Dict, Iterator, List, Optional

from swlink.advice.facts import MemoryFacts
from swlink.advice.objects.joining import Joined
from swlink.advice.targets import MAIN
from swlink.elf import record as passes
from swlink.elf.image import SHF_EXECINSTR
from swlink.names.demangle import demangle
from swlink.names.launches import is_launch_code
from swlink.opcodes.instruction import BRANCH, LOAD, STORE, ZERO
from swlink.program.dwarf import DAMAGED
from swlink.program.program import WORD_MASK, Program
from swlink.program.selection import match, require_known
from swlink.report.accesses import Row, find_rows
from swlink.system.console import counted
from swlink.system.errors import SwlinkError
from swlink.system.lazy import lazy

_NEIGHBOURS, _MOST_SECTIONS = 3, 4
_PASSES = {
    passes.DIRECT: "a direct call, by --relax",
    passes.IMMEDIATE: "a GOT entry that fits the instruction",
    passes.SLOT: "a GOT entry, read from the LDM",
    passes.CONSTANT: "a constant, moved by --tables",
    passes.BLOCK: "a table's address, moved by --tables",
}


class Explainer:
    def __init__(
        self,
        program: Program,
        find_facts: Callable[[], Optional[MemoryFacts]],
        joined: Optional[Joined] = None,
    ) -> None:
        """`find_facts` is of the code as it was linked. `joined` is for objects."""
        self.program, self._find_facts, self._joined = program, find_facts, joined

    def at(self, number: int) -> List[int]:
        """In an object it is an offset, in each section that is long enough."""
        if not self._joined:
            return [number]
        origins = self._joined.origins
        found = [
            it.address + number for it in origins if self._joined.origin(it.address + number) == it
        ]
        found = [it for it in found if self.program.code.holds(it & ~3)]
        if not 0 < len(found) <= _MOST_SECTIONS:
            sections = counted(len(found), "section")
            raise SwlinkError(f"{number:#x} is an offset in {sections}; give it as FUNCTION+OFFSET")
        return found

    def in_function(self, name: str, offset: int) -> List[int]:
        functions = self.program.function_addresses
        require_known("explain", [name], "slave function", functions)
        starts = {it for symbol in match([name], functions).symbols for it in functions[symbol]}
        found = sorted(it + offset for it in starts if self.program.code.holds(it + offset & ~3))
        if not found:
            raise SwlinkError(f"{name}+{offset:#x} is past the slave code; check the offset")
        return found

    def explain(self, addresses: List[int]) -> Iterator[str]:
        program = self.program
        sources = program.debug.lines(addresses)
        for address in addresses:
            home = program.elf.holding(address)
            shift = self._joined.origin(address).address if self._joined else 0
            if home and home.flags & SHF_EXECINSTR:
                side = "slave" if home.is_slave_code else "host"
                source = f", {sources[address]}" if address in sources else ""
                name = _name(program, address) or home.name
                yield f"{address - shift:#x}: {side} code, {name}{source}"
                yield from _instructions(program, address & ~3, shift)
                yield from self._meaning(address & ~3) if program.code.holds(address & ~3) else ()
                yield from [] if self._joined else [_change(program, address & ~3)]
            elif home:
                yield f"{address:#x}: data in {home.name}, {_name(program, address) or 'no symbol'}"
            else:
                yield f"{address:#x}: {_in_ldm(program, address)}"
        if program.debug.is_damaged and not sources:
            yield f"warning: {DAMAGED}"

    def _meaning(self, address: int) -> Iterator[str]:
        program = self.program
        is_launch = is_launch_code(program.labels.function(address))
        found = program.listing.at(address) if program.listing else None
        facts = self._facts if is_launch or (found and found.kind in (LOAD, STORE)) else None
        if facts and is_launch:
            entry = facts.routines.holding(address).entry
            kernels = [
                at
                for at, it in facts.entries.kernels.items()
                if entry in facts.graph.reached(it.proxies)
            ]
            names = demangle(map(program.labels.function, kernels))
            started = " or ".join(names.values()) or "of a launch"
            yield f"  this is the proxy that starts the kernel {started}"
        if facts and found and found.kind in (LOAD, STORE):
            verb, row = "writes" if found.kind == STORE else "reads", self._rows.get(address)
            if row:
                where = (
                    "in main memory" if row.memory == MAIN else "which could not be proved local"
                )
                yield f"  it {verb} {row.origin.text}, {where}"
            elif facts.is_reached(address):
                yield f"  it {verb} local memory: the stack or the LDM"

    @lazy
    def _facts(self) -> Optional[MemoryFacts]:
        return self._find_facts()

    @lazy
    def _rows(self) -> Dict[int, Row]:
        return {row.address: row for row in find_rows(self._facts)} if self._facts else {}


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


def _instructions(program: Program, centre: int, shift: int) -> Iterator[str]:
    edits = program.record.made_by if program.record else {}
    machine = program.machine if program.code.holds(centre) else None
    nearby = range(centre - 4 * _NEIGHBOURS, centre + 4 * _NEIGHBOURS + 4, 4)
    for address in (
        it
        for it in nearby
        if it >= shift and program.elf.holding(it) == program.elf.holding(centre)
    ):
        word = (program.elf.integer(address, 4) or 0) & 0xFFFFFFFF
        text = machine.disassemble(word, address - shift) if machine else ""
        if machine and program.record and address in edits:
            old_word, made_by = program.record.old_words[address], edits[address]
            was = machine.disassemble(old_word, address)
            text = (
                f"{text:28} was: {was}  ({_PASSES.get(made_by, made_by)}{_aim(program, address)})"
            )
        mark = ">" if address == centre else " "
        yield f"  {mark} {address - shift:#x}  {word:08x}  {text}".rstrip()


def _change(program: Program, address: int) -> str:
    if program.record and address in program.record.made_by:
        return (
            "  swlink changed this instruction; `swlink unpatch` gives the file without the patch"
        )
    if not program.record and program.code.holds(address) and _has_unrecorded_patch(program):
        return (
            "  an earlier swlink patched this file and kept no record; link it again to see edits"
        )
    return "  swlink did not change this instruction"


def _aim(program: Program, address: int) -> str:
    """What an edited instruction now reaches."""
    if not program.listing or not program.record:
        return ""
    found, target = program.listing.at(address), None
    if found.kind == BRANCH:
        target = found.target(address)
    elif found.kind == LOAD and program.record.made_by[address] == passes.SLOT:
        target = (program.elf.integer(program.ldm.base + found.displacement, 8) or 0) & WORD_MASK
    name = _name(program, target) if target else None
    return f": {name}" if name else ""


def _has_unrecorded_patch(program: Program) -> bool:
    listing = program.listing
    return bool(listing and any(listing.at(it.address).base == ZERO for it in program.code.sites))
