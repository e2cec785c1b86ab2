"""Calls between host and slave code. Such a program links, and dies when the job runs."""

from typing import Iterator, List, Tuple

from swlink.advice.findings import FAILS, HOLDS, SIDES, UNDECIDED, Finding
from swlink.analysis.facts import Facts
from swlink.elf import relocations as rela
from swlink.elf.image import SHF_EXECINSTR, SHT_NOBITS
from swlink.names.demangle import demangle
from swlink.opcodes.instruction import BRANCH, CALLEE_ADDRESS, CONDITIONAL
from swlink.program.program import Program
from swlink.system.console import first_few

# The symbols of a caller and its callee.
Crossing = Tuple[str, str]


def find_hazards(facts: Facts) -> List[Finding]:
    """A call of host code fails if a kernel reaches it. Whether host code runs is not known."""
    program, findings, unreached = facts.program, [], []
    for address, target in _calls_into_host(facts):
        crossing = program.labels.function(address), program.labels.nearest(target)
        home = program.elf.holding(target)
        if home and home.name == ".text" and facts.entries.kernels and facts.is_reached(address):
            findings.append(_into_host([crossing], FAILS)._replace(address=address))
        else:
            unreached.append(crossing)
    if unreached:
        findings.append(_into_host(unreached, UNDECIDED))
    into_slave = [*_calls_from_host(facts), *_slave_constructors(program)]
    if into_slave:
        cause = f"host code calls slave code, which its core cannot run: {_listed(into_slave)}"
        findings.append(Finding(SIDES, UNDECIDED, cause, "start a kernel with athread_spawn"))
    return findings or [Finding(SIDES, HOLDS)]


def _into_host(crossings: List[Crossing], status: str) -> Finding:
    cause = f"slave code calls host code, which its core cannot run: {_listed(crossings)}"
    return Finding(SIDES, status, cause, "compile the callee with -mslave")


def _listed(crossings: List[Crossing]) -> str:
    names = demangle((name for crossing in crossings for name in crossing), keep_prefix=True)
    return first_few([f"{names[one]} -> {names[other]}" for one, other in sorted(set(crossings))])


def _calls_into_host(facts: Facts) -> Iterator[Tuple[int, int]]:
    program, at = facts.program, facts.listing.at
    code, calls = program.code, []
    for load in facts.loads:
        value = load.value or program.named_value(load.kind, load.symbol, load.addend) or 0
        for address in () if code.holds(value) else load.addresses:
            # Without relocations, the address of code in $27 is all that there is to go by.
            is_guessed = not code.has_relocations and at(address).result == CALLEE_ADDRESS
            if is_guessed or address in code.calls_of_load:
                calls.append((address, value))
    if code.has_relocations:
        branches = [row[0] for row in code.relocations(rela.BRANCHES) if code.holds(row[0])]
        branches = [it for it in branches if at(it).kind in (BRANCH, CONDITIONAL)]
    else:
        # Tables in the code decode as branches too, but hardly to the start of a symbol.
        branches = facts.listing.where(lambda it: it.kind == BRANCH and it.writes)
        branches = [it for it in branches if program.labels.starts_symbol(at(it).target(it))]
    for address, target in calls + [(it, at(it).target(it)) for it in branches]:
        home = program.elf.holding(target)
        if home and home.flags & SHF_EXECINSTR and not home.is_slave_code:
            yield address, target


def _calls_from_host(facts: Facts) -> Iterator[Crossing]:
    program = facts.program
    takers = {it.address: it.symbol for it in facts.marks.code_mentions if it.is_in_host_code}
    for _, table, rows in rela.relocations_naming(program.elf, set(takers.values())):
        for row in rows:
            if table.offsets[row] in takers and table.calls(row):
                callee = program.symbols.name(table.symbols[row]) or "a static slave function"
                yield program.labels.nearest(table.offsets[row]), callee


def _slave_constructors(program: Program) -> Iterator[Crossing]:
    """The host's start-up code calls what these tables list."""
    for section in program.elf.sections:
        if section.name in (".init_array", ".ctors") and section.kind != SHT_NOBITS:
            for address in program.elf.addresses(section):
                if program.code.holds(address):
                    yield f"start-up ({section.name})", program.labels.function(address)
