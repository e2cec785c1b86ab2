"""What an instruction makes of its operands. The operations are those of isa/operations.json."""

import operator
from typing import Callable, Dict, List, Optional

from swlink.advice.run import data
from swlink.advice.run.data import (
    ALL_BITS,
    ANY_NUMBER,
    ANYTHING,
    ANYWHERE,
    AROUND,
    DISTANCE,
    EXACT,
    FROM_HOST,
    HOST,
    NULL,
    NUMBER,
    OBJECTS,
    UPWARD,
    Bits,
    Count,
    Datum,
    Lanes,
    Place,
    Pointer,
    Test,
    as_bits,
    from_bits,
    signed,
)


def _bytes(mask: int) -> int:
    return sum(0xFF << 8 * byte for byte in range(8) if mask >> byte & 1)


_EXACT: Dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "shift left": lambda a, b: a << (b & 63),
    "shift right": lambda a, b: (a & ALL_BITS) >> (b & 63),
    "shift right signed": lambda a, b: signed(a) >> (b & 63),
    "rotate left": lambda a, b: a << (b & 63) | (a & ALL_BITS) >> (64 - (b & 63)),
    "and": operator.and_,
    "and not": lambda a, b: a & ~b,
    "or": operator.or_,
    "or not": lambda a, b: a | ~b,
    "xor": operator.xor,
    "keep bytes": lambda a, b: a & _bytes(b),
    "clear bytes": lambda a, b: a & ~_bytes(b),
    "equal": operator.eq,
    "less": operator.lt,
    "less or equal": operator.le,
    "below": lambda a, b: a & ALL_BITS < b & ALL_BITS,
    "below or equal": lambda a, b: a & ALL_BITS <= b & ALL_BITS,
}
CONDITIONS: Dict[str, Callable[[int], bool]] = {
    "if zero": lambda value: value == 0,
    "unless zero": lambda value: value != 0,
    "if negative": lambda value: value < 0,
    "unless negative": lambda value: value >= 0,
    "if positive": lambda value: value > 0,
    "unless positive": lambda value: value <= 0,
    "if even": lambda value: not value & 1,
    "if odd": lambda value: bool(value & 1),
}
ORDERINGS = ("less", "less or equal", "below", "below or equal")
_MASKS: Dict[str, Callable[[int], int]] = {
    "and": lambda b: b,
    "and not": operator.invert,
    "keep bytes": _bytes,
    "clear bytes": lambda b: ~_bytes(b),
}
# A reply word is named by at least this many low bits of its address.
_ADDRESS_BITS = 0xFFFF


def exactly(operation: str, one: int, other: int) -> int:
    return signed(int(_EXACT[operation](one, other)))


def outcome(condition: str, tested: Datum) -> Optional[bool]:
    """Whether a branch is taken, or a select chooses its first value. None if it may be either."""
    values = data.numbers(tested)
    # While the heap has room, a block of a known size is no more null than a variable is.
    if isinstance(tested, Pointer) and condition in ("if zero", "unless zero"):
        values = [8] if all(map(_is_never_null, tested.places)) else []
    if not values or condition not in CONDITIONS:
        return None
    outcomes = set(map(CONDITIONS[condition], values))
    return outcomes.pop() if len(outcomes) == 1 else None


def _is_never_null(place: Place) -> bool:
    if place.region.kind == data.BLOCK:
        return bool(place.region.size) and place.spread == EXACT
    is_inside = place.offset >= 0 or place.region.kind == data.FRAME
    return place.region.kind in OBJECTS and place.spread == EXACT and is_inside


def plus(datum: Datum, distance: int) -> Datum:
    if not distance:
        return datum
    if isinstance(datum, int):
        return signed(datum + distance)
    if isinstance(datum, Pointer):
        return Pointer(tuple([_moved(place, distance) for place in datum.places]))
    if isinstance(datum, Count):
        return Count(datum.reply, datum.plus + distance)
    return compute("add", datum, distance)


def _moved(place: Place, distance: int) -> Place:
    region, offset, spread = place
    if region.key:
        return Place(region, offset + distance, spread)
    return NUMBER if place == NULL else place


