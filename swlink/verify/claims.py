"""What the checker is told, and does not believe; and the two ways in which a check can fail."""

from typing import Callable, Dict, FrozenSet, NamedTuple, Optional, Sequence

# The instructions whose read-only address may be in a value. None stands for a value with none.
Origins = FrozenSet[Optional[int]]
PLAIN: Origins = frozenset([None])


class Content(NamedTuple):
    """What a register holds in the old code."""

    number: Optional[int] = None
    origins: Origins = PLAIN
    # Whether it is gp plus an entry of a jump table.
    is_case: bool = False


ANYTHING = Content()
# By register. One that is missing holds ANYTHING. Nothing is claimed about memory.
Contents = Dict[int, Content]


class FunctionClaim(NamedTuple):
    entry: int
    # What holds before each block.
    blocks: Dict[range, Contents]
    # Where its switches go, and what holds at each of them.
    cases: Sequence[int]
    at_switch: Optional[Contents]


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
