"""The layouts of structs, as one compilation unit's DWARF has them."""

import os
from typing import Any, Dict, Iterable, Iterator, List, NamedTuple, Optional, Set, Tuple

_STRUCTS = ("DW_TAG_structure_type", "DW_TAG_class_type", "DW_TAG_union_type")
_SCOPES = ("DW_TAG_namespace", *_STRUCTS)
_PLUS_CONSTANT, _LONGEST_TYPEDEF_CHAIN = 0x23, 16


class Member(NamedTuple):
    name: str
    # Both in bits. An array has the width of its elements.
    offset: int
    width: int


class Struct(NamedTuple):
    size: int
    members: Tuple[Member, ...]


def structs_in(unit: Any) -> Dict[str, Struct]:
    return dict(filter(None, map(_named_struct, unit.iter_DIEs())))


def structs_taken(unit: Any, symbol: str, address: int) -> Optional[Dict[str, Struct]]:
    """Those that a function takes: by value, by pointer or nested. None if it takes `void *`."""
    roots: List[Any] = []
    for entry in unit.iter_DIEs():
        if entry.tag == "DW_TAG_subprogram" and _is_function(entry, symbol, address):
            roots += filter(None, map(_type, _parameters(entry)))
    if any(it.tag == "DW_TAG_pointer_type" and not _type(it) for it in roots):
        return None
    return dict(filter(None, map(_named_struct, _types_within(roots))))


def _attribute(entry: Any, name: str) -> Any:
    found = entry.attributes.get("DW_AT_" + name)
    return found.value if found else None


def _declaring(entry: Any, name: str) -> Any:
    """The entry that has an attribute: this one, or the declaration that it completes."""
    for _ in range(4):
        link = next(
            (it for it in ("abstract_origin", "specification") if _attribute(entry, it)), ""
        )
        if _attribute(entry, name) is None and link:
            entry = entry.get_DIE_from_attribute("DW_AT_" + link)
    return entry


def _type(entry: Any) -> Any:
    entry = _declaring(entry, "type")
    return entry.get_DIE_from_attribute("DW_AT_type") if _attribute(entry, "type") else None


def _name(entry: Any, attribute: str = "name") -> str:
    return os.fsdecode(_attribute(_declaring(entry, attribute), attribute) or b"")


def _is_function(entry: Any, symbol: str, address: int) -> bool:
    """A function with a cold part has ranges and no low_pc, so its name must do."""
    names = (_name(entry, it) for it in ("linkage_name", "MIPS_linkage_name", "name"))
    return _attribute(entry, "low_pc") == address or symbol in names


def _parameters(scope: Any) -> Iterator[Any]:
    for child in scope.iter_children():
        if child.tag == "DW_TAG_formal_parameter":
            yield child
        elif child.tag == "DW_TAG_GNU_formal_parameter_pack":
            yield from _parameters(child)


def _members(struct: Any) -> List[Any]:
    """Without the static ones."""
    parts = (
        it for it in struct.iter_children() if it.tag in ("DW_TAG_member", "DW_TAG_inheritance")
    )
    return [part for part in parts if not _attribute(part, "declaration")]


def _types_within(roots: Iterable[Any]) -> Iterator[Any]:
    seen: Set[int] = set()
    pending = list(roots)
    while pending:
        entry = pending.pop()
        if entry and entry.offset not in seen and entry.tag != "DW_TAG_subroutine_type":
            seen.add(entry.offset)
            yield entry
            pending += map(_type, _members(entry) if entry.tag in _STRUCTS else [entry])


def _named_struct(entry: Any) -> Optional[Tuple[str, Struct]]:
    """An unnamed struct goes by its typedef."""
    struct = _type(entry) if entry.tag == "DW_TAG_typedef" else entry
    if not struct or struct.tag not in _STRUCTS or _attribute(struct, "byte_size") is None:
        return None
    if not _name(entry) or (struct is not entry and _name(struct)):
        return None
    name, scope = _name(entry), entry.get_parent()
    while scope and scope.tag in _SCOPES:
        name, scope = f"{_name(scope)}::{name}", scope.get_parent()
    return name, Struct(_attribute(struct, "byte_size"), tuple(_placed_members(struct, 0)))


def _placed_members(struct: Any, start: int) -> Iterator[Member]:
    for member in _members(struct):
        offset, kind = start + _bit_offset(member), _type(member)
        is_base = member.tag == "DW_TAG_inheritance"
        name = _name(kind if is_base else member)
        if name:
            yield Member(name, offset, _attribute(member, "bit_size") or _width(kind))
        # Nothing else would look inside a struct that has no name.
        if kind and kind.tag in _STRUCTS and not _name(kind):
            prefix = name + "." if name else ""
            yield from (it._replace(name=prefix + it.name) for it in _placed_members(kind, offset))


def _width(kind: Any) -> int:
    """0 for a struct, which is compared by itself."""
    for _ in range(_LONGEST_TYPEDEF_CHAIN):
        if kind and not _attribute(kind, "byte_size") and kind.tag != "DW_TAG_pointer_type":
            kind = _type(kind)
    return 8 * (_attribute(kind, "byte_size") or 8) if kind and kind.tag not in _STRUCTS else 0


def _bit_offset(member: Any) -> int:
    place = _attribute(member, "data_member_location") or 0
    if isinstance(place, list):  # DWARF 2 has an expression: add this ULEB128 number
        digits = place[1:] if place[0] == _PLUS_CONSTANT else []
        place = sum((byte & 0x7F) << 7 * n for n, byte in enumerate(digits))
    from_top = _attribute(member, "bit_offset")
    if from_top is not None:  # before DWARF 4, counted from the top of the storage unit
        unit_bits = 8 * (_attribute(member, "byte_size") or 0)
        return int(8 * place + unit_bits - from_top - _attribute(member, "bit_size"))
    return int(8 * place + (_attribute(member, "data_bit_offset") or 0))
