"""What the checker is told, and does not believe; and the two ways in which a check can fail."""

from typing import Callable, Dict, FrozenSet, NamedTuple, Optional, Sequence

# The return address that the function was given; and gp plus an entry of a jump table.
LINK, CASE = "link", "case"
PLAIN: FrozenSet[Optional[int]] = frozenset([None])


class Held(NamedTuple):
    """What a register or a slot holds in the old code."""

    number: Optional[int] = None
    # Its offset from the entry's $30.
    frame: Optional[int] = None
    # The instructions whose read-only address may be in it. None stands for a value with none.
    origins: FrozenSet[Optional[int]] = PLAIN
    role: str = ""


ANYTHING = Held()


class State(NamedTuple):
    """What is missing holds ANYTHING."""

    registers: Dict[int, Held]
    slots: Dict[int, Held]


class FunctionClaim(NamedTuple):
    entry: int
    # The state before each block.
    blocks: Dict[range, State]
    # Where its switches go, and a state that holds at each of them.
    cases: Sequence[int]
    at_switch: Optional[State]
    # Whether no other code can see its frame.
    has_private_slots: bool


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
