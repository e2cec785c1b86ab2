"""The kernels: the slave functions whose address the host takes."""

import re
from typing import Dict, List, NamedTuple, Optional, Set

from swlink.analysis.gp import GpFinder
from swlink.analysis.host_tables import in_host_tables
from swlink.analysis.launches import Launches
from swlink.analysis.loads import Load
from swlink.analysis.marks import Marks
from swlink.elf import relocations as rela
from swlink.elf.image import SHF_EXECINSTR, SHT_NOBITS
from swlink.elf.symbols import STB_LOCAL
from swlink.names.launches import TYPED_LAUNCHER, VISIBLE_MARK, is_proxy
from swlink.opcodes.instruction import GP, LOAD
from swlink.program.program import Program

# The vendor's runtime starts these itself.
_RUNTIME = re.compile(r"slave_(\w*Waiting_For_Task\w*|_MPE_\w+)")
_RUNTIME_START = "slave_start"


class Kernel(NamedTuple):
    # Those that may start it.
    proxies: List[int]
    # Whether the host may also start it with no proxy.
    is_direct: bool = True


class Entries(NamedTuple):
    kernels: Dict[int, Kernel]
    # Those that the host is seen to take.
    taken: Set[int]
    runtime: Set[int]
    # The code addresses that data holds, or that the host may hand to slave code.
    handed: Set[int]
    # The host instructions that take each address.
    by_host: Dict[int, List[int]]


def find_entries(
    program: Program, marks: Marks, gps: GpFinder, loads: List[Load], promised: Set[int]
) -> Entries:
    """`promised` are functions that the host will name once the aliases are in place."""
    name, labels = program.labels.function, program.labels
    by_host: Dict[int, List[int]] = {}
    in_data: Dict[int, int] = {}
    for target, holders in marks.holders.items():
        for holder in holders:
            home = program.elf.holding(holder)
            if home and not home.flags & SHF_EXECINSTR:
                in_data[holder] = target
            elif home and not home.is_slave_code:
                by_host.setdefault(target, []).append(holder)
    if not marks.has_relocations:
        by_host = {target: [] for target in _loaded_by_host(program, gps, loads)}
    launchers = _launchers(program, marks, by_host)
    seen = in_host_tables(program, marks, in_data).union(by_host)
    taken = promised | seen
    taken -= {it for it in taken if program.code.function_at(it) and not labels.starts_symbol(it)}
    proxies = {it for it in taken.union(in_data.values()) if is_proxy(name(it))}
    runtime = _of_the_runtime(program, {it for it in taken if launchers.get(it) is None})
    # Nothing reads what ATHREAD_VISIBLE defines.
    held = {it for at, it in in_data.items() if VISIBLE_MARK not in (labels.symbol(at) or "")}
    handed = held.union(it for it in by_host if launchers.get(it) is None) - proxies - runtime
    kernels = {
        entry: _kernel(program, None if entry in handed else launchers.get(entry), proxies, by_host)
        for entry in ([] if program.is_stripped else sorted(taken - proxies - runtime))
    }
    return Entries(kernels, seen, runtime, handed | program.open_ends, by_host)


def _of_the_runtime(program: Program, taken: Set[int]) -> Set[int]:
    """Users call functions `start` too: the runtime's is global, and comes with the others."""
    symbols = program.symbols
    found = {it for it in taken if _RUNTIME.fullmatch(program.labels.function(it))}
    starts = symbols.named([_RUNTIME_START] if found else [])
    return found | taken & {symbols.values[it] for it in starts if symbols.binding(it) != STB_LOCAL}


def _launchers(
    program: Program, marks: Marks, by_host: Dict[int, List[int]]
) -> Dict[int, Optional[Set[int]]]:
    """For each address that host code takes, its launchers, or None if it has any other use."""
    found: Dict[int, Optional[Set[int]]] = {}
    mentions = {it.address: it for it in marks.code_mentions if it.is_in_host_code}
    launches = (
        Launches(program, marks.mentions, range(min(mentions), max(mentions))) if mentions else None
    )
    for target, holders in by_host.items() if launches else ():
        each = [launches.launchers(mentions[it]) for it in holders if launches]
        found[target] = None if None in each else set().union(*filter(None, each))
    return found


def _kernel(
    program: Program,
    launchers: Optional[Set[int]],
    proxies: Set[int],
    by_host: Dict[int, List[int]],
) -> Kernel:
    """A typed launcher names its own proxy. Where the launch is not seen, it may be any."""
    if launchers is None:
        return Kernel(sorted(proxies))
    symbols, own = program.symbols, set()
    typed = [it for it in launchers if symbols.name(it).startswith(TYPED_LAUNCHER)]
    for launcher in typed:
        body = range(symbols.values[launcher], symbols.values[launcher] + symbols.sizes[launcher])
        own |= {it for it in proxies if any(at in body for at in by_host.get(it, ()))} or proxies
    return Kernel(sorted(own), is_direct=len(typed) < len(launchers) or not own)


def _loaded_by_host(program: Program, gps: GpFinder, loads: List[Load]) -> Set[int]:
    """Without relocations: the GOT's entries that start a function, if not slave code's alone."""
    elf, machine = program.elf, program.machine
    host = [it for it in elf.sections if it.flags & SHF_EXECINSTR and not it.is_slave_code]
    words = set().union(*(elf.words(it) for it in host if it.kind != SHT_NOBITS))
    starts = {function.start for function in program.code.functions}
    entries = {
        program.got_start + 8 * number: value
        for number, value in enumerate(program.got)
        if value in starts or (not starts and program.code.holds(value))
    }
    read = [machine.host_decoded[word] for word in words] if machine and entries else []
    distances = {it.displacement for it in read if (it.kind, it.base) == (LOAD, GP)}
    by_slave = {load.value for load in loads}
    return {
        value
        for place, value in entries.items()
        if value not in by_slave or not gps.only or place - gps.only in distances
    }


def calls_from_host(program: Program, marks: Marks) -> Dict[int, int]:
    """The symbol that each host instruction names, if it calls slave code."""
    found = {it.address: it.symbol for it in marks.code_mentions if it.is_in_host_code}
    calls = {}
    for _, table, rows in rela.relocations_naming(program.elf, set(found.values())):
        for row in rows:
            if table.offsets[row] in found and table.calls(row):
                calls[table.offsets[row]] = table.symbols[row]
    return calls
