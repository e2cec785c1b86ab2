"""What the analysis found, as the plain data that the checker takes."""

from typing import Callable, Dict, Optional, Sequence

from swlink.analysis import sources
from swlink.analysis.facts import Facts
from swlink.analysis.flow import SWITCH
from swlink.analysis.routines import Routine
from swlink.elf.image import Elf
from swlink.opcodes.model import Model
from swlink.program.program import Program
from swlink.rewrite.survey import facts_of
from swlink.system.lazy import lazy
from swlink.verify.claims import ANYTHING, CASE, LINK, PLAIN, Claims, FunctionClaim, Held, State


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
        return FunctionClaim(routine.entry, dict.fromkeys(spans, State({}, {})), (), None, False)
    uses, is_private = facts.uses(routine) if has_tables else None, routine.trusts_slots

    def held(value: sources.Value) -> Held:
        is_case = SWITCH in routine.blocks and all(
            map(routine.is_case, routine.values.leaves(value))
        )
        return Held(
            number=value.number,
            frame=value.offset if is_private and value.source is sources.FRAME else None,
            origins=uses.origins(value) if uses else PLAIN,
            role=LINK if is_private and value == sources.LINK else CASE if is_case else "",
        )

    def told(places: Dict[int, sources.Value]) -> Dict[int, Held]:
        each = ((place, held(value)) for place, value in places.items())
        return {place: it for place, it in each if it != ANYTHING}

    states = {
        start: State(told(state.registers), told(state.slots) if is_private else {})
        for start, state in routine.values.before.items()
    }
    return FunctionClaim(
        entry=routine.entry,
        blocks={routine.blocks[it].addresses: states[it] for it in states if it != SWITCH},
        cases=routine.jumps.get(SWITCH, ()),
        at_switch=states.get(SWITCH),
        has_private_slots=is_private,
    )
