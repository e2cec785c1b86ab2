"""Structs and variables that the two sides share, and that they lay out differently."""

from typing import Any, Dict, Iterator, List, Optional, Set

from swlink.elf.symbols import STB_LOCAL
from swlink.memory.facts import MemoryFacts
from swlink.names.demangle import demangle, without_prefix
from swlink.program import types
from swlink.program.dwarf import DAMAGED, is_type_unit
from swlink.program.types import Type, attribute, tag, within
from swlink.report.answers import TYPES, Answer
from swlink.report.layouts import difference, layouts
from swlink.system.lazy import lazy

# Different lambdas bear the same name.
_LAMBDA = "<lambda"
_WITH_G = "compile both sides with -g (not -g1)"
_WHOLE_CLASSES = "compile both sides with -femit-class-debug-always"


def compare_types(facts: MemoryFacts, kernels: List[int]) -> List[Answer]:
    found = facts.program.debug.unless_damaged(lambda: list(_Sides(facts).answers(kernels)))
    return [Answer(TYPES, DAMAGED, "compile it again", is_doubt=True)] if found is None else found


def _is_the_systems(name: str) -> bool:
    return name.startswith(("_", "std::")) or _LAMBDA in name


def _structs(kinds: List[Type]) -> Dict[str, Type]:
    """By name. A definition wins over a declaration."""
    named = (it for it in kinds if it.kind == types.STRUCT and it.name)
    return {it.name: it for it in sorted(named, key=lambda it: (not it.is_only_declared, it.name))}


