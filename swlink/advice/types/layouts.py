"""How the host's version of a type differs from the slave's."""

from itertools import product
from typing import Dict, FrozenSet, Iterator, List, NamedTuple, Optional, Set, Tuple

from swlink.advice.types import model as types
from swlink.advice.types.model import Member, Type

Pairs = FrozenSet[Tuple[Type, Type]]


class _Stretch(NamedTuple):
    """Bytes that hold numbers of one kind, each of `unit` bytes."""

    bytes: range
    family: str
    unit: int
    member: Member


def difference(host: Type, slave: Type, open_pairs: Pairs = frozenset()) -> Optional[str]:
    """A member that only has another name is none."""
    if host.kind != types.STRUCT or slave.kind != types.STRUCT:
        if _agree(host, slave, open_pairs):
            return None
        return f"it is {host.spelling} on the host, {slave.spelling} on the slave"
    if host.is_only_declared or slave.is_only_declared or (host, slave) in open_pairs:
        return None
    causes = _differing_members(host, slave, open_pairs | {(host, slave)})
    if host.size != slave.size:
        causes.append(f"it has {host.size} bytes on the host, {slave.size} on the slave")
    return "; ".join(causes) or None


def _agree(host: Type, slave: Type, open_pairs: Pairs) -> bool:
    """Structs of one name are compared by themselves, so that the finding names them."""
    if host.kind != slave.kind or "string" in (host.family, slave.family):
        whole = [Member("", 0, host)], [Member("", 0, slave)]
        return 0 < host.size == slave.size and not clash(*whole)
    if host.kind == types.POINTER:
        is_opaque = types.VOID in (host.target.kind, slave.target.kind)
        # One side may read the numbers as vectors.
        is_scalar = types.SCALAR in (host.target.kind, slave.target.kind)
        here, there = (
            it.target if is_scalar and it.kind == types.ARRAY else it
            for it in (host.target, slave.target)
        )
        return is_opaque or _agree(here, there, open_pairs)
    if host.kind == types.ARRAY:
        # C and C++ spell `T a[0]` differently, and neither gives it a length.
        counts = all(not all(pair) or pair[0] == pair[1] for pair in zip(host.counts, slave.counts))
        is_alike = counts and len(host.counts) == len(slave.counts)
        # One side may take `grid[16][64]` as `grid[1024]`.
        is_flattened = 1 in (len(host.counts), len(slave.counts)) and 0 < host.size == slave.size
        return (is_alike or is_flattened) and _agree(host.target, slave.target, open_pairs)
    if host.kind == types.STRUCT:
        return (host.name == slave.name and bool(host.name)) or not difference(
            host, slave, open_pairs
        )
    return host.size == slave.size and _are_one_family(host.family, slave.family)


def _are_one_family(*families: str) -> bool:
    is_either_sign = "integer" in families and set(families) <= {"integer", "signed", "unsigned"}
    return len(set(families)) == 1 or is_either_sign


def clash(host: List[Member], slave: List[Member]) -> Optional[str]:
    """For bytes that the sides may divide differently, as in COMMON: what cannot be meant."""
    ours, theirs = list(_runs(host)), list(_runs(slave))
    starts = [_starts(ours), _starts(theirs)]
    for name in sorted(starts[0].keys() & starts[1].keys()):
        on_host, on_slave = (it[name] for it in starts)
        if on_host.isdisjoint(on_slave):
            return (
                f"{name} is at byte {min(on_host)} on the host, byte {min(on_slave)} on the slave"
            )
    for here, there in product(ours, theirs):
        # With EQUIVALENCE or a union, one view that agrees is enough.
        if _overlap(here, there) and not _are_alike(here, there):
            views = [*product(ours, [there]), *product([here], theirs)]
            shared = (pair for pair in views if _overlap(here, there, *pair))
            if not any(_are_alike(*pair) for pair in shared):
                one, other = (f"{it.member.type.spelling} {it.member.name}" for it in (here, there))
                return f"{one} on the host shares its bytes with {other} on the slave"
    return None


def _starts(runs: List[_Stretch]) -> Dict[str, Set[int]]:
    """By name, in Fortran's lower case."""
    starts: Dict[str, Set[int]] = {}
    for run in filter(lambda it: it.member.name, runs):
        starts.setdefault(run.member.name.lower(), set()).add(run.bytes.start)
    return starts


def _overlap(*runs: _Stretch) -> bool:
    return max(it.bytes.start for it in runs) < min(it.bytes.stop for it in runs)


def _are_alike(one: _Stretch, other: _Stretch) -> bool:
    return one.unit == other.unit and _are_one_family(one.family, other.family)


def _runs(members: List[Member], start: int = 0) -> Iterator[_Stretch]:
    for member in members:
        kind, first = member.type, start + member.offset // 8
        if kind.kind == types.STRUCT:
            yield from _runs(kind.members, first)
            continue
        while kind.kind == types.ARRAY:
            kind = kind.target
        forms = {"complex": ("float", kind.size // 2), "string": ("integer", 1)}
        # Fortran keeps an address in an integer, and C a LOGICAL.
        forms.update(dict.fromkeys(("bool", types.POINTER), ("integer", kind.size)))
        family = kind.family or kind.kind
        family, unit = forms.get(family, (family, kind.size))
        yield _Stretch(range(first, first + member.type.size), family, unit, member)


def _place(bits: int) -> str:
    return f"{bits // 8}" + (f" bit {bits % 8}" if bits % 8 else "")


def _bits(member: Member) -> int:
    return member.bit_field or 8 * member.type.size


def _differing_members(host: Type, slave: Type, open_pairs: Pairs) -> List[str]:
    """The first member that has moved, and the first that differs otherwise, which may be why."""
    on_host, on_slave = ({it.name: it for it in side.members} for side in (host, slave))
    # One that is renamed has a twin at its place.
    twins = [member for member in slave.members if member.name not in on_host]
    renamed = {member.offset for member in host.members if member.name not in on_slave}
    moved = []
    others = [
        (it.offset, f"member {it.name} is on the slave alone")
        for it in twins
        if it.offset not in renamed
    ]
    for member in host.members:
        # In a union, several have one place.
        rivals = [twin for twin in twins if twin.offset == member.offset]
        twin = max(rivals, key=lambda it: _agree(member.type, it.type, open_pairs), default=None)
        other, title = on_slave.get(member.name) or twin, f"member {member.name}"
        is_plain = member.type.kind in (types.SCALAR, types.POINTER)
        if not other:
            others.append((member.offset, f"{title} is on the host alone"))
        elif member.offset != other.offset:
            here, there = _place(member.offset), _place(other.offset)
            cause = f"{title} is at byte {here} on the host, byte {there} on the slave"
            moved.append((min(member.offset, other.offset), cause))
        elif is_plain and _bits(member) != _bits(other):
            cause = f"{title} has {_bits(member)} bits on the host, {_bits(other)} on the slave"
            others.append((member.offset, cause))
        elif not _agree(member.type, other.type, open_pairs):
            here, there = member.type.spelling, other.type.spelling
            others.append((member.offset, f"{title} is {here} on the host, {there} on the slave"))
    return [min(causes)[1] for causes in (moved, others) if causes]
