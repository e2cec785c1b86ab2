"""A load from one fixed read-only address reads a copy of its bytes. Equal values share one.

ldl $1, 16($2)   ->   ldl $1, copy($31)
"""

from functools import partial
from typing import Iterator, List

from swlink.analysis.facts import Facts
from swlink.analysis.loads import Load
from swlink.analysis.values import FRAME
from swlink.elf.record import CONSTANT
from swlink.elf.table import REACH
from swlink.opcodes.instruction import ZERO
from swlink.passes.proposal import Need, Proposal, Words


def propose(facts: Facts, _loads: List[Load]) -> Iterator[Proposal]:
    program = facts.program
    for family in facts.families_with_read_only_data:
        if not facts.is_reached(family) or facts.routines.routine(family).is_wild:
            continue
        for address, target in facts.routines.uses(family).reads:
            load, home = facts.listing.at(address), program.elf.holding(target.number)
            if not (target.is_exact and home and home.is_read_only_data) or FRAME in target.origins:
                continue
            skew = target.number % load.width
            contents = program.elf.read(target.number - skew, load.width)
            is_aligned = load.is_block_access or not skew
            reaches = facts.machine.from_zero(program.code.word(address), REACH - 32)
            if (
                contents
                and is_aligned
                and reaches
                and load.result != ZERO
                and address not in facts.load_at
            ):
                need = Need((CONSTANT, contents), contents, target.number, max(load.width, 8))
                emit = partial(_emit, facts, address, skew)
                yield Proposal(CONSTANT, [address], need, emit, [address], target.origins)


def _emit(facts: Facts, address: int, skew: int, copy: int) -> Words:
    word = facts.machine.from_zero(facts.program.code.word(address), copy + skew)
    return {address: word} if word else {}
