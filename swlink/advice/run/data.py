"""What is known of a register or of a word of memory, and what remains where two paths meet."""

from typing import Any, FrozenSet, Iterable, List, NamedTuple, Optional, Set, Tuple, Union

LOCAL, MAIN, UNKNOWN = "local", "main", "unknown"
# The kinds of region. A variable-length array lies apart from its function's frame.
FRAME, VARIABLE_ARRAY, BLOCK, LDM_VARIABLE = "frame", "variable array", "block", "LDM variable"
GLOBAL, THREAD_LOCAL, CODE = "global", "thread-local", "code"
# How much is known of an offset: all; that the true one is no less; or only that it is about there.
EXACT, UPWARD, AROUND = range(3)
ALL_BITS = (1 << 64) - 1
_MOST_CHOICES, _MOST_IN_A_REGION, _MOST_PLACES, _ONE_ARRAY = 4, 4, 24, 512


class Region(NamedTuple):
    kind: str
    # The address of the variable or the function. For a block, the calls that lead to ldm_malloc.
    key: Tuple[int, ...] = ()
    # 0 if it is not known.
    size: int = 0


class Place(NamedTuple):
    region: Region
    offset: int = 0
    spread: int = EXACT


class Pointer(NamedTuple):
    """To one of these, which are in order."""

    places: Tuple[Place, ...]


class Bits(NamedTuple):
    """A number of which some bits are known."""

    known: int = 0
    ones: int = 0
    # False once a store that could not be placed may have changed it. It then proves nothing.
    is_sure: bool = True
    # It is the low bits of this address, after a shift to the right.
    address: Optional[Pointer] = None
    shift: int = 0


class Choice(NamedTuple):
    numbers: FrozenSet[int]


class Halves(NamedTuple):
    """A word that was written as two ints."""

    low: Any
    high: Any


class Lanes(NamedTuple):
    values: Tuple[Any, ...]


class Count(NamedTuple):
    """What a reply word held when it was read, plus a number."""

    reply: Place
    plus: int


class Test(NamedTuple):
    """The outcome of a comparison that could go either way."""

    operation: str
    left: Any
    right: Any


# A number that is known for sure is an int.
Datum = Union[int, Bits, Choice, Pointer, Halves, Lanes, Count, Test]


def pointer_to(region: Region, offset: int = 0, spread: int = EXACT) -> Pointer:
    return Pointer((Place(region, offset, spread),))


def _vague(kind: str) -> Place:
    return Place(Region(kind), 0, AROUND)


# A word from main memory: a pointer to more of it, or a number.
HOST, SOME_LOCAL, ANYWHERE = _vague("host"), _vague("some local"), _vague("anywhere")
# GCC reaches one array by its distance from another.
DISTANCE = _vague("distance")
NULL, NUMBER = _vague("null"), _vague("number")
# What an earlier launch left in an LDM variable; and what a function only keeps for its caller.
EARLIER, SAVED = _vague("earlier"), _vague("saved")
FROM_HOST, ANYTHING = Pointer((HOST,)), Pointer((ANYWHERE,))
ANY_NUMBER = Bits()

LOCAL_OBJECTS = (FRAME, VARIABLE_ARRAY, BLOCK, LDM_VARIABLE)
OBJECTS = (*LOCAL_OBJECTS, GLOBAL, THREAD_LOCAL, CODE)
_MEMORIES = {
    **dict.fromkeys((*LOCAL_OBJECTS, SOME_LOCAL.region.kind), LOCAL),
    **dict.fromkeys((GLOBAL, THREAD_LOCAL, CODE, HOST.region.kind), MAIN),
}


def memory_of(place: Place) -> str:
    return _MEMORIES.get(place.region.kind, UNKNOWN)


def targets(datum: Datum) -> List[Place]:
    """Where an access through it may go. A number beside a pointer is null, or was never set."""
    if not isinstance(datum, Pointer):
        return [ANYWHERE]
    return [place for place in datum.places if place not in (NULL, NUMBER)] or [ANYWHERE]


