"""What the analysis found, as the plain data that the checker takes."""

from typing import Callable, Dict, Optional, Sequence

from swlink.analysis.facts import Facts, facts_of
from swlink.analysis.flow import SWITCH
from swlink.analysis.jumps import is_case
from swlink.analysis.routines import Routine
from swlink.analysis.sources import State
from swlink.elf.image import Elf
from swlink.opcodes.model import Model
from swlink.program.program import Program
from swlink.system.lazy import lazy
from swlink.verify.claims import ANYTHING, PLAIN, Claims, Content, Contents, FunctionClaim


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
        self._told: Dict[int, FunctionClaim] = {}

    @lazy
    def _facts(self) -> Optional[Facts]:
        return self._find_facts()

    def function(self, address: int) -> Optional[FunctionClaim]:
        facts = self._facts
        if not facts or not facts.program.code.holds(address):
            return None
        routine = facts.routines.holding(address)
        if routine.edit_obstacle:
            return None
        if routine.entry not in self._told:
            self._told[routine.entry] = _claim(facts, routine)
        return self._told[routine.entry]

    def overwrites(self, entry: int, register: int) -> bool:
        return self._facts is not None and self._facts.routines.liveness.overwrites(entry, register)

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
    values, has_switch = routine.values, SWITCH in routine.blocks

    def contents(state: State) -> Contents:
        claimed = {}
        for register, value in state.items():
            origins = facts.uses(routine).origins(value) if has_tables else PLAIN
            content = Content(
                value.number, origins, has_switch and is_case(facts.flow, values, value)
            )
            if content != ANYTHING:
                claimed[register] = content
        return claimed

    before = {start: contents(state) for start, state in values.before.items()}
    at_switch = before.pop(SWITCH, None)
    blocks = {routine.blocks[start].addresses: claimed for start, claimed in before.items()}
    return FunctionClaim(routine.entry, blocks, routine.jumps.get(SWITCH, ()), at_switch)
