"""What the analysis found, as the plain data that the checker takes."""

from typing import Callable, Dict, Optional, Sequence

from swlink.analysis.facts import Facts, facts_of
from swlink.analysis.flow import SWITCH
from swlink.analysis.jumps import is_case
from swlink.analysis.routines import Routine
from swlink.analysis.sources import Value
from swlink.elf.image import Elf
from swlink.opcodes.model import Model
from swlink.program.program import Program
from swlink.system.lazy import lazy
from swlink.verify.claims import ANYTHING, PLAIN, Claims, FunctionClaim, Held, State


def fresh_claims(old: Elf, model: Model) -> Claims:
    """For a file that was patched earlier. `old` has its code from before."""
    return claims_from(lambda: facts_of(Program(old, [model])))


def claims_from(find_facts: Callable[[], Optional[Facts]]) -> Claims:
    """Slots need no claims, so most links never call `find_facts`."""
    teller = _Teller(find_facts)
    return Claims(teller.function, teller.overwrites, teller.gp_branches)


class _Teller:
    def __init__(self, find_facts: Callable[[], Optional[Facts]]) -> None:
        self._find_facts = find_facts
        self._told: Dict[int, Optional[FunctionClaim]] = {}

    @lazy
    def _facts(self) -> Optional[Facts]:
        return self._find_facts()

    def function(self, address: int) -> Optional[FunctionClaim]:
        facts = self._facts
        if not facts or not facts.program.code.holds(address):
            return None
        routine = facts.routines.holding(address)
        if routine.entry not in self._told:
            self._told[routine.entry] = None if routine.edit_obstacle else _claim(facts, routine)
        return self._told[routine.entry]

    def overwrites(self, entry: int, register: int) -> bool:
        return bool(self._facts and self._facts.routines.liveness.overwrites(entry, register))

    def gp_branches(self, address: int) -> Sequence[int]:
        facts = self._facts
        function = facts.program.code.function_at(address) if facts else None
        return facts.gps.evidence(function).branches if facts and function else ()


def _claim(facts: Facts, routine: Routine) -> FunctionClaim:
    spans = [block.addresses for block in routine.blocks.values()]
    has_tables = not all(map(facts.read_only_sites.isdisjoint, spans))
    # Its calls are all that may be edited, and each stands in one block with its load.
    if routine.is_plain and not has_tables:
        return FunctionClaim(routine.entry, {span: {} for span in spans}, (), None)
    uses, values = facts.uses(routine) if has_tables else None, routine.register_values

    def held(value: Value) -> Held:
        return Held(
            number=value.number,
            origins=uses.origins(value) if uses else PLAIN,
            is_case=SWITCH in routine.blocks and is_case(facts.flow, values, value),
        )

    def told(registers: Dict[int, Value]) -> State:
        each = ((register, held(value)) for register, value in registers.items())
        return {register: it for register, it in each if it != ANYTHING}

    states = {start: told(state.registers) for start, state in values.before.items()}
    return FunctionClaim(
        entry=routine.entry,
        blocks={routine.blocks[it].addresses: states[it] for it in states if it != SWITCH},
        cases=routine.jumps.get(SWITCH, ()),
        at_switch=states.get(SWITCH),
    )
