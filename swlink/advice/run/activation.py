"""One function, for one set of arguments: what the run met in it."""

from typing import Dict, List, NamedTuple, Optional, Sequence, Set

from swlink.advice.run.data import Datum
from swlink.analysis.routines import Routine
from swlink.opcodes.runtime import RuntimeFunction
from swlink.system.lazy import lazy

_OPPOSITES = {"if even": "if odd", "if odd": "if even"}


class Touch(NamedTuple):
    """A load or a store."""

    target: Datum
    # 0 for an unknown length.
    size: int
    is_store: bool
    stored: Optional[Datum] = None


class Transfer(NamedTuple):
    """One DMA, whether a call or an instruction starts it."""

    # None if it cannot be told.
    direction: Optional[str]
    # By their roles: main, local and bytes, and where it has them reply, mode, block and stride.
    operands: Dict[str, Datum]
    # The register that holds each, if one does.
    registers: Dict[str, int]
    # Other cores then add to the reply too.
    is_broadcast: bool = False


class LibraryCall(NamedTuple):
    function: RuntimeFunction
    entry: int
    arguments: Sequence[Datum]
    result: Datum


class Activation:
    def __init__(self, routine: Routine) -> None:
        self.routine = routine
        # By the instruction's address. A memcpy has two touches. A loop's first turn is kept too.
        self.touches: Dict[int, List[Touch]] = {}
        self.first_touches: Dict[int, List[Touch]] = {}
        self.transfers: Dict[int, Transfer] = {}
        self.library_calls: Dict[int, LibraryCall] = {}
        self.callees: Dict[int, List[Activation]] = {}
        # The calls whose callee was guessed, and those that go where the run does not see all.
        self.guesses: Set[int] = set()
        self.unseen: Set[int] = set()
        # Those of them that may lead to ldm_malloc.
        self.may_allocate: Set[int] = set()
        # Unknown words that may store, and instructions that add to another core's words.
        self.disturbances: Set[int] = set()
        # By block: where control goes on to, and the datum that a branch which may go either way
        # has tested.
        self.successors: Dict[int, Sequence[int]] = {}
        self.tests: Dict[int, Datum] = {}
        # It stands for many calls, and knows little of their arguments.
        self.is_blurred = False
        self.may_return = True

    @lazy
    def events(self) -> Dict[Optional[int], List[int]]:
        """By block: the addresses at which anything was noted, in order."""
        noted = (self.touches, self.transfers, self.library_calls, self.callees, self.unseen)
        events: Dict[Optional[int], List[int]] = {}
        for address in sorted(self.disturbances.union(*noted)):
            events.setdefault(self.routine.block_at(address), []).append(address)
        return events

    def condition(self, block: int, successor: int) -> str:
        """What holds of the tested datum where a block's branch goes to this successor."""
        span = self.routine.blocks[block].addresses
        operation = self.routine.instruction(span[-1]).operation if span else ""
        if successor != span.stop:
            return operation
        if operation in _OPPOSITES:
            return _OPPOSITES[operation]
        word, _, rest = operation.partition(" ")
        return f"{'unless' if word == 'if' else 'if'} {rest}"

    def all_callees(self) -> List["Activation"]:
        return [callee for _, callees in sorted(self.callees.items()) for callee in callees]
