"""What the value analysis knows of a register: a source, plus a known number."""

from typing import Dict, NamedTuple, Optional, Sequence

from swlink.opcodes.instruction import RETURN_ADDRESS, ZERO

ENTRY = "entry"  # what a register held when the routine was entered
FORMED = "formed"  # an address that an instruction made; the value's offset is all of it
UNRESOLVED = "unresolved"  # such an address, whose gp or high half is not known
THREAD_LOCAL = "thread-local"
LOADED = "loaded"  # inputs: the address
COMPUTED = "computed"  # inputs: first, base and third
RESULT = "result"  # of a call
SURVIVING = "surviving"  # after a division, which most likely keeps it; inputs: the value before
MERGED = "merged"  # inputs: what each path brings
# Every address of the program's image lies above this, and few other numbers do.
FAR = 1 << 32


class Source:
    __slots__ = ("address", "inputs", "kind", "register")

    def __init__(self, kind: str, address: int = 0, register: int = ZERO) -> None:
        self.kind, self.address, self.register = kind, address, register
        self.inputs: Sequence[Value] = ()


NUMBER, FRAME, NO_SOURCE = Source("number"), Source("frame"), Source("unknown")
# LDM address 0, from which relocations 42 and 43 count.
LDM_START = Source(FORMED)


class Value(NamedTuple):
    source: Source
    offset: int = 0

    @property
    def number(self) -> Optional[int]:
        return self.offset if self.source is NUMBER or self.source.kind == FORMED else None

    def plus(self, distance: int) -> "Value":
        is_same = not distance or self.source is NO_SOURCE
        return self if is_same else Value(self.source, self.offset + distance)


UNKNOWN, NOTHING = Value(NO_SOURCE), Value(NUMBER)
AT_ENTRY = [Value(Source(ENTRY, register=register)) for register in range(64)]
LINK = AT_ENTRY[RETURN_ADDRESS]


class State(Dict[int, Value]):
    """By register. What is missing is unknown."""

    def __missing__(self, register: int) -> Value:
        return UNKNOWN


class Access(NamedTuple):
    target: Value
    # None for a load.
    stored: Optional[Value]
