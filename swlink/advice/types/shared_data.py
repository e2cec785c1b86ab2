"""Variables and Fortran COMMON blocks that the two sides lay out differently."""

from itertools import product
from typing import Any, Callable, Dict, Iterator, List, Optional, Set

from swlink.advice.answers import TYPES, Answer
from swlink.advice.facts import MemoryFacts
from swlink.advice.types import model as types
from swlink.advice.types.layouts import clash, difference, layouts
from swlink.advice.types.model import Member, Type, attribute, is_fortran, tag, within
from swlink.advice.types.sides import WITH_G, Sides, is_the_systems, structs_by_name
from swlink.elf.symbols import STB_LOCAL
from swlink.names.demangle import PREFIX, demangle

# The different layouts of each COMMON block, by its symbol.
Commons = Dict[str, List[List[Member]]]
_ONE_HEADER = "let both sides use one declaration"


def compare_data(facts: MemoryFacts, sides: Sides) -> Iterator[Answer]:
    on_host, on_slave = _commons(facts, sides.hosts), _commons(facts, sides.slaves)
    blocks = {*on_host, *on_slave}
    yield from _compare_variables(facts, sides, blocks)
    # C sees a block as one variable.
    for found, units in ((on_host, sides.hosts), (on_slave, sides.slaves)):
        for name, entries in _variables(
            facts, units if blocks else [], blocks.__contains__
        ).items():
            found.setdefault(name, []).extend(
                [Member(name, 0, facts.types.of(it))] for it in entries
            )
    for name in sorted(on_slave):
        pairs = product(on_host.get(name, ()), on_slave[name])
        cause = next(filter(None, (clash(*pair) for pair in pairs)), None)
        if name in on_host:
            yield Answer(TYPES, f"COMMON block {name}: {cause}") if cause else Answer(TYPES)


def _compare_variables(facts: MemoryFacts, sides: Sides, blocks: Set[str]) -> Iterator[Answer]:
    """Those that slave code declares, against the host's definition or declaration."""
    symbols, kinds = facts.program.symbols, facts.types
    named = set(facts.symbol_at.values())
    used = {symbols.name(it) for it in named if symbols.binding(it) != STB_LOCAL}
    on_slave = _variables(
        facts, sides.slaves, lambda it: it not in blocks and not it.startswith(PREFIX)
    )
    on_host = _variables(facts, sides.hosts if on_slave else [], on_slave.__contains__)
    readable = demangle(on_slave)
    for symbol, entries in sorted(on_slave.items()):
        pairs = list(product(map(kinds.of, on_host.get(symbol, ())), map(kinds.of, entries)))
        causes = sorted(filter(None, (_first_difference(*pair) for pair in pairs)))
        is_foreign = all(attribute(it, "declaration") for it in entries) and not pairs
        parts, title = within([kinds.of(entries[0])]), f"variable {readable[symbol]}"
        has_structs = any(it.kind == types.STRUCT and not is_the_systems(it.name) for it in parts)
        if symbol not in used:
            # No instruction names it, but a table of pointers may.
            yield from (
                Answer(TYPES, f"{title}: {it}", _ONE_HEADER, is_doubt=True) for it in causes[:1]
            )
        elif causes:
            yield Answer(TYPES, f"{title}: {causes[0]}")
        elif is_foreign and has_structs:
            yield Answer(TYPES, f"{title}: its definition has no types", WITH_G, is_doubt=True)
        elif pairs:
            yield Answer(TYPES)


def _first_difference(host: Type, slave: Type) -> Optional[str]:
    on_host, on_slave = (structs_by_name(within([it])) for it in (host, slave))
    for name in sorted(on_host.keys() & on_slave.keys()):
        cause = difference(on_host[name], on_slave[name])
        if cause:
            return f"struct {name} differs: {cause}{layouts(on_host[name], on_slave[name])}"
    return difference(host, slave)


def _variables(
    facts: MemoryFacts, units: List[Any], is_wanted: Callable[[str], bool]
) -> Dict[str, List[Any]]:
    found: Dict[str, List[Any]] = {}
    for entry in (it for unit in units for it in unit.iter_DIEs()):
        is_symbol = tag(entry) == "variable" and tag(entry.get_parent()) != "common_block"
        if is_symbol and attribute(facts.types.declaring(entry, "external"), "external"):
            names = facts.locals.names(entry)
            if names and is_wanted(names[0]) and facts.types.of(entry).kind != types.VOID:
                found.setdefault(names[0], []).append(entry)
    return found


def _commons(facts: MemoryFacts, units: List[Any]) -> Commons:
    found: Dict[str, Dict[object, List[Member]]] = {}
    for entry in (it for unit in filter(is_fortran, units) for it in unit.iter_DIEs()):
        for symbol in facts.locals.names(entry)[:1] if tag(entry) == "common_block" else ():
            members = facts.types.in_common(entry)
            layout = tuple((it.offset, it.type.spelling) for it in members)
            found.setdefault(symbol, {})[layout] = members
    return {symbol: list(each.values()) for symbol, each in found.items()}
