"""The report's entries for kernels and for main-memory accesses."""

from typing import Any, Dict, List, NamedTuple, Optional

from swlink.analysis.accesses import Access, find_accesses
from swlink.analysis.facts import Facts
from swlink.analysis.loads import GOT
from swlink.analysis.stacks import Stack
from swlink.elf.symbols import STT_SECTION
from swlink.names.demangle import demangle
from swlink.program.dwarf import source_lines

Entry = Dict[str, Any]


class Kernels(NamedTuple):
    kernels: List[Entry]
    accesses: List[Entry]
    # By kernel: the own frame of each function on its deepest chain.
    frames: Dict[str, List[int]]
    warnings: List[str]


def describe_kernels(facts: Facts) -> Kernels:
    """The kernel with the hottest accesses first."""
    name, holding = facts.program.labels.function, facts.routines.holding
    stacks, accesses = list(facts.kernel_stacks), find_accesses(facts)
    by_family: Dict[int, List[int]] = {}
    for access in accesses:
        by_family.setdefault(holding(access.address).entry, []).append(access.address)
    reachers: Dict[int, List[str]] = {family: [] for family in by_family}
    heat: Dict[int, float] = {}
    for kernel, (proxies, _) in facts.entries.kernels.items():
        families = by_family.keys() & facts.graph.reached([kernel, *proxies])
        heat[kernel] = sum(facts.heat(by_family[family]) for family in sorted(families))
        for family in families:
            reachers[family].append(name(kernel))
    stacks.sort(key=lambda stack: -heat[stack.kernel])

    places = [access.address for access in accesses]
    places += [stack.doubts[0].doubt.address for stack in stacks if stack.doubts]
    sources, warnings = source_lines(facts.program.elf, [*places, *heat])
    readable = demangle(map(name, [*places, *heat]))
    return Kernels(
        [_kernel(facts, stack, readable, sources) for stack in stacks],
        [
            {
                "address": access.address,
                "function": name(access.address),
                "demangled": readable[name(access.address)],
                "kind": access.kind,
                "store": access.is_store,
                "symbol": _target(facts, access),
                "loop_depth": facts.entry_loop_depths.get(holding(access.address).entry, 0)
                + len(holding(access.address).loops_around(access.address)),
                "kernels": reachers[holding(access.address).entry],
                "source": sources.get(access.address),
            }
            for access in accesses
        ],
        {name(it.kernel): [link.size for link in it.chain] for it in stacks},
        # The vendor's libraries have damaged units, about which nobody can do anything.
        [] if heat and heat.keys() <= sources.keys() else warnings,
    )


def _kernel(facts: Facts, stack: Stack, readable: Dict[str, str], sources: Dict[int, str]) -> Entry:
    name, unbounded = facts.program.labels.function, None
    if stack.doubts:
        address, (reason, _) = stack.doubts[0].doubt
        unbounded = f"{reason} in {readable[name(address)]} at {sources.get(address, hex(address))}"
    return {
        "function": name(stack.kernel),
        "demangled": readable[name(stack.kernel)],
        "stack_bytes": None if unbounded else stack.size,
        "stack_at_least": stack.size,
        "unbounded": unbounded,
        "chain": [facts.program.labels.entry(link.function) for link in stack.chain],
    }


def _target(facts: Facts, access: Access) -> Optional[str]:
    program = facts.program
    for origin in [access.address] if access.kind == GOT else access.origins:
        symbol = facts.symbol_at.get(origin)
        if symbol and program.symbols.kind(symbol) != STT_SECTION:
            name = program.symbols.name(symbol)
            if not name.startswith((".", "$")):
                return name
    return program.labels.symbol(access.target) if access.target else None
