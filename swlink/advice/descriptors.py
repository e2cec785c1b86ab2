"""The fields of the register that describes a `dma` instruction, bit by bit.

Compilers build it with masks and shifts, so the direction is known where the length is not.
"""

from typing import Callable, Dict, NamedTuple, Optional, Set, Tuple

from swlink.advice.targets import EXACT
from swlink.analysis import sources
from swlink.analysis.sources import Source, Value
from swlink.analysis.values import Values
from swlink.opcodes.instruction import SELECT
from swlink.opcodes.table import DescriptorField
from swlink.program.code import Listing
from swlink.system.graphs import reachable

_ALL = (1 << 64) - 1
_DEEPEST = 120


class Bits(NamedTuple):
    known: int = 0
    # Zero wherever it is not known.
    ones: int = 0

    @property
    def zeros(self) -> int:
        return self.known & ~self.ones


def _exactly(value: int) -> Bits:
    return Bits(_ALL, value & _ALL)


class Descriptors:
    def __init__(
        self,
        listing: Listing,
        values: Values,
        number: Callable[[Value], Optional[int]],
        is_intact: Callable[[Source], bool],
    ) -> None:
        """`number` gives a value that is known otherwise. `is_intact` is asked of a reload."""
        self._listing, self._values = listing, values
        self._number, self._is_intact = number, is_intact
        self._found: Dict[Tuple[Source, int], Bits] = {}
        self._numbers: Set[int] = set()

    def field(self, descriptor: Value, field: DescriptorField) -> Optional[int]:
        bits, mask = self._bits(descriptor, field.lane, 0), (1 << field.width) - 1
        return bits.ones >> field.shift & mask if bits.known >> field.shift & mask == mask else None

    def has_used(self, number: int) -> bool:
        """Whether the fields that were asked for were made from this number."""
        return number in self._numbers

    def _bits(self, value: Value, lane: int, depth: int) -> Bits:
        if value.number is not None:
            self._numbers.add(value.number)
            return Bits() if lane else _exactly(value.number)
        key = value.source, lane
        if key not in self._found:
            self._found[key] = Bits()
            is_too_deep = depth > _DEEPEST
            self._found[key] = Bits() if is_too_deep else self._made(value.source, lane, depth + 1)
        bits = self._found[key]
        if not value.offset or lane:
            return bits
        return _sum(bits, _exactly(value.offset))

    def _arrivals(self, meeting: Source) -> Set[Value]:
        """A value that a loop spills and reloads comes back unchanged."""

        def stored(value: Value) -> Set[Value]:
            source = value.source
            is_reload = source.kind == sources.RELOADED and not value.offset
            is_intact = is_reload and self._is_intact(source)
            return self._values.leaves(source.inputs[1]) if is_intact else set()

        found = reachable(self._values.leaves(Value(meeting)), stored)
        return {it for it in found if not stored(it)}

    def _made(self, source: Source, lane: int, depth: int) -> Bits:
        given = self._values.inputs(source)
        known = None if lane else self._number(Value(source))
        if known is not None:
            return _exactly(known)
        if source.kind == sources.RELOADED and self._is_intact(source):
            return self._bits(given[1], lane, depth)
        found = self._listing.at(source.address) if source.kind == sources.COMPUTED else None
        if source.kind == sources.MERGED or (found and found.kind == SELECT):
            choices = self._arrivals(source) if not found else given[1:]
            each = [self._bits(it, lane, depth) for it in choices] or [Bits()]
            differing = 0
            for bits in each:
                differing |= ~bits.known | bits.ones ^ each[0].ones
            return Bits(~differing & _ALL, each[0].ones & ~differing)
        if not found:
            return Bits()
        if found.operation == "insert lane":
            vector = given[1].plus(-found.displacement)
            return (
                self._bits(given[0], 0, depth)
                if lane == found.displacement
                else self._bits(vector, lane, depth)
            )
        if found.operation == "fill lanes":
            return self._bits(given[0], 0, depth)
        one, other = (self._bits(it, 0, depth) for it in given[:2])
        is_followed = not lane and found.scale == 1 and not found.is_narrow
        return _combined(found.operation, one, other) if is_followed else Bits()


def _sum(one: Bits, other: Bits) -> Bits:
    """The carries lie between those of the least sum and those of the greatest."""
    least = one.ones + other.ones
    unsure = ~one.known & _ALL, ~other.known & _ALL
    known = ~(least ^ (least + sum(unsure)) | unsure[0] | unsure[1]) & _ALL
    return Bits(known, least & known)


def _combined(operation: str, one: Bits, other: Bits) -> Bits:
    if one.known == other.known == _ALL and operation in EXACT:
        return _exactly(EXACT[operation](one.ones, other.ones))
    if operation in ("and not", "or not"):
        operation, other = operation.split()[0], Bits(other.known, other.zeros)
    if operation == "and":
        return Bits(one.zeros | other.zeros | one.ones & other.ones, one.ones & other.ones)
    if operation == "or":
        return Bits(one.ones | other.ones | one.zeros & other.zeros, one.ones | other.ones)
    if operation == "add":
        return _sum(one, other)
    if other.known == _ALL and operation in (
        "shift left",
        "shift right",
        "keep bytes",
        "clear bytes",
    ):
        # Each of these brings in zeros.
        unsure, ones = (EXACT[operation](it, other.ones) & _ALL for it in (~one.known, one.ones))
        return Bits(~unsure & _ALL, ones)
    return Bits()
