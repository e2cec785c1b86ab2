"""Find the GOT loads of an executable's slave code, and the value that each yields."""

from typing import Dict, Hashable, List, NamedTuple, Optional, Tuple

from swlink.elf.relocations import LITERAL
from swlink.elf.table import SLOT_BYTES
from swlink.opcodes.model import GP, ZERO, Model
from swlink.rewrite.code import Site
from swlink.rewrite.gp import GpFinder
from swlink.rewrite.program import WORD_MASK, Program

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
    gp: Optional[int]
    form: str
    value: Optional[int]
    # Why it must stay as it is.
    problem: Optional[str]


# The last three fields of a Load.
Reading = Tuple[str, Optional[int], Optional[str]]


def find_loads(program: Program) -> List[Load]:
    model, code = program.model, program.code
    if not model:
        return [Load(site, None, GOT, None, NO_MODEL) for site in code.sites]
    gps = GpFinder(program, model)
    if not code.has_relocations:
        return _sweep(program, model, gps)
    is_dynamic = program.elf.is_dynamic
    # Most loads are repeats: the same word for the same symbol, under the same gp.
    known: Dict[Hashable, Reading] = {}
    loads = []
    for site in code.sites:
        address, kind, symbol, addend, _ = site
        word, gp = code.word(address), gps.at(address)
        key = word, gp, kind, symbol, addend
        reading = known.get(key)
        if not reading:
            if not is_got_load(model, word):
                reading = _read_patched(program, model, site, word)
            elif is_dynamic:
                reading = GOT, None, DYNAMIC
            else:
                reading = _read_got(program, gps, site, gp, model.ldl.fields["disp"].read(word))
            known[key] = reading
        loads.append(Load(site, gp, *reading))
    return loads


def is_got_load(model: Model, word: int) -> bool:
    return model.ldl.matches(word) and model.ldl.fields["rb"].read(word) != ZERO


def _read_got(
    program: Program, gps: GpFinder, site: Site, gp: Optional[int], displacement: int
) -> Reading:
    named = program.named_value(site)
    if gp is None:
        if named is not None and gps.some_got_holds(named, displacement):
            return GOT, named, None
        return GOT, None, UNKNOWN_GP
    value = program.got_entry(gp + displacement)
    if value is None:
        return GOT, None, OUTSIDE_GOT
    agrees = program.could_yield(site, value) if named is None else value == named
    return GOT, value, None if agrees else DISAGREES


def slot_of(program: Program, ldm_address: int) -> Optional[int]:
    """The number of the slot that `ldl r, ldm_address($31)` reads."""
    table = program.ldm.table
    if not table or ldm_address < 0:
        return None
    slot, misalignment = divmod(program.ldm.base + ldm_address - table.address, SLOT_BYTES)
    return slot if 0 <= slot < table.slots and not misalignment else None


def table_values(program: Program) -> memoryview:
    table = program.ldm.table
    if not table or program.ldm.table_problem:
        return memoryview(b"")
    return program.elf.data[slice(*table.file_range)].cast("Q")


def _read_patched(program: Program, model: Model, site: Site, word: int) -> Reading:
    found = model.decode(word)
    if found and found.mnemonic == "ldi":
        return CONSTANT, found.disp & WORD_MASK, None
    if found and found.mnemonic == "ldl":
        slot, values = slot_of(program, found.disp), table_values(program)
        return SLOT, values[slot] if slot is not None and values else None, None
    return DIRECT, program.named_value(site), None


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
                loads.append(Load(Site(address, LITERAL, 0, 0, []), gp, GOT, final, NO_RELOCATIONS))
    return loads
