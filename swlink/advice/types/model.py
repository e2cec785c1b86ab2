"""C and C++ types as DWARF has them, without typedefs and qualifiers."""

import os
from typing import Any, Dict, Iterable, Iterator, List, NamedTuple, Optional, Tuple

from swlink.program.dwarf import Debug, is_type_unit
from swlink.system.graphs import reachable
from swlink.system.lazy import lazy

VOID, SCALAR, POINTER, ARRAY, STRUCT = "void", "scalar", "pointer", "array", "struct"
_KINDS = {
    **dict.fromkeys(("structure_type", "class_type", "union_type"), STRUCT),
    **dict.fromkeys(("pointer_type", "reference_type", "rvalue_reference_type"), POINTER),
    **dict.fromkeys(("base_type", "enumeration_type", "string_type"), SCALAR),
    "array_type": ARRAY,
}
_TRANSPARENT = ("typedef", "const_type", "volatile_type", "restrict_type", "atomic_type")
# By DW_AT_encoding. A character is an integer, and so is an enum.
_FAMILIES = {
    2: "bool",
    3: "complex",
    4: "float",
    5: "signed",
    6: "signed",
    7: "unsigned",
    8: "unsigned",
    16: "integer",
}
_ADDRESS, _CONSTANT, _PLUS, _PLUS_CONSTANT = 0x03, 0x10, 0x22, 0x23
_COLUMN_MAJOR, _LONGEST_CHAIN = 1, 32


class Member(NamedTuple):
    name: str
    # In bits.
    offset: int
    type: "Type"
    bit_field: Optional[int] = None


def tag(entry: Any) -> str:
    return str(entry.tag).replace("DW_TAG_", "")


def attribute(entry: Any, name: str) -> Any:
    stated = entry.attributes.get("DW_AT_" + name)
    return stated.value if stated else None


def is_fortran(unit: Any) -> bool:
    return b"Fortran" in (attribute(unit.get_top_DIE(), "producer") or b"")


class Types:
    def __init__(self, debug: Debug) -> None:
        self._debug = debug
        self._known: Dict[Tuple[int, str], Type] = {}

    def of(self, entry: Any) -> "Type":
        """That of a variable, a member, or what a pointer points to."""
        return self._type(self._linked(self.declaring(entry, "type"), "type"))

    def _type(self, entry: Any) -> "Type":
        typedef = None
        for _ in range(_LONGEST_CHAIN):
            if entry and attribute(entry, "signature"):
                entry = self._linked(entry, "signature")
            elif entry and tag(entry) in _TRANSPARENT:
                typedef = entry if tag(entry) == "typedef" else typedef
                entry = self._linked(entry, "type")
            else:
                break
        # A struct that has no name goes by its typedef.
        is_nameless = entry and typedef and not self.name(entry)
        key = id(entry), self.scoped_name(typedef) if is_nameless else ""
        if key not in self._known:
            self._known[key] = Type(self, entry, key[1])
        return self._known[key]

    def in_common(self, block: Any) -> List[Member]:
        """The variables of a Fortran COMMON block, which DWARF places by their addresses."""
        places = [(attribute(it, "location"), it) for it in block.iter_children()]
        placed = [
            (int.from_bytes(bytes(steps[1:9]), "little"), it)
            for steps, it in places
            if isinstance(steps, list) and steps[:1] == [_ADDRESS]
        ]
        start = min((address for address, _ in placed), default=0)
        return [Member(self.name(it), 8 * (at - start), self.of(it)) for at, it in placed]

    def in_unit(self, unit: Any) -> List["Type"]:
        """Nothing refers to a struct that is only cast to."""
        entries = list(unit.iter_DIEs())
        structs = [self._type(it) for it in entries if _KINDS.get(tag(it)) == STRUCT]
        return within([*structs, *(self.of(it) for it in entries if attribute(it, "type"))])

    def imported(self, unit: Any) -> List["Type"]:
        """What <ctime> and its like bring into std, such as `tm`, whether it is used or not."""
        entries = (it for it in unit.iter_DIEs() if tag(it) == "imported_declaration")
        in_std = (entry for entry in entries if self.name(entry.get_parent()) == "std")
        imported = filter(None, (self._linked(entry, "import") for entry in in_std))
        return within(self._type(entry) for entry in imported if tag(entry) != "subprogram")

    def declaring(self, entry: Any, name: str) -> Any:
        """The entry that has an attribute: this one, or the declaration that it completes."""
        for _ in range(4):
            if attribute(entry, name) is not None:
                break
            earlier = self._linked(entry, "abstract_origin") or self._linked(entry, "specification")
            if not earlier:
                break
            entry = earlier
        return entry

    def name(self, entry: Any, which: str = "name") -> str:
        return os.fsdecode(attribute(self.declaring(entry, which), which) or b"")

    def scoped_name(self, entry: Any) -> str:
        entry = self._linked(entry, "specification") or entry
        name, scope = self.name(entry), entry.get_parent()
        while name and scope and (tag(scope) == "namespace" or _KINDS.get(tag(scope)) == STRUCT):
            name, scope = f"{self.name(scope)}::{name}", scope.get_parent()
        return name

    def _linked(self, entry: Any, name: str) -> Any:
        link = entry.attributes.get("DW_AT_" + name)
        if link and link.form == "DW_FORM_ref_sig8":
            return self.by_signature[link.value]
        return entry.get_DIE_from_attribute(link.name) if link else None

    @lazy
    def by_signature(self) -> Dict[int, Any]:
        """-fdebug-types-section puts each type in a unit of its own."""
        debug = self._debug
        units = [(it["type_signature"], it) for it in debug.units if is_type_unit(it)]
        units += [(it["signature"], it) for it in debug.dwarf.iter_TUs()]
        return {key: it.get_DIE_from_refaddr(it.cu_offset + it["type_offset"]) for key, it in units}


