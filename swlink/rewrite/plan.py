"""Decide what becomes of each GOT load. Patched and left add up to found.

ldl $27, f($29)   ->   ldl $27, slot($31)     the value waits in the LDM
ldl $1, tls($29)  ->   ldi $1, value($31)     the value fits the instruction
"""

from typing import Dict, Hashable, List, NamedTuple, Optional, Set, Tuple

from swlink.elf.table import SLOT_BYTES
from swlink.opcodes.model import ZERO, Model
from swlink.rewrite.heat import rank
from swlink.rewrite.ldm import is_ldm
from swlink.rewrite.loads import GOT, SLOT, Load, slot_of, table_values
from swlink.rewrite.program import Program
from swlink.rewrite.relax import Relaxer
from swlink.rewrite.settings import Settings

TABLE_FULL = "the table is full"
OVER_BUDGET = "over --ldm-budget"
OUT_OF_REACH = "out of reach: slots must lie below LDM address 0x8000"
LDM_FULL = "the LDM is full"

Left = List[Tuple[Load, str]]


class Demand(NamedTuple):
    """What can be settled without a table, and what asks for a slot."""

    edits: Dict[int, int]
    left: Left
    by_value: Dict[int, List[Load]]
    # The slots that an earlier patch filled, with their values.
    taken: Dict[int, int]
    # The size of a table that would hold everything.
    slots: int


class Cap(NamedTuple):
    slots: int
    reason: str


class Plan(NamedTuple):
    # New instruction words, by address.
    edits: Dict[int, int]
    # Values by slot number.
    table: Dict[int, int]
    left: Left


def as_constant(value: int) -> Optional[int]:
    signed = value - (1 << 64) if value >> 63 else value
    return signed if -0x8000 <= signed < 0x8000 else None


def assess(program: Program, model: Model, loads: List[Load], options: Settings) -> Demand:
    relaxer = Relaxer(program, model) if options.relax and model.knows_control_flow else None
    stored = table_values(program)
    edits: Dict[int, int] = {}
    left: Left = []
    by_value: Dict[int, List[Load]] = {}
    taken: Dict[int, int] = {}
    for load in loads:
        site, value = load.site, load.value
        if load.form == SLOT and value is not None:
            slot = slot_of(program, model.ldl.fields["disp"].read(program.code.word(site.address)))
            if slot is not None:
                taken[slot] = stored[slot]
        if load.form != GOT:
            continue
        if load.problem or value is None:
            left.append((load, str(load.problem)))
            continue
        direct = relaxer.edits(site, value, load.gp) if relaxer else None
        constant = as_constant(value)
        if direct and edits.keys().isdisjoint(direct):
            edits.update(direct)
        elif constant is not None and model.ldi.holds(disp=constant):
            register = model.ldl.fields["ra"].read(program.code.word(site.address))
            edits[site.address] = model.ldi.encode(ra=register, rb=ZERO, disp=constant)
        else:
            by_value.setdefault(value, []).append(load)
    held = set(taken.values())
    new = [loads for value, loads in by_value.items() if value not in held]
    return Demand(edits, left, by_value, taken, len(taken) + _count_slots(program, new))


def _count_slots(program: Program, groups: List[List[Load]]) -> int:
    """Distinct values, but for those that are equal by a chance that the table's size can alter.

    The table moves whole sections and the contents of .ldm. Were such chances counted, a table
    sized from one link might not fit the next, and the rounds might never settle.
    """
    total = 0
    for loads in groups:
        references = {(load.site.symbol, load.site.addend) for load in loads}
        if len(references) == 1:
            total += 1
            continue
        identities: Set[Hashable] = set()
        for reference in references:
            home = program.symbols.section(reference[0])
            identities.add(reference if home and is_ldm(home) else home)
        total += len(identities)
    return total


def caps(program: Program, options: Settings) -> List[Cap]:
    """The limits on any table's slots. Of two that are equal, the first is the one to name."""
    reach = Cap(program.ldm.slots_in_reach(), OUT_OF_REACH)
    if options.ldm_budget is None:
        return [reach]
    return [Cap(options.ldm_budget // SLOT_BYTES, OVER_BUDGET), reach]


def tightest(limits: List[Cap]) -> Cap:
    return min(limits, key=lambda cap: cap.slots)


def make_plan(
    program: Program, model: Model, demand: Demand, cap: Cap, preferred: Set[int]
) -> Plan:
    table = dict(demand.taken)
    slot_by_value = {value: slot for slot, value in table.items()}
    free = [slot for slot in range(cap.slots) if slot not in table]
    values = [value for value in demand.by_value if value not in slot_by_value]
    if 0 < len(free) < len(values):
        values = rank(
            program, model, {value: demand.by_value[value] for value in values}, preferred
        )
    for slot, value in zip(free, values):
        table[slot], slot_by_value[value] = value, slot

    edits, left = dict(demand.edits), list(demand.left)
    start = program.ldm.table.address - program.ldm.base if program.ldm.table else 0
    register_bits = model.ldl.fields["ra"].mask
    for value, loads in demand.by_value.items():
        if value not in slot_by_value:
            left += [(load, cap.reason) for load in loads]
            continue
        word = model.ldl.encode(rb=ZERO, disp=start + slot_by_value[value] * SLOT_BYTES)
        for load in loads:
            address = load.site.address
            edits[address] = word | (program.code.word(address) & register_bits)
    return Plan(edits, table, left)
