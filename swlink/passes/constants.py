"""A load from one fixed read-only address reads a copy of its bytes. Equal values share one.

ldl $1, 16($2)   ->   ldl $1, copy($31)
"""

from functools import partial
from typing import Iterator, List

from swlink.analysis.facts import Facts
from swlink.analysis.loads import Load
from swlink.analysis.routines import Routine
from swlink.elf.record import CONSTANT
from swlink.elf.table import REACH
from swlink.opcodes.instruction import LOAD, ZERO
from swlink.passes.proposal import Need, Proposal, Words


def propose(facts: Facts, _loads: List[Load]) -> Iterator[Proposal]:
    routines = {facts.routines.holding(site).entry for site in facts.read_only_sites}
    for entry in sorted(routines & facts.entry_loop_depths.keys()):
        routine = facts.routines.at(entry)
        if not routine.edit_obstacle:
            yield from _in_routine(facts, routine)


def _in_routine(facts: Facts, routine: Routine) -> Iterator[Proposal]:
    elf = facts.program.elf
    for address, (target, _) in sorted(routine.values.accesses.items()):
        load, source = facts.listing.at(address), target.number
        home = None if source is None else elf.holding(source)
        if source is None or not home or not home.is_read_only_data:
            continue
        if load.kind != LOAD or load.result == ZERO:
            continue
        skew = source % load.width
        contents = elf.read(source - skew, load.width)
        reaches = facts.machine.from_zero(facts.program.code.word(address), REACH - 32)
        if contents and reaches and (load.is_block_access or not skew):
            need = Need((CONSTANT, contents), contents, source, max(load.width, 8))
            emit = partial(_emit, facts, address, skew)
            origins = list(filter(None, facts.uses(routine).origins(target)))
            yield Proposal(CONSTANT, [address], need, emit, [address], origins)


def _emit(facts: Facts, address: int, skew: int, copy: int) -> Words:
    word = facts.machine.from_zero(facts.program.code.word(address), copy + skew)
    return {address: word} if word else {}