def memories(datum: Datum) -> Set[str]:
    return set(map(memory_of, targets(datum)))


def exact_place(datum: Optional[Datum]) -> Optional[Place]:
    places = [] if datum is None else targets(datum)
    return places[0] if len(places) == 1 and places[0].spread == EXACT else None


def numbers(datum: Datum) -> List[int]:
    """All that it may be, in order. Empty if that is not a few numbers."""
    if isinstance(datum, int):
        return [datum]
    return sorted(datum.numbers) if isinstance(datum, Choice) else []


def signed(value: int, bits: int = 64) -> int:
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def from_bits(bits: Bits) -> Datum:
    if bits.known == ALL_BITS and bits.is_sure:
        return signed(bits.ones)
    return bits if bits.known or bits.address else ANY_NUMBER


def as_bits(datum: Datum) -> Bits:
    if isinstance(datum, int):
        return Bits(ALL_BITS, datum & ALL_BITS)
    if isinstance(datum, Bits):
        return datum
    if isinstance(datum, Lanes):
        return as_bits(datum.values[0])
    if isinstance(datum, Choice):
        first, *others = map(as_bits, datum.numbers)
        for other in others:
            first = _common_bits(first, other)
        return first
    if isinstance(datum, Halves):
        low, high, half = as_bits(datum.low), as_bits(datum.high), (1 << 32) - 1
        known = low.known & half | (high.known & half) << 32
        ones = low.ones & half | (high.ones & half) << 32
        return Bits(known, ones, low.is_sure and high.is_sure, low.address)
    if isinstance(datum, Pointer) and any(it.region.kind in OBJECTS for it in datum.places):
        return _bits_of_address(datum)
    return ANY_NUMBER


def _bits_of_address(pointer: Pointer) -> Bits:
    """A frame and a block start at a multiple of 8."""
    place = exact_place(pointer)
    if not place or len(pointer.places) > 1 or place.region.kind == THREAD_LOCAL:
        return Bits(address=pointer)
    start = place.region.key[0] if place.region.kind in (LDM_VARIABLE, GLOBAL) else 0
    return Bits(7, (start + place.offset) & 7, address=pointer)


def halves(datum: Datum) -> Halves:
    """Each is extended by its sign, as a 32-bit load has it."""
    if isinstance(datum, Halves):
        return datum
    if isinstance(datum, int):
        return Halves(signed(datum, 32), datum >> 32)
    if isinstance(datum, (Count, Test)):
        return Halves(datum, 0)
    if isinstance(datum, Choice) and all(it == signed(it, 32) for it in datum.numbers):
        return Halves(datum, ANY_NUMBER)
    bits = as_bits(datum)
    high = Bits(bits.known >> 32, bits.ones >> 32, bits.is_sure)
    return Halves(_extended(bits), _extended(high))


def _extended(bits: Bits) -> Datum:
    known, ones = signed(bits.known, 32) & ALL_BITS, signed(bits.ones, 32) & ALL_BITS
    return from_bits(bits._replace(known=known, ones=ones))


def doubted(datum: Datum) -> Datum:
    """After a store that may have changed it. Pointers are taken to stay: see memory.py."""
    if isinstance(datum, Halves):
        return Halves(doubted(datum.low), doubted(datum.high))
    if isinstance(datum, (Pointer, Count)):
        return datum
    return from_bits(as_bits(datum)._replace(is_sure=False))


