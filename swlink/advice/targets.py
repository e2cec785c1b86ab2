"""What a value may point to, and how arithmetic changes that.

A value is a set of targets. A number is a target too, since lengths are followed in the same way.
"""

import operator
from typing import Callable, Dict, FrozenSet, Iterable, List, NamedTuple, Optional, Set, Tuple

from swlink.advice.contexts import Context

# The memories.
LOCAL, MAIN, UNKNOWN = "local", "main", "unknown"
# Objects. A variable-length array lies apart from its function's frame.
STACK, VARIABLE_STACK, HEAP, LDM = "stack", "variable stack", "heap", "LDM variable"
GLOBAL, THREAD = "global", "thread-local"
# A word from main memory: a pointer to more of it, or a number.
HOST = "from the host"
NUMBER = "number"
# What is left of a word that was shifted or masked; and the distance between two objects.
SCRAMBLED, DIFFERENCE = "scrambled", "difference"
_MEMORIES = {STACK: LOCAL, VARIABLE_STACK: LOCAL, HEAP: LOCAL, LDM: LOCAL}
_MEMORIES.update({GLOBAL: MAIN, THREAD: MAIN, HOST: MAIN, NUMBER: NUMBER})
_OBJECTS = (STACK, VARIABLE_STACK, HEAP, LDM, GLOBAL, THREAD)
_MOST_OFFSETS, _SMALL_MASK = 3, 1 << 32
_MOST_TARGETS, _MOST_BESIDE_UNKNOWN = 48, 8


class Region(NamedTuple):
    kind: str
    # The address of a variable, or of the instruction that makes the object.
    start: int = 0
    # 0 if it is not known.
    size: int = 0
    context: Optional[Context] = None

    @property
    def memory(self) -> str:
        return _MEMORIES.get(self.kind, UNKNOWN)

    @property
    def is_object(self) -> bool:
        return self.kind in _OBJECTS


class Target(NamedTuple):
    region: Region
    # If it is not exact, the least that it may be. None if it may be any.
    offset: Optional[int] = None
    is_exact: bool = False


Targets = FrozenSet[Target]
NUMBERS = Region(NUMBER)
ANY_NUMBER, FROM_HOST, ANYWHERE = Target(NUMBERS), Target(Region(HOST)), Target(Region(UNKNOWN))
_SCRAMBLED = Target(Region(SCRAMBLED))
# Stands for more targets than are worth following, of which some may be local.
CROWD = Target(Region("crowd"))
_TOO_MANY = frozenset([ANYWHERE, CROWD])
# The outcome of comparing an address with a number, or its low bits.
ADDRESS_TEST = Target(Region("address test"))


def number(value: int) -> Target:
    return Target(NUMBERS, value, True)


def exact_numbers(targets: Iterable[Target]) -> List[int]:
    """All that the value may be, in order. Empty if that is not a few numbers."""
    found = [it.offset if it.region == NUMBERS and it.is_exact else None for it in targets]
    return [] if None in found else sorted(it for it in found if it is not None)


def in_order(targets: Iterable[Target]) -> List[Target]:
    """That of a set differs from run to run."""

    def key(target: Target) -> Tuple[object, ...]:
        kind, start, size, context = target.region
        place = target.offset is None, target.offset or 0, target.is_exact
        return (kind, start, size, context.number if context else -1, *place)

    return sorted(targets, key=key)


def memories(targets: Iterable[Target]) -> Set[str]:
    """Those that an access through the value may reach. A number beside a pointer is null."""
    return {target.region.memory for target in targets} - {NUMBER} or {UNKNOWN}


def doubted(targets: Set[Target]) -> Set[Target]:
    """For targets that may have met only in the analysis, and never in a run."""
    return targets | {ANYWHERE} if memories(targets) >= {LOCAL, MAIN} else targets


def widened(old: Targets, new: Iterable[Target]) -> Targets:
    """Both, with few offsets in each region, so that a counter soon stops changing."""
    fresh = set(new) - old
    if not fresh or old is _TOO_MANY:
        return old
    by_region: Dict[Region, List[Target]] = {target.region: [] for target in fresh}
    found = set()
    for target in (*old, *fresh):
        if target.region in by_region:
            by_region[target.region].append(target)
        else:
            found.add(target)
    for region, same in by_region.items():
        offsets = [it.offset for it in same if it.offset is not None]
        bounds = [it.offset for it in same if it in old and not it.is_exact]
        if len(same) <= _MOST_OFFSETS and all(it.is_exact for it in same):
            found.update(same)
        elif len(offsets) < len(same) or (bounds and bounds != [min(offsets)]):
            found.add(Target(region))
        else:
            found.add(Target(region, min(offsets)))
    most = _MOST_BESIDE_UNKNOWN if ANYWHERE in found else _MOST_TARGETS
    return _TOO_MANY if len(found) > most or CROWD in found else frozenset(found)


