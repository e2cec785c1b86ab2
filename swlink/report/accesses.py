"""The report's entries for the accesses that go to main memory, or that may."""

from typing import Any, Dict, List, NamedTuple, Optional, Set

from swlink.advice import targets as to
from swlink.advice.accesses import Reach, find_reaches, pattern
from swlink.advice.facts import MemoryFacts
from swlink.advice.formed import Access, find_accesses
from swlink.advice.origins import Origin
from swlink.analysis.loads import GOT
from swlink.elf.record import BLOCK
from swlink.elf.symbols import STT_SECTION
from swlink.names.demangle import demangle, plain_name, plain_names
from swlink.opcodes.instruction import STORE

Entry = Dict[str, Any]
POINTER = "pointer"
_MOST_GIVERS = 2


class Row(NamedTuple):
    """An access, with all that the JSON and the text say of it."""

    address: int
    # One of the formed kinds, or POINTER.
    kind: str
    memory: str
    is_store: bool
    symbol: Optional[str]
    origin: Origin
    loop_depth: int
    kernels: List[int]
    pattern: Optional[str] = None
    # Of the variable that it names, or 0.
    size: int = 0


def find_rows(facts: MemoryFacts) -> List[Row]:
    """`facts` are of the code as it was linked. What a patch has moved is left out."""
    formed = find_accesses(facts)
    reaches = {reach.address: reach for reach in find_reaches(facts.pointers)}
    reachers: Dict[int, List[int]] = {}
    for entry, kernel in facts.entries.kernels.items():
        for routine in facts.graph.reached([entry, *kernel.proxies]) if formed else ():
            reachers.setdefault(routine, []).append(entry)
    # One run of the demangler for all.
    functions = map(facts.program.labels.function, (*reachers, *reaches))
    plain_names([*functions, *filter(None, (_symbol(facts, it) for it in formed))])
    rows = [
        _formed_row(facts, it, reaches.get(it.address), reachers)
        for it in formed
        if not _is_moved(facts, it)
    ]
    edits = facts.program.record.made_by if facts.program.record else {}
    listed = {access.address for access in formed} | edits.keys()
    rows += (
        _pointer_row(facts, reach) for address, reach in reaches.items() if address not in listed
    )
    return sorted(rows, key=lambda row: row.address)


def _is_moved(facts: MemoryFacts, access: Access) -> bool:
    edits = facts.program.record.made_by if facts.program.record else {}
    moved = [it in edits and edits[it] == BLOCK for it in access.origins]
    if access.address in edits or not (moved and all(moved)):
        return access.address in edits
    # On another path it may have a pointer that did not move.
    routine = facts.routines.holding(access.address)
    target = routine.register_values.accesses[access.address].target
    return None not in facts.uses(routine).origins(target)


def _formed_row(
    facts: MemoryFacts, access: Access, reach: Optional[Reach], reachers: Dict[int, List[int]]
) -> Row:
    routine, symbol = facts.routines.holding(access.address), _symbol(facts, access)
    origin = Origin(plain_name(symbol) if symbol else "a constant")
    if access.kind == GOT:
        origin = Origin(f"the address of {origin.words}")
    elif (
        reach
        and symbol
        and access.address in reach.contexts[0].routine.values.accesses
        and not facts.is_runtime(routine.entry)
    ):
        origin = _origin(facts, reach)
    label = facts.program.labels.holding(access.target or 0)
    return Row(
        address=access.address,
        kind=access.kind,
        memory=to.MAIN,
        is_store=access.is_store,
        symbol=symbol,
        origin=origin,
        loop_depth=facts.entry_loop_depths.get(routine.entry, 0)
        + len(routine.loops_around(access.address)),
        kernels=reachers.get(routine.entry, []),
        pattern=None if access.kind == GOT else pattern(routine, access.address),
        size=label.size if label else 0,
    )


def _pointer_row(facts: MemoryFacts, reach: Reach) -> Row:
    routine = reach.contexts[0].routine
    kernels: Set[int] = set().union(*(context.kernels for context in reach.contexts))
    is_followed = reach.address in routine.values.accesses and not routine.hides_flow
    return Row(
        address=reach.address,
        kind=POINTER,
        memory=reach.memory,
        is_store=facts.listing.at(reach.address).kind == STORE,
        symbol=None,
        origin=_origin(facts, reach) if is_followed else Origin("in code that cannot be followed"),
        loop_depth=max(it.loop_depth for it in reach.contexts)
        + len(routine.loops_around(reach.address)),
        kernels=sorted(kernels),
        pattern=pattern(routine, reach.address) if is_followed else None,
    )


def _origin(facts: MemoryFacts, reach: Reach) -> Origin:
    target = reach.contexts[0].routine.values.accesses[reach.address].target
    first, *others = (facts.origins.describe(it, target) for it in reach.contexts[:_MOST_GIVERS])
    givers = dict.fromkeys(filter(None, (it.giver for it in (first, *others))))
    return first._replace(giver=" or ".join(givers))


def _symbol(facts: MemoryFacts, access: Access) -> Optional[str]:
    program = facts.program
    for origin in [access.address] if access.kind == GOT else access.origins:
        symbol = facts.symbol_at.get(origin)
        if symbol and program.symbols.kind(symbol) != STT_SECTION:
            name = program.symbols.name(symbol)
            if not name.startswith((".", "$")):
                return name
    return program.labels.symbol(access.target) if access.target else None


def entries(facts: MemoryFacts, rows: List[Row], sources: Dict[int, str]) -> List[Entry]:
    name = facts.program.labels.function
    readable = demangle({name(row.address) for row in rows})
    found = []
    for row in rows:
        is_formed = row.kind != POINTER
        own = (
            {"kind": row.kind, "symbol": row.symbol}
            if is_formed
            else {"memory": row.memory, "origin": row.origin.text}
        )
        found.append(
            {
                "address": row.address,
                "function": name(row.address),
                "demangled": readable[name(row.address)],
                "store": row.is_store,
                **own,
                "loop_depth": row.loop_depth,
                "kernels": list(map(name, row.kernels)),
                "source": sources.get(row.address),
            }
        )
    return found
