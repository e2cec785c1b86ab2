"""Find the GOT loads of an executable's slave code, and the value that each yields."""

from typing import Callable, Iterable, List, NamedTuple, Optional, Tuple

from swlink.analysis.gp import GpFinder
from swlink.elf.relocations import LITERAL
from swlink.elf.symbols import STT_SECTION
from swlink.opcodes.instruction import GP, LOAD, OFFSET, ZERO, Instruction
from swlink.program.code import Listing, LoadKey
from swlink.program.program import NO_MODEL, WORD_MASK, Program

# What stands at a site now.
GOT, SLOT, CONSTANT, DIRECT = "got", "slot", "constant", "direct"

NO_RELOCATIONS = "linked without -Wl,-q"
UNKNOWN_GP = "its gp cannot be proved"
OUTSIDE_GOT = "it reads outside the GOT"
DISAGREES = "its GOT entry disagrees with its symbol"
DYNAMIC = "in a dynamic link the GOT's values are not final"


class Load(NamedTuple):
    """All the GOT loads that have one word, one gp and one relocation. They share their fate."""

    addresses: List[int]
    word: int
    gp: Optional[int]
    kind: int
    symbol: int
    addend: int
    form: str
    value: Optional[int]
    # Why they must stay as they are.
    problem: Optional[str]


# The last three fields of a Load.
Reading = Tuple[str, Optional[int], Optional[str]]


def find_loads(program: Program, listing: Listing, gps: GpFinder) -> List[Load]:
    """In the order of their first addresses."""
    if not program.code.has_relocations:
        return _sweep(program, listing, gps)
    is_dynamic = program.elf.is_dynamic
    loads = []
    for key, addresses in program.code.loads.items():
        kind, symbol, addend, word = key
        instruction = listing.machine.decoded[word]
        for gp, same in gps.by_gp(addresses).items():
            if instruction.base == ZERO:
                reading = _read_patched(program, key, instruction)
            elif is_dynamic:
                reading = GOT, None, DYNAMIC
            else:
                reading = _read_got(program, gps, key, gp, instruction.displacement)
            loads.append(Load(sorted(same), word, gp, kind, symbol, addend, *reading))
    return sorted(loads, key=lambda load: load.addresses[0])


def unread_loads(program: Program) -> List[Load]:
    """For a file that no opcode model fits."""
    return [
        Load(addresses, word, None, kind, symbol, addend, GOT, None, NO_MODEL)
        for (kind, symbol, addend, word), addresses in program.code.loads.items()
    ]


def addresses_of(loads: Iterable[Load]) -> List[int]:
    return [address for load in loads for address in load.addresses]


def narrowed(loads: Iterable[Load], is_wanted: Callable[[int], bool]) -> List[Load]:
    each = (load._replace(addresses=list(filter(is_wanted, load.addresses))) for load in loads)
    return sorted((load for load in each if load.addresses), key=lambda load: load.addresses[0])


def _read_got(
    program: Program, gps: GpFinder, key: LoadKey, gp: Optional[int], displacement: int
) -> Reading:
    kind, symbol, addend, _ = key
    named = program.named_value(kind, symbol, addend)
    if gp is None:
        if named is not None and gps.some_got_holds(named, displacement):
            return GOT, named, None
        return GOT, None, UNKNOWN_GP
    value = program.got_entry(gp + displacement)
    if value is None:
        return GOT, None, OUTSIDE_GOT
    agrees = _is_in_its_section(program, key, value) if named is None else value == named
    return GOT, value, None if agrees else DISAGREES


def _is_in_its_section(program: Program, key: LoadKey, value: int) -> bool:
    """The weaker check, for a section symbol."""
    kind, symbol, addend, _ = key
    home = program.symbols.section(symbol)
    if kind != LITERAL or program.symbols.kind(symbol) != STT_SECTION or not home:
        return True
    return home.address <= value <= home.end or home.address <= value - addend <= home.end


def _read_patched(program: Program, key: LoadKey, instruction: Instruction) -> Reading:
    """In a file that was patched without a record."""
    if instruction.kind == OFFSET:
        return CONSTANT, instruction.displacement & WORD_MASK, None
    if instruction.kind == LOAD:
        value = program.elf.integer(program.ldm.base + instruction.displacement, 8)
        return SLOT, None if value is None else value & WORD_MASK, None
    kind, symbol, addend, _ = key
    return DIRECT, program.named_value(kind, symbol, addend), None


def _sweep(program: Program, listing: Listing, gps: GpFinder) -> List[Load]:
    """Without relocations, a GOT load is an `ldl r, d($29)` that lands in the GOT."""
    loads, ldl = [], listing.machine.model.ldl
    for address in listing.where(lambda it: it.kind == LOAD and it.base == GP):
        word, gp = program.code.word(address), gps.at(address)
        value = None if gp is None else program.got_entry(gp + listing.at(address).displacement)
        if ldl.matches(word) and (gp is None or value is not None):
            final = None if program.elf.is_dynamic else value
            loads.append(Load([address], word, gp, LITERAL, 0, 0, GOT, final, NO_RELOCATIONS))
    return loads
