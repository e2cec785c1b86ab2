"""What the checker is told, and does not believe; and the two ways in which a check can fail."""

from typing import Callable, Dict, FrozenSet, NamedTuple, Optional, Sequence

PLAIN: FrozenSet[Optional[int]] = frozenset([None])


class Held(NamedTuple):
    """What a register holds in the old code."""

    number: Optional[int] = None
    # The instructions whose read-only address may be in it. None stands for a value with none.
    origins: FrozenSet[Optional[int]] = PLAIN
    # Whether it is gp plus an entry of a jump table.
    is_case: bool = False


ANYTHING = Held()
# By register. One that is missing holds ANYTHING. Nothing is claimed about memory.
State = Dict[int, Held]


class FunctionClaim(NamedTuple):
    entry: int
    # The state before each block.
    blocks: Dict[range, State]
    # Where its switches go, and a state that holds at each of them.
    cases: Sequence[int]
    at_switch: Optional[State]


class Claims(NamedTuple):
    """Each is asked only where an edit needs it."""

    # For the function that holds an address.
    function: Callable[[int], Optional[FunctionClaim]]
    # Whether the function at an entry always writes a register before it returns.
    overwrites: Callable[[int, int], bool]
    # The branches that lead from the function at an address to one that shows its gp.
    gp_branches: Callable[[int], Sequence[int]]


class Wrong(Exception):
    """The new code is seen to differ from the old."""


class Unproved(Exception):
    """It may be right, but that was not shown."""
