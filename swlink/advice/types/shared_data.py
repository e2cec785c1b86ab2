"""Variables and Fortran COMMON blocks that the two sides lay out differently."""

from itertools import product
from typing import Any, Dict, Iterator, List, Optional

from swlink.advice.findings import FAILS, HOLDS, TYPES, UNDECIDED, Finding
from swlink.advice.study import Study
from swlink.advice.types import model as types
from swlink.advice.types.layouts import clash, difference
from swlink.advice.types.model import Member, Type, attribute, is_fortran, tag, within
from swlink.advice.types.sides import ONE_DEFINITION, WITH_G, Sides, is_the_systems, structs_by_name
from swlink.elf.symbols import STB_LOCAL
from swlink.names.demangle import PREFIX, demangle

# The different layouts of each COMMON block, by its symbol.
Commons = Dict[str, List[List[Member]]]
# The entries of each variable, by its symbol.
Variables = Dict[str, List[Any]]


def compare_data(study: Study, sides: Sides) -> Iterator[Finding]:
    variables, commons = _variables(study, sides.running), _commons(study, sides.running)
    # The debug information spells the block `grid_` as `grid`.
    names = {name.rstrip("_") for name in (*variables, *commons)}.union(variables, commons)
    hosts = study.program.debug.units_naming(sides.hosts, names)
    host_variables, host_commons = _variables(study, hosts), _commons(study, hosts)
    for name in sorted({*commons, *host_commons}):
        on_host = _layouts(study, name, host_commons, host_variables)
        pairs = list(product(on_host, _layouts(study, name, commons, variables)))
        causes = list(filter(None, (clash(*pair) for pair in pairs)))
        if causes:
            yield Finding(TYPES, FAILS, f"COMMON block {name}: {causes[0]}", ONE_DEFINITION)
        elif pairs:
            yield Finding(TYPES, HOLDS)
        variables.pop(name, None)
    yield from _compare_variables(study, host_variables, variables)


def _layouts(study: Study, name: str, commons: Commons, variables: Variables) -> List[List[Member]]:
    """C sees a block as one variable."""
    in_c = ([Member(name, 0, study.locals.types.of(it))] for it in variables.get(name, ()))
    return [*commons.get(name, ()), *in_c]


def _compare_variables(study: Study, on_host: Variables, on_slave: Variables) -> Iterator[Finding]:
    """Those that slave code declares, against the host's definition or declaration."""
    symbols, kinds = study.program.symbols, study.locals.types
    named = set(study.facts.symbol_at.values())
    used = {symbols.name(it) for it in named if symbols.binding(it) != STB_LOCAL}
    readable = demangle(on_slave)
    for symbol, entries in sorted(on_slave.items()):
        pairs = list(product(map(kinds.of, on_host.get(symbol, ())), map(kinds.of, entries)))
        causes = sorted(filter(None, (_first_difference(*pair) for pair in pairs)))
        is_foreign = all(attribute(it, "declaration") for it in entries) and not pairs
        parts, title = within([kinds.of(entries[0])]), f"variable {readable[symbol]}"
        has_structs = any(it.kind == types.STRUCT and not is_the_systems(it.name) for it in parts)
        if causes:
            # If no instruction names it, a table of pointers still may.
            status = FAILS if symbol in used else UNDECIDED
            yield Finding(TYPES, status, f"{title}: {causes[0]}", ONE_DEFINITION)
        elif symbol in used and is_foreign and has_structs:
            yield Finding(TYPES, UNDECIDED, f"{title}: its definition has no types", WITH_G)
        elif symbol in used and pairs:
            yield Finding(TYPES, HOLDS)


def _first_difference(host: Type, slave: Type) -> Optional[str]:
    on_host, on_slave = (structs_by_name(within([it])) for it in (host, slave))
    for name in sorted(on_host.keys() & on_slave.keys()):
        cause = difference(on_host[name], on_slave[name])
        if cause:
            return f"struct {name} differs: {cause}"
    return difference(host, slave)


def _variables(study: Study, units: List[Any]) -> Variables:
    """The global ones. Those with the prefix are the slave's own."""
    kinds = study.locals.types
    variables: Variables = {}
    for entry in (entry for unit in units for entry in unit.iter_DIEs()):
        is_symbol = tag(entry) == "variable" and tag(entry.get_parent()) != "common_block"
        if is_symbol and attribute(kinds.declaring(entry, "external"), "external"):
            names = study.locals.names(entry)
            if names and not names[0].startswith(PREFIX) and kinds.of(entry).kind != types.VOID:
                variables.setdefault(names[0], []).append(entry)
    return variables


def _commons(study: Study, units: List[Any]) -> Commons:
    blocks: Dict[str, Dict[object, List[Member]]] = {}
    for entry in (entry for unit in filter(is_fortran, units) for entry in unit.iter_DIEs()):
        names = study.locals.names(entry) if tag(entry) == "common_block" else []
        if names:
            members = study.locals.types.in_common(entry)
            layout = tuple((member.offset, member.type.spelling) for member in members)
            blocks.setdefault(names[0], {})[layout] = members
    return {symbol: list(layouts.values()) for symbol, layouts in blocks.items()}
