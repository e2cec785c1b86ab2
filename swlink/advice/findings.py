"""The DMA mistakes as messages: the line, the variable and the fix."""

import os
from typing import Dict, Iterable, List, NamedTuple

from swlink.advice.facts import MemoryFacts
from swlink.names.demangle import plain_name
from swlink.program.program import Program


class Finding(NamedTuple):
    address: int
    text: str


def places_of(program: Program, addresses: Iterable[int]) -> Dict[int, str]:
    """Each as "f at file:line", or as far as that is known."""
    wanted, found = list(addresses), {}
    lines = program.debug.lines(wanted)
    for address in wanted:
        function = program.code.function_at(address)
        name = plain_name(program.labels.function(address))
        # The addresses of objects that were joined mean nothing to the user.
        is_relative = function and program.open_ends
        spot = f"+{address - function.start:#x}" if function and is_relative else f"{address:#x}"
        found[address] = f"{name} at {os.path.basename(lines.get(address, spot))}"
    return found


def dma_findings(facts: MemoryFacts) -> List[Finding]:
    wrong = [(it.address, mistake) for it in facts.transfers for mistake in it.mistakes]
    places = places_of(facts.program, (at for it in wrong for at in (it[0], it[1].caller) if at))
    return [
        Finding(
            address,
            f"DMA in {places[address]}"
            + (f", called from {places[caller]}" if caller else "")
            + f": {cause}; {fix}",
        )
        for address, (cause, fix, caller, _) in wrong
    ]
