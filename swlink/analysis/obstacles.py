"""What keeps a routine from being edited: any way into its words that its values do not cover."""

from itertools import chain
from typing import Callable, Iterator, List, Optional, Set

from swlink.analysis import doubts as reasons
from swlink.analysis.doubts import Doubt
from swlink.analysis.exits import held_labels, unreached_words
from swlink.analysis.flow import Flow
from swlink.analysis.jumps import is_case
from swlink.analysis.values import Values
from swlink.opcodes.instruction import JUMP


def find_obstacle(
    flow: Flow,
    entry: int,
    parts: Set[range],
    holds: Callable[[int], bool],
    values: Optional[Values],
    followed_cases: Optional[List[int]],
) -> Optional[Doubt]:
    """`holds` tells the routine's own words. A plain routine has no `values`."""
    obstacles = chain(
        _words_off_the_paths(flow, values),
        _unread_handlers(flow, entry),
        _unfollowed_switches(flow, parts, values, followed_cases),
        _side_entrances(flow, entry, parts, holds),
        _neighbours_code(flow, entry, parts),
    )
    return next(obstacles, None)


def _words_off_the_paths(flow: Flow, values: Optional[Values]) -> Iterator[Doubt]:
    """Dead code, or `&&label`: something that is not seen may go there."""
    if values:
        yield from (Doubt(it, reasons.UNREACHED) for it in unreached_words(flow, values))
        yield from (Doubt(it, reasons.LABEL_GIVEN_AWAY) for it in held_labels(flow, values))


def _unread_handlers(flow: Flow, entry: int) -> Iterator[Doubt]:
    if flow.marks.pads is None:
        yield Doubt(entry, reasons.UNREAD_HANDLERS)


def _unfollowed_switches(
    flow: Flow, parts: Set[range], values: Optional[Values], followed: Optional[List[int]]
) -> Iterator[Doubt]:
    """Where a jump table names labels, any jump that is no switch and no named call may use it."""
    cases = flow.cases(parts)
    if not cases:
        return
    if not values or cases != followed:
        yield Doubt(cases[0], reasons.WILD_JUMP)
        return
    for address, state in values.handed_over.items():
        jump = flow.at(address)
        if jump.kind == JUMP and not jump.is_call and not flow.callee(address):
            if not is_case(flow, values, state[jump.base]):
                yield Doubt(cases[0], reasons.WILD_JUMP)


def _side_entrances(
    flow: Flow, entry: int, parts: Set[range], holds: Callable[[int], bool]
) -> Iterator[Doubt]:
    """A global name inside it, or a branch or a call from elsewhere."""
    for part in parts:
        targets = flow.names(part)
        targets += (to for at, to in flow.ways_in(part) if not holds(at) or flow.at(at).is_call)
        for target in targets:
            if flow.entry(target) != entry and holds(target):
                yield Doubt(target, reasons.LABEL_GIVEN_AWAY)


def _neighbours_code(flow: Flow, entry: int, parts: Set[range]) -> Iterator[Doubt]:
    """It runs on into words that are another function's too."""
    for part in parts:
        is_own = part.start == entry or part.start in flow.marks.cold
        if not is_own and not all(map(flow.is_padding, part)):
            yield Doubt(part.start, reasons.LABEL_GIVEN_AWAY)
