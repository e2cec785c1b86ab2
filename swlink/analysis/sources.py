"""What the value analysis knows of a register or a slot: a source, plus a known number."""

from typing import Dict, List, NamedTuple, Optional, Sequence, Union

from swlink.opcodes.instruction import RETURN_ADDRESS, ZERO

ENTRY = "entry"  # what a register held when the routine was entered
FORMED = "formed"  # an address that an instruction made; the value's offset is all of it
UNRESOLVED = "unresolved"  # such an address, whose gp or high half is not known
THREAD_LOCAL = "thread-local"
LOADED = "loaded"  # inputs: the address
RELOADED = "reloaded"  # from a slot that other code may write; inputs: the address, the last store
COMPUTED = "computed"  # inputs: first, base and third
RESULT = "result"  # of a call
MERGED = "merged"
# Every address of the program's image lies above this, and few other numbers do.
FAR = 1 << 32


class Slot(NamedTuple):
    """Eight bytes of the stack, by their offset from the entry's $30."""

    offset: int


Place = Union[int, Slot]


class Source:
    __slots__ = ("address", "inputs", "kind", "place")

    def __init__(self, kind: str, address: int = 0, place: Place = ZERO) -> None:
        self.kind, self.address, self.place = kind, address, place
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
AT_ENTRY = [Value(Source(ENTRY, place=register)) for register in range(64)]
LINK = AT_ENTRY[RETURN_ADDRESS]


class State:
    """What is missing is unknown."""

    __slots__ = ("registers", "slots")

    def __init__(self, registers: Dict[int, Value], slots: Dict[int, Value]) -> None:
        self.registers, self.slots = registers, slots

    def __getitem__(self, register: int) -> Value:
        return self.registers.get(register, UNKNOWN)

    def at(self, place: Place) -> Value:
        return self.slots.get(place.offset, UNKNOWN) if isinstance(place, Slot) else self[place]

    def copy(self) -> "State":
        return State(self.registers.copy(), self.slots.copy())

    def slots_in(self, start: int, size: int) -> List[int]:
        return [it for it in range(start & ~7, start + size, 8) if it in self.slots]


class Access(NamedTuple):
    target: Value
    # None for a load.
    stored: Optional[Value]