def compute(operation: str, one: Datum, other: Datum) -> Datum:
    """What no table names, such as arithmetic on floats, yields a number."""
    one, other = _scalar(one), _scalar(other)
    if operation == "copy":
        return one
    if operation == "scramble":  # a piece of an unaligned word
        return one if one == FROM_HOST else ANYTHING if _may_point(one) else ANY_NUMBER
    if operation not in _EXACT:
        return ANY_NUMBER
    if isinstance(one, int) and isinstance(other, int):
        return exactly(operation, one, other)
    if data.numbers(one) and data.numbers(other):
        pairs = ((a, b) for a in data.numbers(one) for b in data.numbers(other))
        return data.join_all(exactly(operation, *pair) for pair in pairs)
    if operation == "equal" or operation in ORDERINGS:
        return _compare(operation, one, other)
    if operation == "add":
        return _add(one, other)
    if operation == "subtract":
        return _subtract(one, other)
    if operation == "xor" and isinstance(one, (Count, Test)):
        return Test(operation, one, other)
    if operation in _MASKS and isinstance(other, int):
        return _masked(one, signed(_MASKS[operation](other)))
    if operation == "and" and isinstance(one, int):
        return _masked(other, one)
    if operation.startswith("shift") and isinstance(other, int):
        return _shifted(operation, one, other & 63)
    return _mixed(operation, one, other)


def _scalar(datum: Datum) -> Datum:
    if isinstance(datum, Lanes):
        return _scalar(datum.values[0])
    return from_bits(as_bits(datum)) if isinstance(datum, data.Halves) else datum


def _may_point(datum: Datum) -> bool:
    """Other than to main memory."""
    return isinstance(datum, Pointer) and not {HOST, NULL, NUMBER}.issuperset(datum.places)


def _compare(operation: str, one: Datum, other: Datum) -> Datum:
    if operation == "equal" and isinstance(one, Pointer) and isinstance(other, Pointer):
        here, there = data.exact_place(one), data.exact_place(other)
        is_plain = len(one.places) == len(other.places) == 1
        if here and there and is_plain:
            kinds = [here.region.kind, there.region.kind]
            if here.region == there.region and data.BLOCK not in kinds:
                return int(here == there)
            if kinds.count(data.BLOCK) == 1:  # `if (p != small) ldm_free(p, n)`
                return 0
    if operation == "equal" and other == 0 and outcome("if zero", one) is False:
        return 0
    return Test(operation, one, other)


def _add(one: Datum, other: Datum) -> Datum:
    if isinstance(one, int):
        one, other = other, one
    if isinstance(other, int) and isinstance(one, (Pointer, Count)):
        return plus(one, other)
    if isinstance(one, Pointer) or isinstance(other, Pointer):
        return data.merged((), _sums(one, other, UPWARD))
    left, right = as_bits(one), as_bits(other)
    for bits, rest in ((left, right), (right, left)):
        if bits.address and bits.shift and not rest.address:  # (p >> 5) + 1
            return Bits(address=_spread(bits.address), shift=bits.shift)
    if not ~(left.known & ~left.ones) & ~(right.known & ~right.ones) & ALL_BITS:
        return _either(left, right)  # no bit is set in both, so nothing carries
    for bits, index in ((left, other), (right, one)):
        if bits.address and data.memories(bits.address) == {data.LOCAL}:  # it fits an int
            return Bits(address=data.merged((), _sums(bits.address, index, UPWARD)))
    return ANY_NUMBER


def _subtract(one: Datum, other: Datum) -> Datum:
    if isinstance(other, int):
        return _add(one, -other)
    if isinstance(other, Count) and isinstance(one, int):
        return Test("subtract", one, other)
    if isinstance(one, Count):
        return Test("subtract", one, other)
    taken = {place.region for place in _places(other) if place.region.kind in OBJECTS}
    if taken and taken == {place.region for place in data.targets(one)}:
        here, there = data.exact_place(one), data.exact_place(other)
        return here.offset - there.offset if here and there else ANY_NUMBER
    if taken or DISTANCE in _places(other):
        return Pointer((DISTANCE,))
    if data.SOME_LOCAL in _places(other):
        return ANYTHING
    if isinstance(one, Pointer):
        return data.merged((), _sums(one, other, AROUND))
    return ANYTHING if other == ANYTHING else ANY_NUMBER


def _places(datum: Datum) -> List[Place]:
    return list(datum.places) if isinstance(datum, Pointer) else [NUMBER]


def _sums(one: Datum, other: Datum, spread: int) -> List[Place]:
    return [_sum(a, b, spread) for a in _places(one) for b in _places(other)]


