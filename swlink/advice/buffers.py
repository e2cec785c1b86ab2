"""The variables and blocks that the end of a transfer may lie in, and how large they are."""

from typing import List, NamedTuple, Set

from swlink.advice import targets as to
from swlink.advice.contexts import Context
from swlink.advice.effects import Transfer
from swlink.advice.origins import Origins
from swlink.advice.pointers import Pointers
from swlink.advice.targets import Target
from swlink.names.demangle import plain_name
from swlink.system.graphs import reachable


class Buffer(NamedTuple):
    name: str
    size: int
    # Where in it the transfer starts.
    offset: int
    is_in_scope: bool = True

    def is_overrun_by(self, length: int) -> bool:
        return self.offset + length > self.size


def buffers_at(
    pointers: Pointers, origins: Origins, transfer: Transfer, place: Target
) -> List[Buffer]:
    """Variables of different scopes, and temporaries that have no name, may share a place."""
    region, offset, owner = place.region, place.offset or 0, place.region.context
    if not place.is_exact:
        return []
    if region.kind in (to.LDM, to.GLOBAL) and 0 <= offset < region.size:
        return [Buffer(plain_name(pointers.variables.name(region) or ""), region.size, offset)]
    if region.kind == to.STACK and owner:
        calls = _calls_in(owner, transfer)
        return [
            Buffer(it.name, it.type.size, offset - start, all(map(it.is_in_scope, calls)))
            for start, it in origins.on_stack(owner.routine, offset)
        ]
    if region.kind == to.HEAP and owner and offset >= 0:
        call = next(it for it in owner.routine.calls if it.address == region.start)
        asked = call.state[pointers.facts.machine.convention.arguments[0]]
        sizes = to.exact_numbers(pointers.of(owner, asked))
        return [Buffer("a block from ldm_malloc", sizes[0], offset)] if len(sizes) == 1 else []
    return []


def _calls_in(owner: Context, transfer: Transfer) -> Set[int]:
    """Those by which the function that owns a buffer leads to the transfer."""
    above = reachable([transfer.context], lambda it: (caller for caller, _ in it.callers))
    found = {call.address for it in above for caller, call in it.callers if caller is owner}
    return found | ({transfer.address} if owner is transfer.context else set())
