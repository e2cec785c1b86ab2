"""A function's variables by DWARF: their names, their types and where they are."""

from typing import Any, Callable, Dict, Iterator, List, NamedTuple, Optional, Tuple

from swlink.advice.types.model import Type, Types, attribute, tag
from swlink.program.dwarf import Debug
from swlink.system.lazy import lazy

_SCOPES = ("lexical_block", "inlined_subroutine", "GNU_formal_parameter_pack")
# How deep a function's own variables lie, before any that were inlined.
_OWN = 0


class Location(NamedTuple):
    """In a register, or in memory at a register plus an offset. No register is the entry's $30."""

    # From where on. None for the whole function.
    address: Optional[int]
    register: Optional[int]
    offset: Optional[int] = None


class Local(NamedTuple):
    name: str
    type: Type
    places: List[Location]
    inlining_depth: int
    # The code in which it exists. None for the whole function.
    scope: Optional[List[range]]

    def is_in_scope(self, address: int) -> bool:
        return self.scope is None or any(address in it for it in self.scope)


class Locals:
    def __init__(self, debug: Debug, types: Types, may_read: Callable[[int], bool]) -> None:
        """`may_read` is asked about a unit's size in bytes."""
        self._debug, self.types, self._may_read = debug, types, may_read
        self._by_unit: Dict[int, Dict[object, Any]] = {}

    def function(self, address: int, name: str) -> Any:
        """A function with a cold part has ranges and no low_pc, so its name must do."""
        for unit in self._debug.units_holding([address]):
            function_entry = self._index(unit).get(address) or self._index(unit).get(name)
            if function_entry:
                return function_entry
        return None

    def of(self, address: int, name: str) -> List[Local]:
        def read() -> List[Local]:
            entry = self.function(address, name)
            bases = self._places(entry, "frame_base", []) if entry else []
            return list(self._variables(entry, bases, _OWN)) if entry else []

        return self._debug.unless_damaged(read) or []

    def parameter_names(self, address: int, name: str) -> List[str]:
        """Only where they have no types. With types, a struct may take several registers."""

        def read() -> List[str]:
            entry = self.function(address, name)
            children = entry.iter_children() if entry else ()
            parameters = [child for child in children if tag(child) == "formal_parameter"]
            if any(attribute(self.types.declaring(it, "type"), "type") for it in parameters):
                return []
            return list(map(self.types.name, parameters))

        return self._debug.unless_damaged(read) or []

    def static(self, address: int, name: str) -> Optional[Type]:
        """The type of a variable, as the unit of this address declares it."""

        def read() -> Optional[Type]:
            units = self._debug.units_holding([address])
            entries = filter(None, (self._index(unit).get(("variable", name)) for unit in units))
            return next(map(self.types.of, entries), None)

        return self._debug.unless_damaged(read)

    def _index(self, unit: Any) -> Dict[object, Any]:
        if unit.cu_offset not in self._by_unit:
            index = self._by_unit[unit.cu_offset] = {}
            for entry in unit.iter_DIEs() if self._may_read(unit.size) else ():
                has_code = attribute(entry, "low_pc") or attribute(entry, "ranges") is not None
                if tag(entry) == "subprogram" and has_code:
                    index.update(
                        dict.fromkeys([attribute(entry, "low_pc"), *self.names(entry)], entry)
                    )
                elif tag(entry) == "variable" and tag(entry.get_parent()) in (
                    "compile_unit",
                    "namespace",
                ):
                    index.update((("variable", name), entry) for name in self.names(entry))
        return self._by_unit[unit.cu_offset]

    def names(self, entry: Any) -> List[str]:
        spellings = ("linkage_name", "MIPS_linkage_name", "name")
        return [name for name in (self.types.name(entry, it) for it in spellings) if name]

    def _variables(self, scope: Any, bases: List[Location], depth: int) -> Iterator[Local]:
        for entry in scope.iter_children():
            if tag(entry) in _SCOPES:
                inner = depth + 1 if tag(entry) == "inlined_subroutine" else depth
                yield from self._variables(entry, bases, inner)
            elif tag(entry) in ("variable", "formal_parameter") and self.types.name(entry):
                places = self._places(entry, "location", bases)
                code = None if tag(scope) == "subprogram" else self._code_of(scope)
                yield Local(self.types.name(entry), self.types.of(entry), places, depth, code)

    def _code_of(self, scope: Any) -> List[range]:
        start, end, ranges = (attribute(scope, it) for it in ("low_pc", "high_pc", "ranges"))
        if start is not None and end is not None:
            is_size = scope.attributes["DW_AT_high_pc"].form != "DW_FORM_addr"
            return [range(start, start + end if is_size else end)]
        lists = self._debug.dwarf.range_lists() if ranges is not None else None
        items = lists.get_range_list_at_offset(ranges, scope.cu) if lists else []
        return [
            range(base + it.begin_offset, base + it.end_offset) for base, it in _based(scope, items)
        ]

    def _places(self, entry: Any, which: str, bases: List[Location]) -> List[Location]:
        locations = []
        for address, expression in self._expressions(entry, which):
            steps = self._parser.parse_expr(expression)
            name, given = (steps[0].op_name[6:], steps[0].args) if len(steps) == 1 else ("", [])
            if name == "call_frame_cfa":
                locations.append(Location(address, None, 0))
            elif name == "fbreg":
                locations += (it._replace(offset=(it.offset or 0) + given[0]) for it in bases[-1:])
            elif name.startswith("reg") and (name[3:].isdigit() or name == "regx"):
                locations.append(Location(address, given[0] if given else int(name[3:])))
            elif name.startswith("breg") and name[4:].isdigit():
                locations.append(Location(address, int(name[4:]), given[0]))
        if which == "frame_base":  # the one that stays put is the one to count from
            locations.sort(key=lambda location: location.offset or 0)
        return locations

    def _expressions(self, entry: Any, which: str) -> Iterator[Tuple[Optional[int], List[int]]]:
        value = attribute(entry, which)
        if isinstance(value, list):
            yield None, value
        elif value is not None:
            for base, item in _based(entry, self._lists.get_location_list_at_offset(value, entry)):
                yield base + item.begin_offset, item.loc_expr

    @lazy
    def _lists(self) -> Any:
        return self._debug.dwarf.location_lists()

    @lazy
    def _parser(self) -> Any:
        from elftools.dwarf.dwarf_expr import DWARFExprParser

        return DWARFExprParser(self._debug.units[0].structs)


def _based(entry: Any, items: List[Any]) -> Iterator[Tuple[int, Any]]:
    """The ranges of a list, each with the address that it counts from."""
    base = attribute(entry.cu.get_top_DIE(), "low_pc") or 0
    for item in items:
        base = getattr(item, "base_address", base)
        if hasattr(item, "begin_offset"):
            yield (0 if item.is_absolute else base), item
