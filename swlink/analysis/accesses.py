"""The loads and stores whose address the code itself forms to main memory."""

from typing import Iterator, List, NamedTuple, Optional, Sequence

from swlink.analysis.facts import Facts
from swlink.analysis.loads import GOT
from swlink.analysis.values import FRAME, FROM_GP, Value
from swlink.elf.image import SHF_WRITE
from swlink.opcodes.instruction import LOAD, STORE, ZERO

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
    found = [Access(it.site.address, GOT, False, it.value) for it in facts.loads if it.form == GOT]
    return sorted([*found, *_data_accesses(facts)], key=lambda access: access.address)


def _data_accesses(facts: Facts) -> Iterator[Access]:
    flow, elf = facts.flow, facts.program.elf
    loaded = {load.site.address: load.value for load in facts.loads}
    for family in sorted(set(map(flow.family, flow.starts))):
        for address, found, state in facts.routines.values(family).walk():
            base = state.get(found.base)
            # A load into $31 is a prefetch, or a no-op.
            is_access = found.kind == STORE or (found.kind == LOAD and found.result != ZERO)
            if not (is_access and base and _is_formed(base)) or address in loaded:
                continue
            # With a negative index, the sum can lie outside the section that is meant.
            guesses = [base.number + found.displacement, base.number]
            guesses += filter(None, map(loaded.get, sorted(base.origins)))
            target = next(filter(elf.holding, guesses), None)
            home = elf.holding(target) if target else None
            if not home or home.flags & SHF_WRITE:
                kind = GLOBAL
            else:
                kind = CONSTANT if base.is_exact else TABLE
            yield Access(address, kind, found.kind == STORE, target, sorted(base.origins))


def _is_formed(value: Value) -> bool:
    if value.origins and max(value.origins) >= 0:
        return True
    return FROM_GP in value.origins and FRAME not in value.origins
