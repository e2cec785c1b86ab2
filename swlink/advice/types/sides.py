"""The debug information's units, sorted into the host's and the slave's."""

from functools import lru_cache
from typing import Any, Dict, List

from swlink.advice.study import Study
from swlink.advice.types import model as types
from swlink.advice.types.model import Type, attribute
from swlink.program.dwarf import is_type_unit

WITH_G = "compile both sides with -g (not -g1)"
ONE_DEFINITION = "let both sides include one definition"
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
    def __init__(self, study: Study) -> None:
        self._types, self._debug = study.locals.types, study.program.debug
        self.slaves = self._debug.units_holding(it.start for it in study.program.code.functions)
        # Without the vendor's libraries, which the run does not enter.
        self.running = self._debug.units_holding(study.reach.by_routine())
        offsets = {unit.cu_offset for unit in self.slaves}
        # Those with data alone too.
        self.hosts = [
            it for it in self._debug.units if it.cu_offset not in offsets and not is_type_unit(it)
        ]
        self._structs = lru_cache(maxsize=None)(self._read_structs)
        self.users_own = lru_cache(maxsize=None)(self._users_own)

    def _read_structs(self, unit: Any) -> Dict[str, List[Type]]:
        """By name. Each function may have a struct of its own."""
        structs: Dict[str, List[Type]] = {}
        for kind in self._debug.unless_damaged(lambda: self._types.in_unit(unit)) or ():
            if kind.kind == types.STRUCT and kind.name:
                structs.setdefault(kind.name, []).append(kind)
        return structs

    def _users_own(self, unit: Any) -> List[Type]:
        """Its structs, without the libraries'."""
        names = self._structs(unit).keys() - structs_by_name(self._types.imported(unit)).keys()
        return [
            it for name in names if not is_the_systems(name) for it in self._structs(unit)[name]
        ]

    def definitions(self, units: List[Any], name: str) -> List[Type]:
        # A type unit has the name in place of the units that use it.
        if len(units) > 1 and name.isidentifier() and not self._types.by_signature:
            units = self._debug.units_naming(units, [name])
        structs = (struct for unit in units for struct in self._structs(unit).get(name, ()))
        return [struct for struct in structs if not struct.is_only_declared]
