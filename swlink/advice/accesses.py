"""Every load and store that a kernel reaches and that is not proved local."""

from typing import Dict, Iterator, List, NamedTuple, Optional, Sequence, Set

from swlink.advice import targets as to
from swlink.advice.contexts import Context
from swlink.advice.formed import is_access
from swlink.advice.pointers import Pointers
from swlink.analysis import sources
from swlink.analysis.routines import Routine
from swlink.analysis.sources import Source, Value
from swlink.opcodes.instruction import LOAD, SP, STORE
from swlink.system.graphs import reachable

# How its address changes from one turn of the innermost loop to the next.
FIXED, IN_ORDER, SCATTERED = "fixed", "in order", "scattered"


class Reach(NamedTuple):
    """An access, and the contexts in which it may leave the local memory."""

    address: int
    memory: str
    # Those in which it reaches main memory come first.
    contexts: List[Context]


def find_reaches(pointers: Pointers) -> List[Reach]:
    facts = pointers.facts
    main: Dict[int, List[Context]] = {}
    unknown: Dict[int, List[Context]] = {}
    for contexts in pointers.contexts.of.values():
        routine = contexts[0].routine
        for address in _unseen(pointers, routine) if routine.hides_flow else ():
            unknown.setdefault(address, []).extend(contexts)
        for address, (target, _) in routine.accesses.items():
            if (
                target.source is sources.FRAME
                or routine.hides_flow
                or not is_access(facts, address)
            ):
                continue
            for context in contexts:
                memories = to.memories(pointers.places(set(pointers.of(context, target))))
                if memories != {to.LOCAL}:
                    (unknown if to.UNKNOWN in memories else main).setdefault(address, []).append(
                        context
                    )
    return [
        Reach(
            address,
            to.MAIN if address in main else to.UNKNOWN,
            main.get(address, []) + unknown.get(address, []),
        )
        for address in sorted(main.keys() | unknown.keys())
    ]


def _unseen(pointers: Pointers, routine: Routine) -> Iterator[int]:
    """Where the flow is not known, no value is. Only $30 is sure to point to the stack."""
    facts = pointers.facts
    for address in (it for part in routine.parts for it in part):
        found = facts.listing.at(address)
        if found.kind in (LOAD, STORE) and found.base != SP and is_access(facts, address):
            yield from [] if address in facts.load_at else [address]


def pattern(routine: Routine, address: int) -> Optional[str]:
    """With no loop of its own, a routine's parameters count as changing."""
    values, loops = routine.values, routine.loops_around(address)
    if address not in values.accesses:
        return None

    def is_inside(source: Source) -> bool:
        return not loops or routine.block_at(source.address) in loops[-1]

    def parts(source: Source) -> Sequence[Source]:
        given = values.inputs(source)[source.kind == sources.RELOADED :]
        return [it.source for it in given] if source.address and is_inside(source) else ()

    def changes(source: Source) -> bool:
        if source.kind == sources.LOADED and source.inputs[0].source is sources.FRAME:
            stores = (
                at
                for at, it in values.accesses.items()
                if it.stored and it.target == source.inputs[0]
            )
            return bool(loops) and any(routine.block_at(at) in loops[-1] for at in stores)
        if source.kind == sources.MERGED:
            return is_inside(source) and len(values.leaves(Value(source)) - {sources.UNKNOWN}) != 1
        return (source.kind == sources.RESULT and is_inside(source)) or (
            source.kind == sources.COMPUTED and not loops
        )

    def varies(source: Source) -> bool:
        return any(map(changes, reachable([source], parts)))

    made_from: Set[Source] = reachable([values.accesses[address].target.source], parts)
    if not any(map(changes, made_from)):
        return FIXED
    loads = (it for it in made_from if it.kind == sources.LOADED and is_inside(it))
    return SCATTERED if any(varies(it.inputs[0].source) for it in loads) else IN_ORDER