def _sum(one: Place, other: Place, spread: int) -> Place:
    """An index stays in its object."""
    objects = [it for it in (one, other) if it.region.key or it == data.SOME_LOCAL]
    if DISTANCE in (one, other) or len(objects) == 2:
        return ANYWHERE if objects or HOST in (one, other) else DISTANCE
    if objects:
        return objects[0]._replace(spread=max(objects[0].spread, spread))
    if ANYWHERE in (one, other):
        return ANYWHERE
    return HOST if HOST in (one, other) else NUMBER


def _spread(pointer: Pointer) -> Pointer:
    return data.merged((), _sums(pointer, ANY_NUMBER, UPWARD))


def _masked(datum: Datum, mask: int) -> Datum:
    """`p & -32` stays in its object. `p & 0xffff` is how a descriptor names a reply word."""
    if isinstance(datum, (Count, Test)) and mask & 0xFF == 0xFF:
        return datum
    if isinstance(datum, Test) and mask & 1 and datum.operation in ("equal", *ORDERINGS):
        return datum
    keeps_address = mask & _ADDRESS_BITS == _ADDRESS_BITS
    is_aligning = mask >> 16 == -1 and not keeps_address
    if isinstance(datum, Pointer) and (is_aligning or mask >> 32 & 0xFF == 0xFF):
        if datum != FROM_HOST or is_aligning:
            return datum if keeps_address else _spread(datum)
    bits = as_bits(datum)
    address = bits.address if keeps_address else None
    if bits.address and is_aligning:
        address = _spread(bits.address)
    known = (bits.known | ~mask) & ALL_BITS
    return from_bits(Bits(known, bits.ones & mask, bits.is_sure, address, bits.shift))


def _shifted(operation: str, datum: Datum, count: int) -> Datum:
    """sw5cc's users align a pointer by `srl 5`, an add and `sll 5`."""
    bits = as_bits(datum)
    if isinstance(datum, Pointer) and DISTANCE in datum.places:
        return Pointer((DISTANCE,))
    is_left = operation == "shift left"
    if isinstance(datum, Pointer) and not is_left:
        bits = bits._replace(address=datum)
    shift = bits.shift - count if is_left else bits.shift + count
    if bits.address and not shift and bits.shift > 0:
        return _spread(bits.address)
    unknown = exactly(operation, ~bits.known, count)
    ones = exactly(operation, bits.ones, count) & ~unknown & ALL_BITS
    # A pointer that is shifted left and back is cut to its low bits. Alone, it is an index.
    address = bits.address if shift >= 0 or count >= 32 else None
    return from_bits(
        Bits(~unknown & ALL_BITS, ones, bits.is_sure, address, shift if address else 0)
    )


def _either(one: Bits, other: Bits) -> Datum:
    ones = one.ones | other.ones
    known = ones | one.known & other.known
    bits = Bits(known, ones, one.is_sure and other.is_sure)
    for whole, rest in ((one, other), (other, one)):
        if whole.address and not whole.shift and rest.known & ~rest.ones & 0xFFFF == 0xFFFF:
            return bits._replace(address=whole.address)
    return from_bits(bits)


def _mixed(operation: str, one: Datum, other: Datum) -> Datum:
    """Setting a bit of an address, as __uncached does, keeps it in its object."""
    pointers = [it for it in (one, other) if isinstance(it, Pointer)]
    if operation in ("or", "rotate left") and len(pointers) == 1 and isinstance(other, int):
        if one != FROM_HOST or abs(other) < 1 << 32:
            return _spread(pointers[0])
    if operation == "or" and one == other == FROM_HOST:
        return FROM_HOST
    if operation == "or" and not {one, other} & {ANYTHING, Pointer((DISTANCE,))}:
        either = _either(as_bits(one), as_bits(other))
        if not any(map(_may_point, pointers)) or as_bits(either).known or as_bits(either).address:
            return either
    if any(DISTANCE in pointer.places for pointer in pointers):
        return Pointer((DISTANCE,))
    if operation in ("multiply", "shift left"):
        return ANY_NUMBER
    if operation in ("and", "and not") and len(pointers) == 1 and isinstance(one, Pointer):
        return data.merged(_spread(one).places, [NULL])
    return ANYTHING if any(map(_may_point, pointers)) else ANY_NUMBER


def field(datum: Datum, shift: int, width: int) -> Datum:
    """Some bits of it, as a number."""
    if shift:
        datum = compute("shift right", datum, shift)
    return compute("and", datum, (1 << width) - 1)


def with_field(datum: Datum, shift: int, width: int, value: Datum) -> Datum:
    rest = compute("and", datum, ~((1 << width) - 1 << shift))
    part = field(value, 0, width)
    return compute("or", rest, compute("shift left", part, shift) if shift else part)
