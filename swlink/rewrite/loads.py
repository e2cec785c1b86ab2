"""Find the GOT loads of an executable's slave code, and the value that each yields."""

from typing import List, NamedTuple, Optional

from swlink.elf.relocations import LITERAL
from swlink.opcodes.model import GP, ZERO, Model
from swlink.rewrite.code import Site
from swlink.rewrite.gp import GpFinder
from swlink.rewrite.program import WORD_MASK, Program
from swlink.table import SLOT_BYTES

# What stands at a site now.
GOT, SLOT, CONSTANT, DIRECT = "got", "slot", "constant", "direct"

NO_MODEL = "no opcode model fits the slave code"
NO_RELOCATIONS = "linked without -Wl,-q"
UNKNOWN_GP = "its gp cannot be proved"
OUTSIDE_GOT = "it reads outside the GOT"
DISAGREES = "its GOT entry disagrees with its symbol"
DYNAMIC = "in a dynamic link the GOT's values are not final"


class Load(NamedTuple):
    site: Site
    form: str
    value: Optional[int]
    gp: Optional[int] = None
    # Why it must stay as it is.
    problem: Optional[str] = None


def find_loads(program: Program) -> List[Load]:
    model, code = program.model, program.code
    if not model:
        return [Load(site, GOT, None, problem=NO_MODEL) for site in code.sites]
    gps = GpFinder(program, model)
    if not code.relocations:
        return _sweep(program, model, gps)
    base, displacement = model.ldl.fields["rb"].read, model.ldl.fields["disp"].read
    is_dynamic = program.elf.is_dynamic
    loads = []
    for site in code.sites:
        word = code.word(site.address)
        if not model.ldl.matches(word) or base(word) == ZERO:
            loads.append(_patched_load(program, model, site))
        elif is_dynamic:
            loads.append(Load(site, GOT, None, problem=DYNAMIC))
        else:
            loads.append(_got_load(program, gps, site, displacement(word)))
    return loads


def _got_load(program: Program, gps: GpFinder, site: Site, displacement: int) -> Load:
    named = program.named_value(site)
    gp = gps.at(site.address)
    if gp is None:
        if named is not None and gps.some_got_holds(named, displacement):
            return Load(site, GOT, named)
        return Load(site, GOT, None, problem=UNKNOWN_GP)
    value = program.got_entry(gp + displacement)
    if value is None:
        return Load(site, GOT, None, gp, OUTSIDE_GOT)
    agrees = program.could_yield(site, value) if named is None else value == named
    return Load(site, GOT, value, gp, None if agrees else DISAGREES)


def slot_of(program: Program, ldm_address: int) -> Optional[int]:
    """The number of the slot that `ldl r, ldm_address($31)` reads."""
    table = program.ldm.table
    if not table or ldm_address < 0:
        return None
    slot, misalignment = divmod(program.ldm.base + ldm_address - table.address, SLOT_BYTES)
    return slot if 0 <= slot < table.slots and not misalignment else None


def table_values(program: Program) -> memoryview:
    table = program.ldm.table
    if not table or program.ldm.table_problem():
        return memoryview(b"")
    return program.elf.data[slice(*table.file_range)].cast("Q")


def _patched_load(program: Program, model: Model, site: Site) -> Load:
    found = model.decode(program.code.word(site.address))
    if found and found.mnemonic == "ldi":
        return Load(site, CONSTANT, found.disp & WORD_MASK)
    if found and found.mnemonic == "ldl":
        slot, values = slot_of(program, found.disp), table_values(program)
        return Load(site, SLOT, values[slot] if slot is not None and values else None)
    return Load(site, DIRECT, program.named_value(site))


def _sweep(program: Program, model: Model, gps: GpFinder) -> List[Load]:
    """Without relocations, a GOT load is an `ldl r, d($29)` that lands in the GOT."""
    loads = []
    for index, word in enumerate(program.code.words):
        found = model.decode(word) if model.ldl.matches(word) else None
        if found and found.rb == GP:
            address = program.code.start + 4 * index
            gp = gps.at(address)
            value = None if gp is None else program.got_entry(gp + found.disp)
            if gp is None or value is not None:
                final = None if program.elf.is_dynamic else value
                loads.append(Load(Site(address, LITERAL, 0, 0, []), GOT, final, gp, NO_RELOCATIONS))
    return loads