def join(old: Datum, new: Datum, widens: bool = False) -> Datum:
    """`widens` is for the head of a loop, where a counter must soon stop changing."""
    if old == new:
        return old
    if isinstance(old, Lanes) and isinstance(new, Lanes):
        return Lanes(tuple(join(*pair, widens) for pair in zip(old.values, new.values)))
    if isinstance(old, Pointer) or isinstance(new, Pointer):
        return merged(_as_places(old), _as_places(new), widens)
    if isinstance(old, Halves) or isinstance(new, Halves):
        return Halves(*(join(*pair, widens) for pair in zip(halves(old), halves(new))))
    if isinstance(old, Lanes) or isinstance(new, Lanes):
        return _join_lanes(old, new, widens)
    if numbers(old) and numbers(new):
        both = {*numbers(old), *numbers(new)}
        if len(both) == len(numbers(old)):
            return old
        if len(both) <= _MOST_CHOICES and not widens:
            return Choice(frozenset(both))
        if all(abs(number) < 1 << 32 for number in both):
            return ANY_NUMBER
    return from_bits(_common_bits(as_bits(old), as_bits(new)))


def join_all(data: Iterable[Datum]) -> Datum:
    result = None
    for datum in data:
        result = datum if result is None else join(result, datum)
    return ANY_NUMBER if result is None else result


def _join_lanes(old: Datum, new: Datum, widens: bool) -> Datum:
    """Of a vector and a scalar, only the first lane is known."""
    first = (it.values[0] if isinstance(it, Lanes) else it for it in (old, new))
    return join(next(first), next(first), widens)


def _common_bits(one: Bits, other: Bits) -> Bits:
    known = one.known & other.known & ~(one.ones ^ other.ones)
    address = None
    if one.address or other.address:
        address = ANYTHING
    if one.address and other.address and one.shift == other.shift:
        address = merged(one.address.places, other.address.places, widens=True)
    return Bits(known, one.ones & known, one.is_sure and other.is_sure, address, one.shift)


def _as_places(datum: Datum) -> Tuple[Place, ...]:
    if isinstance(datum, Lanes):
        return _as_places(datum.values[0])
    if isinstance(datum, Pointer):
        return datum.places
    if datum == 0:
        return (NULL,)
    return (ANYWHERE,) if as_bits(datum).address else (NUMBER,)


def merged(old: Iterable[Place], new: Iterable[Place], widens: bool = False) -> Pointer:
    places = list(old)
    for place in new:
        if place not in places:
            _add_place(places, place, widens)
    if len(places) > _MOST_PLACES:
        places = list(set(map(blurred_place, places)))
    if ANYWHERE in places:
        return ANYTHING
    # A word from the host may be a number anyway, and "some local" is any.
    if HOST in places:
        places = [place for place in places if place not in (NULL, NUMBER)]
    if SOME_LOCAL in places:
        places = [place for place in places if place.region.kind not in LOCAL_OBJECTS]
    return Pointer(tuple(sorted(places)))


def _add_place(places: List[Place], new: Place, widens: bool) -> None:
    """Two that are near each other in a loop are one pointer that walks an array."""
    rivals = [place for place in places if place.region == new.region]
    nearest = min(rivals, key=lambda place: abs(place.offset - new.offset), default=None)
    if nearest is None:
        places.append(new)
        return
    distance = new.offset - nearest.offset
    is_walking = widens or nearest.spread != EXACT or new.spread != EXACT
    if len(rivals) < _MOST_IN_A_REGION and not (is_walking and abs(distance) < _ONE_ARRAY):
        places.append(new)
        return
    spread = max(nearest.spread, new.spread, UPWARD if distance >= 0 else AROUND)
    places.remove(nearest)
    if nearest._replace(spread=spread) not in places:
        places.append(nearest._replace(spread=spread))


def blurred_place(place: Place) -> Place:
    """Only its memory is left. A function stays, since it may be called."""
    if place.region.kind in LOCAL_OBJECTS:
        return SOME_LOCAL
    return HOST if place.region.kind in (GLOBAL, THREAD_LOCAL) else place


def blurred(datum: Datum) -> Datum:
    if isinstance(datum, Pointer):
        return merged((), map(blurred_place, datum.places))
    return ANYTHING if as_bits(datum).address else ANY_NUMBER