class _Sides:
    def __init__(self, facts: MemoryFacts) -> None:
        self._facts, self._program, self._debug = facts, facts.program, facts.program.debug
        self._by_unit: Dict[int, Dict[str, Type]] = {}

    def answers(self, kernels: List[int]) -> Iterator[Answer]:
        name = self._program.labels.function
        readable = demangle(map(name, kernels))
        for kernel in kernels:
            found = sorted(set(self._of_kernel(kernel))) or [Answer(TYPES)]
            title = f"kernel {readable[name(kernel)]}: "
            yield from (
                it._replace(cause=it.cause and title + it.cause, kernel=name(kernel))
                for it in found
            )
        yield from self._of_variables() if self._debug.units else ()

    def _of_kernel(self, kernel: int) -> Iterator[Answer]:
        facts, debug = self._facts, self._debug
        entry = facts.locals.function(kernel, without_prefix(self._program.labels.function(kernel)))
        if not entry or not self._has_types(entry.cu):
            yield Answer(TYPES, "its structs were not compared", _WITH_G, is_doubt=True)
            return
        taken = list(map(facts.types.of, _parameters(entry)))
        typed = _structs(within(taken))
        takers = facts.entries.by_host.get(kernel, ())
        # Of a function in an object that nothing starts, only a kernel's own form counts.
        is_presumed = bool(self._program.open_ends) and not takers
        pointers = (taken if len(taken) == 1 else []) if is_presumed else within(taken)
        is_open = any(it.kind == types.POINTER and it.target.kind == types.VOID for it in pointers)
        # A plain spawn's argument may also be taken as a number, and cast.
        is_open |= [(it.kind, it.size) for it in taken] == [(types.SCALAR, 8)] and not is_presumed
        others: Dict[str, Type] = {}
        for unit in debug.units_holding(facts.graph.reached([kernel])) if is_open else ():
            others = {**self._users_own(unit), **others}
        others.update(self._users_own(entry.cu) if is_open else {})
        if any(
            it.kind == types.POINTER and it.target.kind == types.STRUCT and not it.target.name
            for it in taken
        ):
            yield Answer(TYPES, "a struct with no name was not compared", "name it", is_doubt=True)
        launchers = list(filter(self._has_types, debug.units_holding(takers)))
        if (typed or others) and not (
            launchers if takers else any(map(self._has_types, self._hosts))
        ):
            yield Answer(TYPES, "the host code that starts it has no types", _WITH_G, is_doubt=True)
            return
        direct = {it.target.name if it.kind == types.POINTER else it.name for it in taken}
        for name, slave in sorted({**others, **typed}.items()):
            yield from self._of_struct(slave, launchers, name in typed, name in direct)

    def _users_own(self, unit: Any) -> Dict[str, Type]:
        """A `void *` may point to any struct of the kernel's files, but for the libraries'."""
        imported = _structs(self._facts.types.imported(unit))
        defined = self._defined(unit).items()
        return {it: kind for it, kind in defined if not _is_the_systems(it) and it not in imported}

    def _of_struct(
        self, slave: Type, launchers: List[Any], is_taken: bool, is_direct: bool
    ) -> Iterator[Answer]:
        name = slave.name
        if _LAMBDA in name:
            skipped = "a lambda's captures were not compared"
            yield Answer(TYPES, skipped, "use a struct with operator()", is_doubt=True)
            return
        own = self._versions(launchers, name)
        hosts = own or self._versions(self._hosts, name)
        slaves = self._versions(self._slaves, name) if slave.is_only_declared else [slave]
        if hosts and slaves:
            causes = [(difference(it, slaves[0]), it) for it in hosts]
            # Elsewhere another struct may bear the name, so there one that agrees is enough.
            for cause, host in causes if own or all(cause for cause, _ in causes) else ():
                if cause:
                    yield Answer(TYPES, f"struct {name} differs: {cause}{layouts(host, slaves[0])}")
        elif not slaves and (is_direct or any(it.is_polymorphic for it in hosts)):
            yield Answer(
                TYPES, f"{name} is only declared on the slave", _WHOLE_CLASSES, is_doubt=True
            )
        elif (
            slaves
            and not _is_the_systems(name)
            and (is_direct or (is_taken and slave.is_polymorphic))
        ):
            fix = _WHOLE_CLASSES if slave.is_polymorphic else "let both sides use one definition"
            yield Answer(TYPES, f"no host code with -g defines {name}", fix, is_doubt=True)

    def _of_variables(self) -> Iterator[Answer]:
        """Those that slave code names, against the host's definition or declaration."""
        symbols, kinds = self._program.symbols, self._facts.types
        used = {
            symbols.name(it)
            for it in set(self._facts.symbol_at.values())
            if symbols.binding(it) != STB_LOCAL
        }
        on_slave = self._variables(self._slaves, {it for it in used if not it.startswith("slave_")})
        on_host = self._variables(self._hosts, set(on_slave))
        readable = demangle(on_slave)
        for symbol, entries in sorted(on_slave.items()):
            pairs = [
                (kinds.of(it), kinds.of(own)) for it in on_host.get(symbol, ()) for own in entries
            ]
            causes = sorted(filter(None, (_first_difference(*pair) for pair in pairs)))
            is_foreign = all(attribute(it, "declaration") for it in entries) and not pairs
            has_structs = any(
                not _is_the_systems(it) for it in _structs(within([kinds.of(entries[0])]))
            )
            if causes:
                yield Answer(TYPES, f"variable {readable[symbol]}: {causes[0]}")
            elif is_foreign and has_structs:
                yield Answer(
                    TYPES,
                    f"variable {readable[symbol]}: its definition has no types",
                    _WITH_G,
                    is_doubt=True,
                )
            elif pairs:
                yield Answer(TYPES)

    def _variables(self, units: List[Any], wanted: Set[str]) -> Dict[str, List[Any]]:
        found: Dict[str, List[Any]] = {}
        for entry in (it for unit in (units if wanted else ()) for it in unit.iter_DIEs()):
            is_shared = tag(entry) == "variable" and attribute(
                self._facts.types.declaring(entry, "external"), "external"
            )
            names = self._facts.locals.names(entry)[:1] if is_shared else []
            if names and names[0] in wanted and self._facts.types.of(entry).kind != types.VOID:
                found.setdefault(names[0], []).append(entry)
        return found

    def _versions(self, units: List[Any], name: str) -> List[Type]:
        found = (self._defined(unit).get(name) for unit in units)
        return [it for it in found if it and not it.is_only_declared]

    def _defined(self, unit: Any) -> Dict[str, Type]:
        if unit.cu_offset not in self._by_unit:
            read = self._debug.unless_damaged(lambda: _structs(self._facts.types.in_unit(unit)))
            self._by_unit[unit.cu_offset] = read or {}
        return self._by_unit[unit.cu_offset]

    def _has_types(self, unit: Any) -> bool:
        """-g1 gives lines and names alone."""
        options = (attribute(unit.get_top_DIE(), "producer") or b"").split()
        is_asked = b"-g1" not in options and any(it.startswith(b"-g") for it in options)
        return is_asked or any(attribute(it, "type") for it in unit.iter_DIEs())

    @lazy
    def _slaves(self) -> List[Any]:
        return self._debug.units_holding(it.start for it in self._program.code.functions)

    @lazy
    def _hosts(self) -> List[Any]:
        """Those with data alone too."""
        slaves = {unit.cu_offset for unit in self._slaves}
        return [
            it for it in self._debug.units if it.cu_offset not in slaves and not is_type_unit(it)
        ]


def _first_difference(host: Type, slave: Type) -> Optional[str]:
    on_host, on_slave = (_structs(within([it])) for it in (host, slave))
    for name in sorted(on_host.keys() & on_slave.keys()):
        cause = difference(on_host[name], on_slave[name])
        if cause:
            return f"struct {name} differs: {cause}{layouts(on_host[name], on_slave[name])}"
    return difference(host, slave)


def _parameters(scope: Any) -> Iterator[Any]:
    for child in scope.iter_children():
        if tag(child) == "formal_parameter":
            yield child
        elif tag(child) == "GNU_formal_parameter_pack":
            yield from _parameters(child)
