"""What a pass returns."""

from typing import (
    Callable,
    Dict,
    Hashable,
    Iterable,
    List,
    NamedTuple,
    Optional,
    Sequence,
    Union,
)

from swlink.analysis.facts import Facts
from swlink.analysis.loads import Load

# New words by address.
Words = Dict[int, int]


class Need(NamedTuple):
    """Bytes in the LDM. Proposals with the same identity share them."""

    identity: Hashable
    contents: bytes
    # The address that it is about, for --prefer and the report.
    subject: int
    # Its LDM address must equal `source` modulo `alignment`.
    alignment: int = 8
    # For a block, where it is copied from.
    source: int = 0

    @property
    def cost(self) -> int:
        """With the worst padding, so that the table's size does not depend on the layout."""
        # A block gets a byte more, so that the address just past its end is in reach too.
        size = len(self.contents)
        if self.source:
            size += self.source % 8 + 1
        return size + -size % 8 + self.alignment - 8


class Proposal(NamedTuple):
    """Taken whole or not at all. At one address, the earlier pass wins."""

    made_by: str
    sites: Sequence[int]
    need: Optional[Need]
    # From the need's LDM address.
    emit: Callable[[int], Words]
    # The main-memory loads that it removes.
    saves: Sequence[int] = ()
    # It is not needed once all of these hold addresses of a table's copy.
    needless_after: Sequence[int] = ()


class Refusal(NamedTuple):
    """Read-only data that an instruction must go on addressing in main memory."""

    site: int
    block: range
    reason: str
    # The instruction that is the cause.
    place: int


# It is given the GOT loads that no earlier pass has removed without using the LDM.
Pass = Callable[[Facts, List[Load]], Iterable[Union[Proposal, Refusal]]]


def fixed(words: Words) -> Callable[[int], Words]:
    return lambda _: words
