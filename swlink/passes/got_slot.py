"""A GOT entry waits in the LDM, which starts at address 0.

ldl $27, f($29)   ->   ldl $27, slot($31)
"""

from functools import partial
from typing import Dict, Hashable, Iterator, List

from swlink.analysis.facts import Facts
from swlink.analysis.loads import Load, addresses_of
from swlink.elf.record import SLOT
from swlink.elf.table import SLOT_BYTES
from swlink.opcodes.instruction import ZERO
from swlink.passes.proposal import Need, Proposal, Words
from swlink.program.ldm import is_ldm


def propose(facts: Facts, loads: List[Load]) -> Iterator[Proposal]:
    by_value: Dict[int, List[Load]] = {}
    for load in loads:
        if load.value is not None:
            by_value.setdefault(load.value, []).append(load)
    for value, same in by_value.items():
        for identity, sharing in _apart(facts, same).items():
            need = Need((SLOT, value, identity), value.to_bytes(SLOT_BYTES, "little"), value)
            sites = addresses_of(sharing)
            yield Proposal(SLOT, sites, need, partial(_emit, facts, sharing), sites, sites)


def _apart(facts: Facts, loads: List[Load]) -> Dict[Hashable, List[Load]]:
    """Loads of one value share a slot, unless the table's own size could make the values differ.

    The table moves whole sections and the contents of .ldm. Were such chances used, a table sized
    from one link might not fit the next, and the rounds might never settle.
    """
    if len({(load.symbol, load.addend) for load in loads}) == 1:
        return {None: loads}
    groups: Dict[Hashable, List[Load]] = {}
    for load in loads:
        home = facts.program.symbols.section(load.symbol)
        identity = (load.symbol, load.addend) if home and is_ldm(home) else home
        groups.setdefault(identity, []).append(load)
    return groups


def _emit(facts: Facts, loads: List[Load], slot: int) -> Words:
    ldl = facts.machine.model.ldl
    bare, register_bits = ldl.encode(rb=ZERO, disp=slot), ldl.fields["ra"].mask
    return {site: bare | load.word & register_bits for load in loads for site in load.addresses}
