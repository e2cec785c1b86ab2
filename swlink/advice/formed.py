"""The loads and stores whose address the routine itself forms to main memory."""

from typing import Iterator, List, NamedTuple, Optional, Sequence

from swlink.analysis import sources
from swlink.analysis.facts import Facts
from swlink.analysis.loads import GOT
from swlink.analysis.routines import Routine
from swlink.analysis.sources import FRAME, Value
from swlink.analysis.values import Values
from swlink.elf.image import SHF_WRITE
from swlink.elf.relocations import GPREL16, GPRELLOW
from swlink.opcodes.instruction import ADD, LOAD, SELECT, STORE, SUBTRACT, ZERO
from swlink.system.graphs import reachable

CONSTANT, TABLE, GLOBAL = "constant", "table", "global"


class Access(NamedTuple):
    address: int
    kind: str
    is_store: bool
    # For a GOT load, the address that it yields. For an indexed access, one at or near its base.
    target: Optional[int]
    # The instructions that formed its address.
    origins: Sequence[int] = ()


def find_accesses(facts: Facts) -> List[Access]:
    """In all slave code. Only a routine that names some data can have one."""
    code = facts.program.code
    naming = [it.address for it in code.sites if it.address not in code.call_loads]
    naming += (row[0] for row in code.relocations([GPRELLOW, GPREL16]))
    naming += () if facts.marks.has_relocations else (it.start for it in code.functions)
    found = {
        access.address: access
        for routine in {facts.routines.holding(address) for address in naming}
        for access in _data_accesses(facts, routine)
    }
    for address, load in facts.load_at.items():
        if load.form == GOT:
            found[address] = Access(address, GOT, False, load.value)
    return sorted(found.values(), key=lambda access: access.address)


def is_access(facts: Facts, address: int) -> bool:
    """A load into $31 is a prefetch, or a no-op."""
    found = facts.listing.at(address)
    return found.kind != LOAD or found.result != ZERO


def _data_accesses(facts: Facts, routine: Routine) -> Iterator[Access]:
    elf, ldm = facts.program.elf, facts.program.ldm
    for address, (target, _) in routine.accesses.items():
        if target.source is FRAME or not is_access(facts, address):
            continue
        bases = [it for it in _bases(facts, routine.values, target) if not ldm.holds(it.offset)]
        formed = sorted((it.source.address, it.offset) for it in bases)
        # With a negative index, the sum can lie outside the section that is meant.
        guesses = [number for _, number in formed]
        guesses += filter(None, (routine.values.formed.get(origin) for origin, _ in formed))
        place = next(filter(elf.holding, guesses), None)
        home = elf.holding(place) if place else None
        if home:
            kind = (
                GLOBAL if home.flags & SHF_WRITE else TABLE if target.number is None else CONSTANT
            )
            origins = [origin for origin, _ in formed if origin]
            yield Access(address, kind, facts.listing.at(address).kind == STORE, place, origins)


def _bases(facts: Facts, values: Values, target: Value) -> List[Value]:
    """The addresses that it is made from by adding an index."""

    def parts(value: Value) -> Sequence[Value]:
        source = value.source
        given = values.inputs(source)
        if source.kind == sources.COMPUTED:
            found = facts.listing.at(source.address)
            added = given[:2] if found.scale == 1 else given[1:2]
            return {ADD: added, SUBTRACT: given[:1], SELECT: given[1:]}.get(found.kind, ())
        is_passed_on = source.kind in (sources.MERGED, sources.UNRESOLVED)
        return given if is_passed_on else given[1:] if source.kind == sources.RELOADED else ()

    return [it for it in reachable([target], parts) if it.number and it.number >= sources.FAR]
