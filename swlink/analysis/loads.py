"""Find the GOT loads of an executable's slave code, and the value that each yields."""

from typing import Dict, Hashable, List, NamedTuple, Optional, Tuple

from swlink.analysis.gp import GpFinder
from swlink.elf.relocations import LITERAL
from swlink.opcodes.instruction import GP, LOAD, OFFSET, ZERO, Instruction
from swlink.program.code import Listing, Site
from swlink.program.program import WORD_MASK, Program

# What stands at a site now.
GOT, SLOT, CONSTANT, DIRECT = "got", "slot", "constant", "direct"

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


def find_loads(program: Program, listing: Listing, gps: GpFinder) -> List[Load]:
    code = program.code
    if not code.has_relocations:
        return _sweep(program, listing, gps)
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
            found = listing.at(address)
            if found.base == ZERO:
                reading = _read_patched(program, site, found)
            elif is_dynamic:
                reading = GOT, None, DYNAMIC
            else:
                reading = _read_got(program, gps, site, gp, found.displacement)
            known[key] = reading
        loads.append(Load(site, gp, *reading))
    return loads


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


def _read_patched(program: Program, site: Site, found: Instruction) -> Reading:
    if found.kind == OFFSET:
        return CONSTANT, found.displacement & WORD_MASK, None
    if found.kind == LOAD:
        value = program.elf.integer(program.ldm.base + found.displacement, 8)
        return SLOT, None if value is None else value & WORD_MASK, None
    return DIRECT, program.named_value(site), None


def _sweep(program: Program, listing: Listing, gps: GpFinder) -> List[Load]:
    """Without relocations, a GOT load is an `ldl r, d($29)` that lands in the GOT."""
    loads, ldl = [], listing.machine.model.ldl
    for address in listing.where(lambda it: it.kind == LOAD and it.base == GP):
        if ldl.matches(program.code.word(address)):
            gp = gps.at(address)
            value = None if gp is None else program.got_entry(gp + listing.at(address).displacement)
            if gp is None or value is not None:
                final = None if program.elf.is_dynamic else value
                loads.append(Load(Site(address, LITERAL, 0, 0, []), gp, GOT, final, NO_RELOCATIONS))
    return loads
