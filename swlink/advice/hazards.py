"""Calls between host and slave code. Such a program links, and dies when the job runs."""

from typing import Iterator, List, Optional, Tuple

from swlink.analysis.facts import Facts
from swlink.analysis.kernels import calls_from_host
from swlink.elf.image import SHF_EXECINSTR, SHT_NOBITS
from swlink.elf.relocations import BRANCHES
from swlink.names.demangle import demangle
from swlink.opcodes.instruction import BRANCH, CALLEE_ADDRESS, CONDITIONAL
from swlink.program.program import Program
from swlink.system.console import first_few

Call = Tuple[str, str]


def find_hazards(facts: Facts) -> List[str]:
    program = facts.program
    into_slave = [
        (program.labels.nearest(address), program.symbols.name(symbol) or "a static slave function")
        for address, symbol in calls_from_host(program, facts.marks).items()
    ]
    found = [
        _describe(
            list(_calls_into_host(facts)),
            "slave code calls host code",
            "compile the callee with -mslave",
        ),
        _describe(
            [*into_slave, *_slave_constructors(program)],
            "host code calls slave code",
            "start a kernel with athread_spawn",
        ),
    ]
    return list(filter(None, found))


def _describe(calls: List[Call], what: str, fix: str) -> Optional[str]:
    if not calls:
        return None
    names = demangle((name for call in calls for name in call), keep_prefix=True)
    ends = [f"{names[caller]} -> {names[callee]}" for caller, callee in sorted(set(calls))]
    return f"{what}, which its core cannot run: {first_few(ends)}; {fix}"


def _calls_into_host(facts: Facts) -> Iterator[Call]:
    program, at = facts.program, facts.listing.at
    code, labels = program.code, program.labels
    calls = []
    for address, load in facts.load_at.items():
        value = load.value or program.named_value(load.kind, load.symbol, load.addend) or 0
        # Without relocations, the address of code in $27 is all that there is to go by.
        if not code.holds(value) and (
            address in code.calls_of_load
            if code.has_relocations
            else at(address).result == CALLEE_ADDRESS
        ):
            calls.append((address, value))
    if code.has_relocations:
        branches = [address for address, *_ in code.relocations(BRANCHES) if code.holds(address)]
        branches = [it for it in branches if at(it).kind in (BRANCH, CONDITIONAL)]
    else:
        # Tables in the code decode as branches too, but hardly to the start of a symbol.
        branches = facts.listing.where(lambda it: it.kind == BRANCH and it.writes)
        branches = [it for it in branches if labels.starts_symbol(at(it).target(it))]
    for address, target in calls + [(it, at(it).target(it)) for it in branches]:
        home = program.elf.holding(target)
        if home and home.flags & SHF_EXECINSTR and not home.is_slave_code:
            yield labels.function(address), labels.nearest(target)


def _slave_constructors(program: Program) -> Iterator[Call]:
    """The host's start-up code calls what these tables list."""
    for section in program.elf.sections:
        if section.name in (".init_array", ".ctors") and section.kind != SHT_NOBITS:
            for address in program.elf.addresses(section):
                if program.code.holds(address):
                    yield f"start-up ({section.name})", program.labels.function(address)
