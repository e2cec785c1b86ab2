"""Everything that is known of one program's slave code. Each fact is found when first asked for."""

from typing import Dict, Iterable, List, Sequence, Set, Tuple

from swlink.analysis.calls import CallGraph
from swlink.analysis.flow import Flow, Marks
from swlink.analysis.gp import GpFinder
from swlink.analysis.kernels import Entries, find_entries, is_type_info_method, uses_type_info
from swlink.analysis.loads import DISAGREES, Load, find_loads
from swlink.analysis.references import References, find_references
from swlink.analysis.routines import Routines
from swlink.analysis.values import FROM_GP, Sources, Value, gp_value
from swlink.elf.relocations import GPREL16, GPRELLOW, LITUSE, LITUSE_CALLS, LITUSE_DIVISION
from swlink.elf.symbols import STB_LOCAL, STT_OBJECT
from swlink.elf.unwind import handled_ranges
from swlink.opcodes.instruction import JUMP, OFFSET
from swlink.program.code import Listing
from swlink.program.program import Program
from swlink.system.lazy import lazy

# How many times a loop is taken to run.
_TRIPS = 32.0
_DEEPEST_HEAT, _UNREACHED = 12, _TRIPS**-12


class Facts:
    def __init__(self, program: Program, listing: Listing, kernel_names: Sequence[str] = ()):
        """`kernel_names` are symbols that the host will name once the aliases are in place."""
        self.program, self.listing, self.machine = program, listing, listing.machine
        self._kernel_names = kernel_names
        self.gps = GpFinder(program, listing)
        self.loads: List[Load] = find_loads(program, listing, self.gps)

    @lazy
    def load_at(self) -> Dict[int, Load]:
        return {load.site.address: load for load in self.loads}

    @lazy
    def named_at(self) -> Dict[int, Tuple[int, int]]:
        """The symbol and addend of each instruction that loads or completes an address."""
        rows = self.program.code.relocations([GPRELLOW, GPREL16])
        found = {address: (symbol, addend) for address, _, symbol, addend in rows}
        found.update((it.address, (it.symbol, it.addend)) for it in self.program.code.sites)
        return found

    @lazy
    def references(self) -> References:
        return find_references(self.program, self.listing, self.gps, self.loads)

    @lazy
    def flow(self) -> Flow:
        return Flow(self.listing, self._marks())

    @lazy
    def routines(self) -> Routines:
        return Routines(self.flow, self._sources, self._gp_at)

    @lazy
    def entries(self) -> Entries:
        symbols, program = self.program.symbols, self.program
        promised = {symbols.values[index] for index in symbols.named(self._kernel_names)}
        promised = set(filter(program.code.holds, promised))
        return find_entries(program, self.references, self.loads, min(self.gps.known), promised)

    @lazy
    def graph(self) -> CallGraph:
        targets = self.entries.pointer_targets | self._formed_without_relocations()
        targets &= self.flow.entries
        name, proxies = self.program.labels.function, self.entries.proxies
        own = {target for target in targets if not is_type_info_method(name(target))}
        graph = CallGraph(self.routines, own, proxies)
        if own != targets and any(uses_type_info(name(it)) for it in graph.reached(self.roots)):
            return CallGraph(self.routines, targets, proxies)
        return graph

    @lazy
    def roots(self) -> List[int]:
        """The kernels. In a file that has none, every global function counts as one."""
        kernels = self.entries.kernels
        return sorted(set(kernels).union(*kernels.values()) or self.flow.marks.named)

    @lazy
    def _entry_loop_depths(self) -> Dict[int, int]:
        by_family: Dict[int, int] = {}
        for entry, depth in self.graph.entry_loop_depths(self.roots).items():
            family = self.flow.family(entry)
            by_family[family] = max(depth, by_family.get(family, 0))
        return by_family

    @lazy
    def families_with_read_only_data(self) -> List[int]:
        program = self.program
        named = [(address, symbol) for address, (symbol, _) in self.named_at.items()]
        homes = {symbol: program.symbols.section(symbol) for symbol in {it for _, it in named}}
        wanted = {symbol for symbol, home in homes.items() if home and home.is_read_only_data}
        return sorted({self.flow.family(at) for at, symbol in named if symbol in wanted})

    def is_reached(self, address: int) -> bool:
        return self.flow.family(address) in self._entry_loop_depths

    def loop_depth(self, address: int) -> int:
        """With the loops around the calls that lead here."""
        outer = self._entry_loop_depths.get(self.flow.family(address), 0)
        return outer + self.routines.loop_depth(address)

    def heat(self, addresses: Iterable[int]) -> float:
        """A guess at how often these instructions run."""
        total = 0.0
        for address in addresses:
            outer = self._entry_loop_depths.get(self.flow.family(address))
            depth = (outer or 0) + self.routines.loop_depth(address)
            total += _TRIPS ** min(depth, _DEEPEST_HEAT) * (_UNREACHED if outer is None else 1)
        return total

    def _marks(self) -> Marks:
        program, references = self.program, self.references
        code, symbols = program.code, program.symbols
        callees, divisions = {}, set()
        for site, _, _, value, _ in self.loads:
            for address, kind, _, how in site.uses:
                is_call = kind == LITUSE and how in LITUSE_CALLS and code.holds(address)
                if is_call and how == LITUSE_DIVISION:
                    divisions.add(address)
                if is_call and value is not None and self.listing.at(address).kind == JUMP:
                    callees[address] = value
        named = {
            symbols.values[index]
            for index in program.layout.symbols
            if symbols.binding(index) != STB_LOCAL and symbols.kind(index) != STT_OBJECT
        }
        handled: List[int] = []
        for start, end in handled_ranges(program.elf):
            is_everything = start < code.start and end > code.end
            handled += [it.start for it in code.functions] if is_everything else [start]
        return Marks(
            set(filter(code.holds, named)),
            references.by_slave.union(references.by_data.values(), references.by_host),
            references.jump_tables,
            callees,
            divisions,
            list(filter(code.holds, handled)),
            self._cold_parts(),
        )

    def _cold_parts(self) -> Dict[int, List[int]]:
        symbols = self.program.symbols
        if b".cold" not in symbols.strings.data:
            return {}
        starts: Dict[bytes, List[int]] = {}
        for index in self.program.layout.symbols:
            function = self.program.code.function_at(symbols.values[index])
            if function and function.start == symbols.values[index]:
                starts.setdefault(symbols.raw_name(index), []).append(function.start)
        return {
            start: starts.get(name.partition(b".cold")[0], [])
            for name in starts
            if b".cold" in name
            for start in starts[name]
        }

    def _sources(self) -> Sources:
        code, elf = self.program.code, self.program.elf
        loaded = {
            # An index may bring an address that lies in no section back into one.
            site.address: Value(value, True, frozenset([site.address] if value >> 16 else ()))
            for site, _, _, value, problem in self.loads
            if value is not None
            and problem != DISAGREES
            and self.listing.at(site.address).writes
            and not value >> 63
        }
        makers = {address for address, *_ in code.relocations([GPRELLOW, GPREL16])}
        return Sources(
            loaded, makers, set(code.gp_pairs.values()) if elf.has_kept_relocations else None
        )

    def _gp_at(self, family: int) -> Value:
        gp = self.gps.at(family)
        return gp_value(gp or min(self.gps.known), is_exact=gp is not None)

    def _formed_without_relocations(self) -> Set[int]:
        """The functions whose address slave code works out from gp."""
        if self.program.code.has_relocations:
            return set()
        return {
            state[found.base].number + found.displacement
            for family in set(map(self.flow.family, self.flow.starts))
            for _, found, state in self.routines.values(family).walk()
            if found.kind == OFFSET and found.base in state and FROM_GP in state[found.base].origins
        }
