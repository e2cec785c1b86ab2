"""What each slave function is whose address the host's code, or any data, holds."""

import re
from typing import Dict, List, NamedTuple, Optional, Set

from swlink.analysis.gp import GpFinder
from swlink.analysis.host_tables import in_host_tables
from swlink.analysis.launches import Launches
from swlink.analysis.loads import Load
from swlink.analysis.marks import Marks
from swlink.elf.image import SHF_EXECINSTR, SHT_NOBITS
from swlink.elf.symbols import STB_LOCAL
from swlink.names.launches import VISIBLE_MARK, is_proxy
from swlink.opcodes.instruction import GP, LOAD
from swlink.program.program import Program

KERNEL = "kernel"  # `athread_spawn(add, &pack)`
PROXY = "proxy"  # `swlink::launch<...>`, which unpacks the arguments of a typed launch
RUNTIME = "runtime"  # `slave_Array0_Waiting_For_Task`, which the vendor's runtime starts itself
CALLBACK = "callback"  # a method in a slave's vtable, which only slave code calls
_RUNTIME = re.compile(r"slave_(\w*Waiting_For_Task\w*|_MPE_\w+|crts_slave_\w*init\w*)")
_RUNTIME_START = "slave_start"


class Kernel(NamedTuple):
    # Those that may start it.
    proxies: List[int]
    # Whether the host may also start it with no proxy.
    is_direct: bool = True
    # Whether the host is seen to take it. In objects, a function may only be presumed to be one.
    is_taken: bool = True
    # Whether each use of its address is a launch. If not, it may be for another kernel to call.
    is_only_launched: bool = True


class Entries(NamedTuple):
    kernels: Dict[int, Kernel]
    runtime: Set[int]
    # What slave code may find in a pointer without taking its address itself. A kernel may be one.
    callbacks: Set[int]
    # The host instructions that take each address.
    by_host: Dict[int, List[int]]


def find_entries(
    program: Program, marks: Marks, gps: GpFinder, loads: List[Load], promised: Set[int]
) -> Entries:
    """`promised` are functions that the host will name once the aliases are in place."""
    holders = _Holders(program, marks, gps, loads)
    functions = sorted(promised.union(holders.by_host, holders.in_data.values()))
    roles = {it: holders.role(it, is_promised=it in promised) for it in functions}
    proxies = [function for function in functions if roles[function] == PROXY]
    kernels, callbacks = {}, set(program.open_ends)
    for function, role in roles.items():
        is_handed_on = role in (KERNEL, CALLBACK) and holders.is_handed_on(function)
        if is_handed_on:
            callbacks.add(function)
        if role == KERNEL and not program.is_stripped:
            kernels[function] = holders.kernel(function, proxies, is_handed_on)
    runtime = {function for function in functions if roles[function] == RUNTIME}
    return Entries(kernels, runtime, callbacks, holders.by_host)


class _Holders:
    """Of slave functions' addresses."""

    def __init__(self, program: Program, marks: Marks, gps: GpFinder, loads: List[Load]) -> None:
        self._program = program
        self.by_host: Dict[int, List[int]] = {}
        # By the address of the word.
        self.in_data: Dict[int, int] = {}
        for target, holders in marks.holders.items():
            for holder in holders:
                home = program.elf.holding(holder)
                if home and not home.flags & SHF_EXECINSTR:
                    self.in_data[holder] = target
                elif home and not home.is_slave_code:
                    self.by_host.setdefault(target, []).append(holder)
        if not marks.has_relocations:
            self.by_host = {target: [] for target in _loaded_by_host(program, gps, loads)}
        self._taken = in_host_tables(program, marks, self.in_data).union(self.by_host)
        self._launchers = _launchers(program, marks, gps, self.by_host)
        # Nothing reads what ATHREAD_VISIBLE defines.
        self._in_read_data = {
            target
            for word, target in self.in_data.items()
            if VISIBLE_MARK not in (program.labels.symbol(word) or "")
        }

    def role(self, function: int, is_promised: bool) -> str:
        labels = self._program.labels
        is_label = self._program.code.function_at(function) and not labels.starts_symbol(function)
        if is_proxy(labels.function(function)):
            return PROXY
        if is_label or not (is_promised or function in self._taken):
            return CALLBACK
        is_launched = self._launchers.get(function) is not None
        return RUNTIME if not is_launched and self._is_the_runtimes(function) else KERNEL

    def is_handed_on(self, function: int) -> bool:
        """Whether its address may get to slave code: any use but a launch may do that."""
        if function in self._in_read_data:
            return True
        return function in self.by_host and self._launchers.get(function) is None

    def kernel(self, function: int, proxies: List[int], is_handed_on: bool) -> Kernel:
        """A typed launcher names its own proxy. Where the launch is not seen, it may be any."""
        launchers, is_taken = self._launchers.get(function), function in self._taken
        if launchers is None or is_handed_on:
            return Kernel(proxies, True, is_taken, is_only_launched=launchers is not None)
        own = sorted(set(filter(None, launchers)))
        return Kernel(own, None in launchers, is_taken)

    def _is_the_runtimes(self, function: int) -> bool:
        """Users call functions `start` too: the runtime's is global, and comes with the others."""
        name, symbols = self._program.labels.function, self._program.symbols
        if name(function) != _RUNTIME_START:
            return bool(_RUNTIME.fullmatch(name(function)))
        starts = (it for it in symbols.named([_RUNTIME_START]) if symbols.binding(it) != STB_LOCAL)
        is_global = any(symbols.values[start] == function for start in starts)
        return is_global and any(_RUNTIME.fullmatch(name(other)) for other in self._taken)


def _launchers(
    program: Program, marks: Marks, gps: GpFinder, by_host: Dict[int, List[int]]
) -> Dict[int, Optional[Set[Optional[int]]]]:
    """For each address that host code takes, its proxies, or None if it is not only launched."""
    mentions = {it.address: it for it in marks.code_mentions if it.is_in_host_code}
    if not mentions:
        return {}
    proxies = {it: at for it, at in by_host.items() if is_proxy(program.labels.function(it))}
    launches = Launches(program, marks.mentions, gps, proxies)
    launchers: Dict[int, Optional[Set[Optional[int]]]] = {}
    for target, holders in by_host.items():
        each = [launches.proxies(mentions[holder]) for holder in holders]
        launchers[target] = None if None in each else set().union(*filter(None, each))
    return launchers


def _loaded_by_host(program: Program, gps: GpFinder, loads: List[Load]) -> Set[int]:
    """Without relocations: the GOT's entries that start a function, if not slave code's alone."""
    elf, machine = program.elf, program.machine
    starts = {function.start for function in program.code.functions}
    entries = {
        program.got_start + 8 * number: value
        for number, value in enumerate(program.got)
        if value in starts or (not starts and program.code.holds(value))
    }
    by_slave = {load.value for load in loads}
    if not gps.only or not machine or by_slave.isdisjoint(entries.values()):
        return set(entries.values())
    host = [it for it in elf.sections if it.flags & SHF_EXECINSTR and not it.is_slave_code]
    words = set().union(*(elf.words(section) for section in host if section.kind != SHT_NOBITS))
    # Only a word that has the entry's distance in its low half can load it.
    wanted = {place - gps.only & 0xFFFF for place in entries}
    reads = (machine.host_decoded[word] for word in words if word & 0xFFFF in wanted)
    loaded = {gps.only + it.displacement for it in reads if it.kind == LOAD and it.base == GP}
    return {value for place, value in entries.items() if value not in by_slave or place in loaded}
