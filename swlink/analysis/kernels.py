"""The kernels: the slave functions whose address the host takes."""

import re
from typing import Dict, List, NamedTuple, Set, Tuple

from swlink.analysis.loads import Load
from swlink.analysis.references import References, gp_relative
from swlink.elf.relocations import GPREL16, GPRELHIGH, GPRELLOW, relocations_naming
from swlink.elf.symbols import STB_LOCAL
from swlink.names.demangle import PREFIX, demangle
from swlink.names.launches import is_proxy, launched_type
from swlink.program.program import Program

# The vendor's runtime starts these itself.
_RUNTIME = re.compile(r"slave_(start|\w*Waiting_For_Task\w*|_MPE_\w+)")
_TYPE_INFO = re.compile(r"slave__ZNK?(10__cxxabiv1\d+__\w+|St9)type_info")
_TYPE_INFO_USERS = (
    "slave___dynamic_cast",
    "slave___gxx_personality",
    "slave___cxa_call_unexpected",
)


class Entries(NamedTuple):
    # Each user's kernel, with the proxies that may start it.
    kernels: Dict[int, List[int]]
    runtime: Set[int]
    proxies: Set[int]
    # What a call through a pointer may reach.
    pointer_targets: Set[int]


def find_entries(
    program: Program, references: References, loads: List[Load], gp: int, promised: Set[int]
) -> Entries:
    """`promised` are functions that the host will name once the aliases are in place."""
    name = program.labels.function
    in_host_data = _held_for_the_host(program, references, loads, gp)
    taken = promised.union(references.by_host, map(references.by_data.__getitem__, in_host_data))
    held = references.by_slave.union(references.by_data.values())
    proxies = {entry for entry in taken | held if is_proxy(name(entry))}
    runtime = {entry for entry in taken if _RUNTIME.fullmatch(name(entry))}
    users = [] if program.is_stripped else sorted(taken - proxies - runtime)
    typed, passed = _match_proxies(
        program, [it for it in users if it not in references.launched], proxies
    )
    # The host may hand a function to a kernel, to be called there.
    started = (
        references.launched.union(it for it in typed if typed[it] and "_Z" in name(it)) - passed
    )
    in_slave_data = {it for at, it in references.by_data.items() if at not in in_host_data}
    targets = references.by_slave | ((in_slave_data | set(users)) - started)
    kernels = {entry: typed.get(entry, []) for entry in users}
    return Entries(kernels, runtime, proxies, targets - proxies - runtime)


def is_type_info_method(symbol: str) -> bool:
    """Every virtual class links these in, but only the C++ runtime calls them."""
    return bool(_TYPE_INFO.match(symbol))


def uses_type_info(symbol: str) -> bool:
    return is_type_info_method(symbol) or symbol.startswith(_TYPE_INFO_USERS)


def _match_proxies(
    program: Program, kernels: List[int], proxies: Set[int]
) -> Tuple[Dict[int, List[int]], Set[int]]:
    """By parameter list: each kernel's proxies, and the kernels that fit a pointer parameter.

    An extern "C" name shows no parameters, so any proxy may be its own.
    """
    if not proxies:
        return {}, set()
    symbols = program.symbols
    named = [(at, symbols.name(n)) for n, at in enumerate(symbols.values) if at in proxies]
    own_names = {kernel: program.labels.function(kernel) for kernel in kernels}
    readable = demangle([*(name for _, name in named), *own_names.values()])
    lists = {(at, launched_type(readable[name]).partition("(")[2]) for at, name in named}
    passed = {
        kernel
        for kernel, name in own_names.items()
        if any(f")({readable[name].partition('(')[2]}" in parameters for _, parameters in lists)
    }
    matched = {
        kernel: sorted(
            {
                proxy
                for proxy, parameters in lists
                if "(" not in readable[name]
                or (parameters and readable[name].endswith("(" + parameters))
            }
            # A template's name spells its parameters by their numbers.
            or (proxies if readable[name].partition("(")[0].endswith(">") else ())
        )
        for kernel, name in own_names.items()
    }
    return matched, passed


def _held_for_the_host(
    program: Program, references: References, loads: List[Load], gp: int
) -> Set[int]:
    """The words of data in a host's table of kernels, and not in a slave's vtable or the like."""
    if not references.by_data or not program.elf.has_kept_relocations:
        return set()
    labels, symbols = program.labels, program.symbols
    rows = program.code.relocations([GPRELHIGH, GPRELLOW, GPREL16])
    formed = {gp + distance for _, distance in gp_relative(program, rows)}
    formed.update(load.value for load in loads if load.value)
    used_by_slave = set(map(labels.holding, formed))
    holders = {
        address: label
        for address, label in zip(references.by_data, map(labels.holding, references.by_data))
        if label
        and label not in used_by_slave
        and labels.starts_symbol(references.by_data[address])
    }
    wanted = {label.symbol for label in holders.values()}
    named_outside = {
        table.symbols[row]
        for _, table, numbers in relocations_naming(program.elf, wanted, skip_slave_code=True)
        for row in numbers
    }

    def is_hosts(symbol: int) -> bool:
        name = symbols.name(symbol)
        if name.startswith(PREFIX) or "swlink_visible_" in name:
            return False
        return symbols.binding(symbol) == STB_LOCAL or symbol in named_outside

    return {address for address, label in holders.items() if is_hosts(label.symbol)}
