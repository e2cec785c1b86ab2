"""Structs that a kernel takes, and that the host lays out otherwise."""

from typing import Any, Dict, Iterator, List, NamedTuple, Optional, Tuple

from swlink.analysis.facts import Facts
from swlink.elf.image import SHF_EXECINSTR
from swlink.names.demangle import demangle, without_prefix
from swlink.program.dwarf import DAMAGED, has_dwarf, units_holding, with_dwarf
from swlink.program.structs import Member, Struct, structs_in, structs_taken


class Drift(NamedTuple):
    findings: List[str]
    # What could not be compared.
    notes: List[str]


def find_drift(facts: Facts) -> Drift:
    elf = facts.program.elf
    if not has_dwarf(elf):
        return Drift([], ["structs were not compared: compile both sides with -g"])
    return with_dwarf(elf, lambda dwarf: _compare_all(facts, dwarf)) or Drift([], [DAMAGED])


def _compare_all(facts: Facts, dwarf: Any) -> Drift:
    found, name = Drift([], []), facts.program.labels.function
    readable = demangle(map(name, facts.entries.kernels))
    known: Dict[int, Dict[str, Struct]] = {}

    def versions(units: List[Any], struct: str) -> List[Struct]:
        for unit in units:
            if unit.cu_offset not in known:
                known[unit.cu_offset] = structs_in(unit)
        return [known[it.cu_offset][struct] for it in units if struct in known[it.cu_offset]]

    for kernel in facts.entries.kernels:
        title = f"kernel {readable[name(kernel)]}"
        own = units_holding(dwarf, [kernel])
        launchers = units_holding(dwarf, facts.entries.by_host.get(kernel, ()))
        if not own:
            found.notes.append(f"{title}: its structs were not compared: compile it with -g")
        for unit in own:
            taken = structs_taken(unit, without_prefix(name(kernel)), kernel)
            # A `void *` may point to any struct of the kernel's file, but for the libraries'.
            candidates = structs_in(unit) if taken is None else taken
            for struct, slave in sorted(candidates.items()):
                if taken is None and struct.startswith(("_", "std::")):
                    continue
                hosts = versions(launchers, struct)
                if not hosts:
                    # Elsewhere another struct may bear the name, so one that agrees is enough.
                    hosts = versions(_host_units(facts, dwarf), struct)
                    hosts = hosts if all(_difference(it, slave) for it in hosts) else [slave]
                if not hosts and taken:
                    found.notes.append(f"{title}: no host code with -g has a struct {struct}")
                for difference in sorted({_difference(it, slave) or "" for it in hosts} - {""}):
                    found.findings.append(f"{title}: struct {struct} differs: {difference}")
    return found


def _host_units(facts: Facts, dwarf: Any) -> List[Any]:
    def is_host_code(address: int) -> bool:
        home = facts.program.elf.holding(address)
        return bool(home and home.flags & SHF_EXECINSTR and not home.is_slave_code)

    ranges = dwarf.get_aranges()
    starts = (
        [it.begin_addr for it in ranges.entries if is_host_code(it.begin_addr)] if ranges else []
    )
    return units_holding(dwarf, starts)


def _difference(host: Struct, slave: Struct) -> Optional[str]:
    """A member that only has another name is none."""
    on_host, on_slave = ({it.name: it for it in side.members} for side in (host, slave))
    has_moved = any(on_slave.get(it.name, it) != it for it in host.members)
    places, others = ([(it.offset, it.width) for it in side.members] for side in (host, slave))
    if host.size == slave.size and places == others and not has_moved:
        return None
    sizes = f"{host.size} bytes on the host, {slave.size} on the slave"
    last = host.members[-1].name if host.members else "none"
    member = next(
        _differing_members(on_host, on_slave), f"its last member, {last}, has another size"
    )
    return f"{sizes}; {member}"


def _differing_members(host: Dict[str, Member], slave: Dict[str, Member]) -> Iterator[str]:
    def place(bits: int) -> str:
        return f"byte {bits // 8}" + (f" bit {bits % 8}" if bits % 8 else "")

    def first_offset(name: str) -> Tuple[int, bool, str]:
        return (
            min(it[name].offset for it in (host, slave) if name in it),
            name in host and name in slave,
            name,
        )

    for name in sorted({*host, *slave}, key=first_offset):
        if name not in host or name not in slave:
            yield f"member {name} is on the {'host' if name in host else 'slave'} alone"
        elif host[name].offset != slave[name].offset:
            here, there = place(host[name].offset), place(slave[name].offset)
            yield f"member {name} is at {here} on the host, {there} on the slave"
        elif host[name].width != slave[name].width:
            widths = f"{host[name].width} bits on the host, {slave[name].width} on the slave"
            yield f"member {name} has {widths}"
