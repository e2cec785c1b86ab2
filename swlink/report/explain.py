"""What is at an address, and what swlink changed there."""

from typing import Callable, Iterator, List, Optional

from swlink.advice.objects.joining import Joined
from swlink.advice.run.data import MAIN
from swlink.advice.study import Study
from swlink.elf import record as passes
from swlink.elf.image import SHF_EXECINSTR
from swlink.names.demangle import demangle
from swlink.names.launches import is_launch_code
from swlink.opcodes.instruction import BRANCH, LOAD, STORE, ZERO
from swlink.program.dwarf import DAMAGED
from swlink.program.program import WORD_MASK, Program
from swlink.system.lazy import lazy

_NEIGHBOURS = 3
_PASSES = {
    passes.DIRECT: "a direct call, by --relax",
    passes.IMMEDIATE: "a GOT entry that fits the instruction",
    passes.SLOT: "a GOT entry, read from the LDM",
    passes.CONSTANT: "a constant, moved by --tables",
    passes.BLOCK: "a table's address, moved by --tables",
}


class Explainer:
    def __init__(
        self, program: Program, study: Callable[[], Optional[Study]], joined: Optional[Joined]
    ) -> None:
        """`study` is of the code as it was linked. `joined` is for objects."""
        self.program, self._find_study, self.joined = program, study, joined

    def explain(self, addresses: List[int]) -> Iterator[str]:
        program = self.program
        sources = program.debug.lines(addresses)
        for address in addresses:
            home = program.elf.holding(address)
            if home and home.flags & SHF_EXECINSTR:
                yield from self._code(address, home.name, sources.get(address))
            elif home:
                yield f"{address:#x}: data in {home.name}, {_name(program, address) or 'no symbol'}"
            else:
                yield f"{address:#x}: {_in_ldm(program, address)}"
        if program.debug.is_damaged and not sources:
            yield f"warning: {DAMAGED}"

    def _code(self, address: int, section: str, source: Optional[str]) -> Iterator[str]:
        program, word = self.program, address & ~3
        is_slaves = program.code.holds(word)
        shift = self.joined.provider(address).address if self.joined and is_slaves else 0
        facts = ["slave code" if is_slaves else "host code", _name(program, address) or section]
        yield f"{address - shift:#x}: {', '.join([*facts, source] if source else facts)}"
        yield from _instructions(program, word, shift)
        if is_slaves:
            yield from self._launch(word)
            yield from self._access(word)
        if not self.joined:
            yield _change(program, word)

    def _launch(self, address: int) -> Iterator[str]:
        labels = self.program.labels
        if is_launch_code(labels.function(address)) and self._study:
            facts = self._study.facts
            entry, kernels = facts.routines.holding(address).entry, facts.entries.kernels
            started = [it for it in kernels if entry in facts.graph.reached(kernels[it].proxies)]
            names = " or ".join(demangle(map(labels.function, started)).values())
            yield f"  this is the proxy that starts the kernel {names or 'of a launch'}"

    def _access(self, address: int) -> Iterator[str]:
        instruction = self.program.listing.at(address) if self.program.listing else None
        if not instruction or instruction.kind not in (LOAD, STORE) or not self._study:
            return
        verb = "writes" if instruction.kind == STORE else "reads"
        access = next((it for it in self._study.accesses if it.address == address), None)
        if access:
            where = "in main memory" if access.memory == MAIN else "which could not be proved local"
            yield f"  it {verb} {access.origin.text}, {where}"
        elif any(address in activation.touches for activation in self._study.reach.usage):
            yield f"  it {verb} local memory: the stack or the LDM"

    @lazy
    def _study(self) -> Optional[Study]:
        return self._find_study()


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
            name = _name(program, original) or hex(original)
            return f"an LDM address, in swlink's copy of {name}"
    for name, size, place in program.ldm.tenants():
        if place is not None and place <= address < place + size:
            return f"an LDM address, {demangle([name])[name]}+{address - place:#x}"
    return "an LDM address outside static data: the stack, ldm_malloc's, or a null pointer"


def _instructions(program: Program, centre: int, shift: int) -> Iterator[str]:
    record, home = program.record, program.elf.holding(centre)
    machine = program.machine if program.code.holds(centre) else None
    for address in range(centre - 4 * _NEIGHBOURS, centre + 4 * _NEIGHBOURS + 4, 4):
        if address < shift or program.elf.holding(address) != home:
            continue
        word = (program.elf.integer(address, 4) or 0) & 0xFFFFFFFF
        text = machine.disassemble(word, address - shift) if machine else ""
        if machine and record and address in record.made_by:
            was = machine.disassemble(record.old_words[address], address)
            why = _PASSES.get(record.made_by[address], record.made_by[address])
            text = f"{text:28} was: {was}  ({why}{_aim(program, address)})"
        mark = ">" if address == centre else " "
        yield f"  {mark} {address - shift:#x}  {word:08x}  {text}".rstrip()


def _change(program: Program, address: int) -> str:
    if program.record and address in program.record.made_by:
        way_back = "`swlink unpatch` gives the file without the patch"
        return f"  swlink changed this instruction; {way_back}"
    if not program.record and program.code.holds(address) and _has_unrecorded_patch(program):
        fix = "link it again to see edits"
        return f"  an earlier swlink patched this file and kept no record; {fix}"
    return "  swlink did not change this instruction"


def _aim(program: Program, address: int) -> str:
    """What an edited instruction now reaches."""
    if not program.listing or not program.record:
        return ""
    instruction, target = program.listing.at(address), None
    if instruction.kind == BRANCH:
        target = instruction.target(address)
    elif instruction.kind == LOAD and program.record.made_by[address] == passes.SLOT:
        slot = program.ldm.base + instruction.displacement
        target = (program.elf.integer(slot, 8) or 0) & WORD_MASK
    name = _name(program, target) if target else None
    return f": {name}" if name else ""


def _has_unrecorded_patch(program: Program) -> bool:
    listing = program.listing
    return bool(listing and any(listing.at(it.address).base == ZERO for it in program.code.sites))
