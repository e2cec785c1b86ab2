"""Spell the hops from a variable to an access as a C expression, by the variable's type."""

from typing import List, NamedTuple, Optional, Tuple

from swlink.advice.types import model as types
from swlink.advice.types.model import Member, Type

_INDEX = "[...]"


class Hop(NamedTuple):
    """From a pointer to a place that it points to."""

    offset: int = 0
    is_indexed: bool = False


class Named(NamedTuple):
    """A pointer variable, or with `is_object` the address of any variable."""

    name: str
    type: Optional[Type]
    is_object: bool = False


def spell_path(variable: Named, hops: List[Hop], is_access: bool) -> Tuple[str, bool]:
    """The expression, and whether the types explain all of it."""
    text, kind, is_whole = variable.name, variable.type, True
    for number, hop in enumerate(hops):
        is_in_variable = number == 0 and variable.is_object
        # A pointer is named by what it points into: `p->rows[...]`, or `state.tile`.
        is_pointee = number == len(hops) - 1 and not is_access
        if is_pointee and not (is_in_variable and hop.offset):
            break
        joint = "."
        if not is_in_variable:
            is_typed = kind and kind.kind == types.POINTER and kind.target.size
            kind = kind.target if kind and is_typed else None
        if kind and not is_in_variable and _is_in_one_struct(kind, hop):
            joint = "->"
        elif kind and not is_in_variable:
            text += _INDEX if hop.is_indexed else f"[{hop.offset // kind.size}]"
            hop = Hop(hop.offset % kind.size)
        if kind:
            part, kind = _spell_part(kind, hop, joint, enters_arrays=not is_pointee)
            text += part
            continue
        is_whole = is_whole and variable.is_object and len(hops) == 1
        if hop.is_indexed:
            text += _INDEX
        elif hop.offset or number:
            text += f"{hop.offset:+}"
    return (text[len("this->") :] if text.startswith("this->") else text), is_whole


def _is_in_one_struct(kind: Type, hop: Hop) -> bool:
    """As `p->tile[i]` is, and `p[i].x` is not."""
    is_inside = kind.kind == types.STRUCT and 0 <= hop.offset < kind.size
    return is_inside and (not hop.is_indexed or _has_array(kind, hop.offset))


def _spell_part(kind: Type, hop: Hop, joint: str, enters_arrays: bool) -> Tuple[str, Type]:
    """The members and elements down to a place in a value, and the type there."""
    text, offset = "", hop.offset
    while True:
        member = _member_at(kind, offset)
        if member:
            if member.name != member.type.name:  # a base class adds no name
                text, joint = text + joint + member.name, "."
            kind, offset = member.type, offset - member.offset // 8
        elif kind.kind == types.ARRAY and enters_arrays:
            size = kind.target.size or 1
            is_flat = len(kind.counts) == 1 and not hop.is_indexed
            text += f"[{offset // size}]" if is_flat else _INDEX * len(kind.counts)
            kind, offset = kind.target, offset % size
        else:
            return text, kind


def _member_at(kind: Type, offset: int) -> Optional[Member]:
    return next((it for it in reversed(kind.members) if it.offset <= 8 * offset), None)


def _has_array(kind: Type, offset: int) -> bool:
    member = _member_at(kind, offset)
    if not member:
        return False
    return member.type.kind == types.ARRAY or _has_array(member.type, offset - member.offset // 8)