def add(one: Target, other: Target) -> Target:
    if one.region == NUMBERS:
        one, other = other, one
    if CROWD in (one, other) and not (one.region.is_object or other.region.is_object):
        return CROWD
    if other.region == NUMBERS:
        if one.offset is None or other.offset is None:
            return Target(one.region)
        return Target(one.region, one.offset + other.offset, one.is_exact and other.is_exact)
    kinds = one.region.kind, other.region.kind
    objects = [it.region for it in (one, other) if it.region.is_object]
    # An index stays in its object, but GCC also reaches one array by its distance from another.
    if DIFFERENCE in kinds or len(objects) == 2:
        return ANYWHERE
    if objects:
        return Target(objects[0])
    return ANYWHERE if UNKNOWN in kinds else FROM_HOST if HOST in kinds else _SCRAMBLED


def subtract(one: Target, other: Target) -> Target:
    if other.region in (NUMBERS, one.region) and other.region.kind in (NUMBER, *_OBJECTS):
        start = one if other.region == NUMBERS else one._replace(region=NUMBERS)
        return add(start, number(-(other.offset or 0)) if other.is_exact else ANY_NUMBER)
    if other.region.is_object or (other.region.kind == DIFFERENCE and one.region == NUMBERS):
        return Target(Region(DIFFERENCE))
    return _SCRAMBLED if one.region == NUMBERS else add(one, other)


def _signed(value: int, bits: int = 64) -> int:
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def _bytes(mask: int) -> int:
    return sum(0xFF << 8 * byte for byte in range(8) if mask >> byte & 1)


_ALL = (1 << 64) - 1
EXACT: Dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "shift left": lambda a, b: a << (b & 63),
    "shift right": lambda a, b: (a & _ALL) >> (b & 63),
    "shift right signed": lambda a, b: _signed(a) >> (b & 63),
    "rotate left": lambda a, b: a << (b & 63) | (a & _ALL) >> (64 - (b & 63)),
    "and": operator.and_,
    "and not": lambda a, b: a & ~b,
    "or": operator.or_,
    "or not": lambda a, b: a | ~b,
    "xor": operator.xor,
    "keep bytes": lambda a, b: a & _bytes(b),
    "clear bytes": lambda a, b: a & ~_bytes(b),
    "equal": lambda a, b: int(a == b),
    "less": lambda a, b: int(a < b),
    "less or equal": lambda a, b: int(a <= b),
    "below": lambda a, b: int(a & _ALL < b & _ALL),
    "below or equal": lambda a, b: int(a & _ALL <= b & _ALL),
}
# `(signed char)n` is a shift left, and a signed one back.
_MAY_NEGATE = ("or not", "shift right signed")
TESTS = ("equal", "less", "less or equal", "below", "below or equal")


def compute(operation: str, is_narrow: bool, one: Target, other: Target) -> List[Target]:
    """What no table names, such as arithmetic on floats, yields a number."""
    are_numbers = one.region == other.region == NUMBERS
    if are_numbers and one.is_exact and other.is_exact and operation in EXACT:
        result = EXACT[operation](one.offset or 0, other.offset or 0)
        return [number(_signed(result, 32 if is_narrow else 64))]
    if not operation or (is_narrow and not are_numbers):
        return [ANY_NUMBER]
    if operation in ("add", "subtract", "copy"):
        return [
            one if operation == "copy" else (add if operation == "add" else subtract)(one, other)
        ]
    if operation in TESTS:
        objects = [it.region.is_object for it in (one, other)]
        is_against_a_number = objects[0] != objects[1] and NUMBERS in (one.region, other.region)
        is_of_an_address = is_against_a_number or ADDRESS_TEST in (one, other)
        return [ADDRESS_TEST] if is_of_an_address else [number(0), number(1)]
    mask = other.offset if other.region == NUMBERS and other.is_exact else None
    if mask is not None and operation in ("keep bytes", "and"):
        mask = _bytes(mask) if operation == "keep bytes" else mask
        if 0 <= mask < _SMALL_MASK and (one.region.is_object or one == ADDRESS_TEST):
            return [ADDRESS_TEST]
        if 0 <= mask < _SMALL_MASK:
            return list(map(number, range(mask + 1))) if mask < 2 else [Target(NUMBERS, 0)]
    if are_numbers:
        is_natural = all(it.offset is not None and it.offset >= 0 for it in (one, other))
        return [Target(NUMBERS, 0) if is_natural and operation not in _MAY_NEGATE else ANY_NUMBER]
    if DIFFERENCE in (one.region.kind, other.region.kind):
        return [Target(Region(DIFFERENCE))]
    # Aligning a pointer keeps it in its object. So does setting a bit, as __uncached does.
    pointers = [it for it in (one, other) if it.region != NUMBERS]
    if operation in ("and", "and not", "or", "rotate left") and len(pointers) == 1:
        return [Target(pointers[0].region)]
    # As in `(to | from) & 3`.
    if operation == "or" and any(it.region.is_object or it == ADDRESS_TEST for it in pointers):
        return [ADDRESS_TEST]
    is_index = all(it.region.kind == HOST for it in pointers)
    return [ANY_NUMBER if is_index and operation in ("multiply", "shift left") else _SCRAMBLED]
