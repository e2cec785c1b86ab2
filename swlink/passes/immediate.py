"""A GOT entry that fits in the instruction needs no slot. Thread-local offsets are such.

ldl $1, tls($29)   ->   ldi $1, value($31)
"""

from typing import Iterator, List, Optional

from swlink.analysis.facts import Facts
from swlink.analysis.loads import Load
from swlink.elf.record import IMMEDIATE
from swlink.opcodes.instruction import ZERO
from swlink.passes.proposal import Proposal, fixed


def as_constant(value: int) -> Optional[int]:
    signed = value - (1 << 64) if value >> 63 else value
    return signed if -0x8000 <= signed < 0x8000 else None


def propose(facts: Facts, loads: List[Load]) -> Iterator[Proposal]:
    ldi = facts.machine.model.ldi
    for load in loads:
        constant = None if load.value is None else as_constant(load.value)
        if constant is not None and ldi.holds(disp=constant):
            word = ldi.encode(ra=facts.machine.decoded[load.word].result, rb=ZERO, disp=constant)
            yield Proposal(
                IMMEDIATE, load.addresses, None, fixed(dict.fromkeys(load.addresses, word))
            )
