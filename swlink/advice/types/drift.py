"""Structs that a kernel shares with the host, and that the two sides lay out differently."""

from functools import reduce
from itertools import product
from typing import Any, Dict, Iterator, List

from swlink.advice.findings import FAILS, HOLDS, TYPES, UNDECIDED, Finding
from swlink.advice.reach import Usage
from swlink.advice.study import Study
from swlink.advice.types import model as types
from swlink.advice.types.layouts import difference
from swlink.advice.types.model import Type, tag, within
from swlink.advice.types.shared_data import compare_data
from swlink.advice.types.sides import (
    LAMBDA,
    ONE_DEFINITION,
    WITH_G,
    Sides,
    has_types,
    is_the_systems,
    structs_by_name,
)
from swlink.names.demangle import without_prefix
from swlink.program.dwarf import DAMAGED

_WHOLE_CLASSES = "compile both sides with -femit-class-debug-always"
_RENAME = "if the sides do not share it, rename one"


def compare_types(study: Study) -> List[Finding]:
    findings = study.program.debug.unless_damaged(lambda: list(_findings(study)))
    return [_doubt(DAMAGED, "compile it again")] if findings is None else findings


def _doubt(cause: str, fix: str) -> Finding:
    return Finding(TYPES, UNDECIDED, cause, fix)


def _findings(study: Study) -> Iterator[Finding]:
    name, sides = study.program.labels.function, Sides(study)
    usages = study.reach.by_routine()
    # The units that each kernel reaches.
    units: Dict[int, List[Any]] = {}
    for unit, entries in study.program.debug.by_unit(usages):
        usage = reduce(Usage.merged, map(usages.__getitem__, entries))
        for kernel in study.reach.kernels(usage):
            units.setdefault(kernel, []).append(unit)
    for kernel in study.facts.entries.kernels:
        findings = sorted(set(_of_kernel(study, sides, kernel, units.get(kernel, []))))
        for finding in findings or [Finding(TYPES, HOLDS)]:
            yield finding._replace(kernel=name(kernel), address=kernel)
    yield from compare_data(study, sides)


def _of_kernel(study: Study, sides: Sides, kernel: int, reached: List[Any]) -> Iterator[Finding]:
    program, takers = study.program, study.facts.entries.by_host.get(kernel, ())
    entry = study.locals.function(kernel, without_prefix(program.labels.function(kernel)))
    if not entry or not has_types(entry.cu):
        yield _doubt("a kernel's structs were not compared", WITH_G)
        return
    taken = list(map(study.locals.types.of, _parameters(entry)))
    typed = structs_by_name(within(taken))
    # A function of an object that nothing starts may be no kernel.
    is_presumed = bool(program.open_ends) and not takers
    is_open = _may_get_any_struct(taken, is_presumed)
    units = [entry.cu, *reached]
    others = {it for unit in units for it in sides.users_own(unit) if it.name not in typed}
    targets = [it.target for it in taken if it.kind == types.POINTER]
    if any(it.kind == types.STRUCT and not it.name for it in targets):
        yield _doubt("a struct with no name was not compared", "name it")
    launchers = list(filter(has_types, program.debug.units_holding(takers)))
    has_host = launchers if takers else any(map(has_types, sides.hosts))
    if (typed or (others and is_open)) and not has_host:
        fix = "add the host's object, compiled with -g" if is_presumed else WITH_G
        yield _doubt("the host code that starts a kernel has no types", fix)
        return
    direct = {it.name for it in (*taken, *targets)}
    for name, slave in typed.items():
        yield from _of_parameter(sides, slave, launchers, name in direct)
    for slave in others if is_open or not is_presumed else ():
        for answer in _compare(sides, slave, launchers):
            # No parameter leads to it, but an address in a variable or in a number may.
            is_shared = is_open and _has_a_member_of_the_hosts(sides, slave)
            yield answer if is_shared else _doubt(answer.cause, _RENAME)


def _has_a_member_of_the_hosts(sides: Sides, slave: Type) -> bool:
    """Two structs with nothing in common but a name, such as `timer`, may well be strangers."""
    hosts = sides.definitions(sides.hosts, slave.name)
    on_host = {member.name for host in hosts for member in host.members}
    return not slave.members or any(member.name in on_host for member in slave.members)


def _may_get_any_struct(taken: List[Type], is_presumed: bool) -> bool:
    """Through a `void *`, or through a lone argument that is taken as a number or as bytes."""
    alone = taken if len(taken) == 1 else []
    pointers = (it for it in (alone if is_presumed else within(taken)) if it.kind == types.POINTER)
    raw = (
        (it.target.kind, it.target.size) == (types.SCALAR, 1)
        if it.kind == types.POINTER
        else (it.kind, it.size) == (types.SCALAR, 8)
        for it in alone
    )
    return any(it.target.kind == types.VOID for it in pointers) or (any(raw) and not is_presumed)


def _of_parameter(
    sides: Sides, slave: Type, launchers: List[Any], is_direct: bool
) -> Iterator[Finding]:
    """For a struct that a parameter is, or leads to."""
    name = slave.name
    if LAMBDA in name:
        yield _doubt("a lambda's captures were not compared", "use a struct with operator()")
        return
    hosts = sides.definitions(launchers, name) or sides.definitions(sides.hosts, name)
    if slave.is_only_declared and not sides.definitions(sides.slaves, name):
        if is_direct or any(it.is_polymorphic for it in hosts):
            yield _doubt(f"{name} is only declared on the slave", _WHOLE_CLASSES)
    elif hosts:
        yield from _compare(sides, slave, launchers)
    elif not is_the_systems(name) and (is_direct or slave.is_polymorphic):
        fix = _WHOLE_CLASSES if slave.is_polymorphic else ONE_DEFINITION
        yield _doubt(f"no host code with -g defines {name}", fix)


def _compare(sides: Sides, slave: Type, launchers: List[Any]) -> Iterator[Finding]:
    """With the struct of that name in each file that starts the kernel, or else in any."""
    name = slave.name
    slaves = sides.definitions(sides.slaves, name)[:1] if slave.is_only_declared else [slave]
    own = list(filter(None, (sides.definitions([unit], name) for unit in launchers)))
    for hosts, defined in product(own or [sides.definitions(sides.hosts, name)], slaves):
        if hosts and any(it.has_unread_member for it in (defined, *hosts)):
            yield _doubt(f"the place of a member of {name} is not understood", "compare it by hand")
            continue
        causes = filter(None, (difference(host, defined) for host in hosts))
        texts = [f"struct {name} differs: {cause}" for cause in causes]
        if len(texts) == len(hosts):
            yield from (Finding(TYPES, FAILS, text, ONE_DEFINITION) for text in texts)
        # In other files another struct may bear the name, so there one that agrees is enough.
        elif texts and own:
            cause = (
                f"the host code that starts a kernel has several structs {name}, and not all agree"
            )
            yield _doubt(cause, "give each its own name")


def _parameters(scope: Any) -> Iterator[Any]:
    for child in scope.iter_children():
        if tag(child) == "formal_parameter":
            yield child
        elif tag(child) == "GNU_formal_parameter_pack":
            yield from _parameters(child)
