"""Spell the hops from a variable to an access as a C expression, by the variable's type."""

from typing import List, NamedTuple, Optional, Tuple

from swlink.advice.types import model as types
from swlink.advice.types.model import Type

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
    for number, (offset, is_indexed) in enumerate(hops):
        is_last = number == len(hops) - 1
        if is_last and not is_access and (number or not variable.is_object or not offset):
            break
        joint = "."
        if number or not variable.is_object:
            kind = kind.target if kind and kind.kind == types.POINTER and kind.target.size else None
            is_struct = kind is not None and kind.kind == types.STRUCT
            if (
                kind
                and is_struct
                and 0 <= offset < kind.size
                and (not is_indexed or _has_array(kind, offset))
            ):
                joint = "->"
            elif kind:
                text += _INDEX if is_indexed else f"[{offset // kind.size}]"
                offset, is_indexed = offset % kind.size, False
        if not kind:
            is_whole = is_whole and variable.is_object and len(hops) == 1
            text += _INDEX if is_indexed else f"{offset:+}" if offset or number else ""
        while kind and kind.kind in (types.STRUCT, types.ARRAY):
            if kind.kind == types.ARRAY and is_last and not is_access:
                break
            if kind.kind == types.ARRAY:
                size = kind.target.size or 1
                is_flat = len(kind.counts) == 1 and not is_indexed
                text += f"[{offset // size}]" if is_flat else _INDEX * len(kind.counts)
                kind, offset = kind.target, offset % size
                continue
            member = next((it for it in kind.members[::-1] if it.offset <= 8 * offset), None)
            if not member:
                break
            if member.name != member.type.name:
                text, joint = text + joint + member.name, "."
            kind, offset = member.type, offset - member.offset // 8
    return (text[len("this->") :] if text.startswith("this->") else text), is_whole


def _has_array(kind: Type, offset: int) -> bool:
    member = next((it for it in kind.members[::-1] if it.offset <= 8 * offset), None)
    inner = member.type if member else None
    return bool(
        member
        and inner
        and (inner.kind == types.ARRAY or _has_array(inner, offset - member.offset // 8))
    )
