"""The debug information's units, sorted into the host's and the slave's."""

from functools import lru_cache
from typing import Any, Dict, List

from swlink.advice.facts import MemoryFacts
from swlink.advice.types import model as types
from swlink.advice.types.model import Type, attribute
from swlink.program.dwarf import is_type_unit

WITH_G = "compile both sides with -g (not -g1)"
# Different lambdas bear the same name.
LAMBDA = "<lambda"


def is_the_systems(name: str) -> bool:
    return name.startswith(("__", "_IO_", "std::")) or LAMBDA in name


def structs_by_name(kinds: List[Type]) -> Dict[str, Type]:
    """A definition wins over a declaration."""
    named = (it for it in kinds if it.kind == types.STRUCT and it.name)
    return {it.name: it for it in sorted(named, key=lambda it: (not it.is_only_declared, it.name))}


def has_types(unit: Any) -> bool:
    """-g1 gives lines and names alone."""
    options = (attribute(unit.get_top_DIE(), "producer") or b"").split()
    is_asked = b"-g1" not in options and any(it.startswith(b"-g") for it in options)
    return is_asked or any(attribute(it, "type") for it in unit.iter_DIEs())


class Sides:
    def __init__(self, facts: MemoryFacts) -> None:
        self._types, self._debug = facts.types, facts.program.debug
        self.slaves = self._debug.units_holding(it.start for it in facts.program.code.functions)
        offsets = {unit.cu_offset for unit in self.slaves}
        # Those with data alone too.
        self.hosts = [
            it for it in self._debug.units if it.cu_offset not in offsets and not is_type_unit(it)
        ]
        self._structs = lru_cache(maxsize=None)(self._read_structs)
        self.users_own = lru_cache(maxsize=None)(self._users_own)

    def _read_structs(self, unit: Any) -> Dict[str, List[Type]]:
        """By name. Each function may have a struct of its own."""
        found: Dict[str, List[Type]] = {}
        for kind in self._debug.unless_damaged(lambda: self._types.in_unit(unit)) or ():
            if kind.kind == types.STRUCT and kind.name:
                found.setdefault(kind.name, []).append(kind)
        return found

    def _users_own(self, unit: Any) -> List[Type]:
        """Its structs, without the libraries'."""
        names = self._structs(unit).keys() - structs_by_name(self._types.imported(unit)).keys()
        return [
            it for name in names if not is_the_systems(name) for it in self._structs(unit)[name]
        ]

    def definitions(self, units: List[Any], name: str) -> List[Type]:
        found = (it for unit in units for it in self._structs(unit).get(name, ()))
        return [it for it in found if not it.is_only_declared]