class Type:
    def __init__(self, types: Types, entry: Any, alias: str) -> None:
        self._types, self._entry = types, entry
        # A function, or a pointer to a member, is as opaque as void.
        self.kind = _KINDS.get(tag(entry), VOID) if entry else VOID
        self.name = alias or (types.scoped_name(entry) if entry else "")
        self.is_only_declared = self.kind == STRUCT and attribute(entry, "byte_size") is None
        self.is_polymorphic = self.kind == STRUCT and bool(attribute(entry, "containing_type"))
        self.family = _FAMILIES.get(attribute(entry, "encoding"), "") if entry else ""
        if entry and (tag(entry) == "enumeration_type" or self.name == "char"):
            self.family = "integer"
        if self.family == "signed" and is_fortran(entry.cu):  # it has no unsigned integers
            self.family = "integer"
        if entry and tag(entry) == "string_type":
            self.name, self.family = "character", "string"

    @lazy
    def target(self) -> "Type":
        """What it points to, or its element."""
        return self._types.of(self._entry)

    @lazy
    def counts(self) -> List[Optional[int]]:
        """Of an array's dimensions, in C's order."""
        if self.kind != ARRAY:
            return []
        counts = list(map(_count, self._entry.iter_children()))
        return counts[::-1] if attribute(self._entry, "ordering") == _COLUMN_MAJOR else counts

    @lazy
    def size(self) -> int:
        """0 if it is not known."""
        size = self.target.size if self.kind == ARRAY else 8 if self.kind == POINTER else 0
        for count in self.counts:
            size *= count or 0
        return size or int((self._entry and attribute(self._entry, "byte_size")) or 0)

    @lazy
    def members(self) -> List[Member]:
        """Without the static ones. Those of a member that has no name count as its own."""
        members: List[Member] = []
        for part, offset in self._placed_parts:
            kind = self._types.of(part)
            name = kind.name if tag(part) == "inheritance" else self._types.name(part)
            if offset is not None and name:
                members.append(Member(name, offset, kind, attribute(part, "bit_size")))
            elif offset is not None:
                members += (it._replace(offset=offset + it.offset) for it in kind.members)
        return members

    @property
    def has_unread_member(self) -> bool:
        """One whose place is an expression that is not understood, as a virtual base's is."""
        return any(offset is None for _, offset in self._placed_parts)

    @lazy
    def _placed_parts(self) -> List[Tuple[Any, Optional[int]]]:
        parts = self._entry.iter_children() if self.kind == STRUCT else ()
        stored = (it for it in parts if tag(it) in ("member", "inheritance"))
        return [(part, _bit_offset(part)) for part in stored if not attribute(part, "declaration")]

    @property
    def spelling(self) -> str:
        if self.kind == POINTER:
            return self.target.spelling + " *"
        if self.kind == ARRAY:
            return self.target.spelling + "".join(f"[{it or ''}]" for it in self.counts)
        return self.name or self.kind

    def parts(self) -> Iterator["Type"]:
        yield from [self.target] if self.kind in (POINTER, ARRAY) else ()
        yield from (member.type for member in self.members)


def within(roots: Iterable[Type]) -> List[Type]:
    """With all that they hold or point to."""
    return list(reachable(roots, Type.parts))


def _count(dimension: Any) -> Optional[int]:
    """None unless it is a constant."""
    count, last, first = (
        dimension.attributes.get("DW_AT_" + name)
        for name in ("count", "upper_bound", "lower_bound")
    )
    forms = [bound.form for bound in (count or last, first) if bound]
    if not (count or last) or not all("data" in form or "const" in form for form in forms):
        return None
    if count:
        return int(count.value)
    if first:
        return int(last.value + 1 - first.value)
    return int(last.value if is_fortran(dimension.cu) else last.value + 1)


def _constant_offset(steps: List[int]) -> Optional[int]:
    """DWARF 2 has an expression: `plus_uconst N`, or in the vendor's libc `constu N` and `plus`."""
    length = next((n for n, byte in enumerate(steps[1:], 1) if byte < 0x80), 0)
    rest = steps[length + 1 :]
    if (steps[0], rest) not in ((_PLUS_CONSTANT, []), (_CONSTANT, []), (_CONSTANT, [_PLUS])):
        return None
    return sum((byte & 0x7F) << 7 * n for n, byte in enumerate(steps[1 : length + 1]))


def _bit_offset(member: Any) -> Optional[int]:
    place = attribute(member, "data_member_location") or 0
    if isinstance(place, list):
        place = _constant_offset(place)
    if place is None:
        return None
    from_top = attribute(member, "bit_offset")
    if from_top is not None:  # before DWARF 4, counted from the top of the storage unit
        unit_bits = 8 * (attribute(member, "byte_size") or 0)
        return int(8 * place + unit_bits - from_top - attribute(member, "bit_size"))
    return int(8 * place + (attribute(member, "data_bit_offset") or 0))
