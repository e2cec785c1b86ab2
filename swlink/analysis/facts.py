"""Everything that is known of one program's slave code. Each fact is found when first asked for."""

from typing import Dict, Iterable, List, Optional, Sequence, Set

from swlink.analysis.calls import CallGraph, build_graph
from swlink.analysis.escapes import Uses
from swlink.analysis.extents import Extents
from swlink.analysis.flow import Flow
from swlink.analysis.gp import GpFinder
from swlink.analysis.kernels import Entries, find_entries
from swlink.analysis.loads import Load, find_loads
from swlink.analysis.marks import Marks
from swlink.analysis.routines import Routine, Routines
from swlink.analysis.stacks import Stack, Stacks
from swlink.elf.relocations import GPREL16, GPRELLOW, LITERAL
from swlink.opcodes.runtime import is_reserved
from swlink.program.code import Listing
from swlink.program.program import Program
from swlink.program.selection import declared, require_known
from swlink.system.lazy import lazy

# How many times a loop is taken to run.
_TRIPS = 32.0
_DEEPEST_HEAT, _UNREACHED = 12, _TRIPS**-12


class Facts:
    def __init__(
        self,
        program: Program,
        listing: Listing,
        kernel_names: Sequence[str] = (),
    ) -> None:
        """`kernel_names` count as kernels, though the host does not name them yet."""
        self.program, self.listing, self.machine = program, listing, listing.machine
        self.kernel_names = kernel_names
        self.declared_stacks = declared(program, program.job.stack)
        self.gps = GpFinder(program, listing)
        self.loads: List[Load] = find_loads(program, listing, self.gps)
        self.marks = Marks(program, listing, self.gps, self.loads)
        self.flow = Flow(listing, self.marks)
        self.routines = Routines(self.flow)
        self._uses: Dict[int, Uses] = {}

    @lazy
    def load_at(self) -> Dict[int, Load]:
        return {address: load for load in self.loads for address in load.addresses}

    @lazy
    def symbol_at(self) -> Dict[int, int]:
        """The symbol that each relocated instruction names."""
        symbols = {address: symbol for address, _, symbol, _ in self.program.code.relocations()}
        symbols.update({address: load.symbol for load in self.loads for address in load.addresses})
        return symbols

    @lazy
    def read_only_sites(self) -> Set[int]:
        """The instructions that load or complete an address of read-only data."""
        code, symbols = self.program.code, self.program.symbols
        named = [(it[0], it[2]) for it in code.relocations([GPRELLOW, GPREL16])]
        named += ((at, it.symbol) for it in self.loads if it.kind == LITERAL for at in it.addresses)
        homes = {symbol: symbols.home(symbol) for symbol in {it for _, it in named}}
        wanted = {symbol for symbol, home in homes.items() if home and home.is_read_only_data}
        return {address for address, symbol in named if symbol in wanted}

    @lazy
    def extents(self) -> Extents:
        return Extents(self.program, self.marks.mentions)

    def uses(self, routine: Routine) -> Uses:
        if routine.entry not in self._uses:
            liveness = self.routines.liveness
            self._uses[routine.entry] = Uses(routine, self.flow, liveness, self.read_only_sites)
        return self._uses[routine.entry]

    @lazy
    def entries(self) -> Entries:
        symbols, program = self.program.symbols, self.program
        promised = {symbols.values[index] for index in symbols.named(self.kernel_names)}
        promised = set(filter(program.code.holds, promised))
        return find_entries(program, self.marks, self.gps, self.loads, promised)

    @lazy
    def roots(self) -> List[int]:
        """The kernels and their proxies. In a file with none, every global function counts."""
        kernels = self.entries.kernels
        roots = set(kernels).union(*(kernel.proxies for kernel in kernels.values()))
        return sorted(roots or filter(self.program.code.holds, self.marks.named))

    @lazy
    def graph(self) -> CallGraph:
        name = self.program.labels.function
        return build_graph(self.routines, name, self.roots, self.entries, self.allowances.keys())

    @lazy
    def named_graph(self) -> CallGraph:
        """With no call through a pointer followed, and no function closed."""
        return CallGraph(self.routines, self.program.labels.function)

    @lazy
    def allowances(self) -> Dict[int, int]:
        """The stack of each function of the runtime whose code is missing, or has no bound."""
        allowances = {}
        for entry, function in self.program.runtime.items():
            allowance = function.stack_allowance(self.machine.name)
            if allowance and self._named_stacks.of(entry).doubts:
                allowances[entry] = allowance
        return allowances

    @lazy
    def stacks(self) -> Stacks:
        """With what the user has declared, and the allowances."""
        return self._stacks_with({**self.allowances, **self.declared_stacks})

    @lazy
    def least_stacks(self) -> Stacks:
        """An allowance proves no need, so it is left out."""
        if not self.allowances:
            return self.stacks
        return self._stacks_with({**dict.fromkeys(self.allowances, 0), **self.declared_stacks})

    @lazy
    def kernel_stacks(self) -> List[Stack]:
        """The deepest first."""
        kernels = self.entries.kernels
        stacks = (self.stacks.of(entry, kernel.proxies) for entry, kernel in kernels.items())
        return sorted(stacks, key=lambda stack: (-stack.size, stack.kernel))

    def _stacks_with(self, stated: Dict[int, int]) -> Stacks:
        """No need is less than what the function's own frame and its named callees take."""
        proved = self._named_stacks.of
        return Stacks(self.graph, {it: max(size, proved(it).size) for it, size in stated.items()})

    @lazy
    def _named_stacks(self) -> Stacks:
        return Stacks(self.named_graph)

    @lazy
    def entry_loop_depths(self) -> Dict[int, int]:
        """For each routine that a kernel reaches, the loops around the calls that lead to it."""
        return self.graph.entry_loop_depths(self.roots)

    def require_stated_names(self) -> None:
        """Not in a link's first round, which may lack a function that the last has."""
        job = self.program.job
        stacks, heaps = (
            [it.name for it in each if not it.is_remembered] for each in (job.stack, job.heap)
        )
        if not stacks and not heaps:
            return
        functions = self.program.function_addresses
        kernels = self.entries.kernels.keys()
        kernel_names = [name for name in functions if not kernels.isdisjoint(functions[name])]
        require_known("--stack", stacks, "slave function", functions)
        require_known("--heap", heaps, "kernel", kernel_names)

    def is_runtime(self, entry: int) -> bool:
        """Whether a routine is the vendor's or the compiler's, and not the user's."""
        return entry in self.program.runtime or is_reserved(self.program.labels.function(entry))

    def is_reached(self, address: int) -> bool:
        return self._reached_routine(address) is not None

    def heat(self, addresses: Iterable[int]) -> float:
        """A guess at how often these instructions run."""
        total = 0.0
        for address in addresses:
            routine = self._reached_routine(address)
            if routine:
                depth = self.entry_loop_depths[routine.entry] + len(routine.loops_around(address))
                total += _TRIPS ** min(depth, _DEEPEST_HEAT)
            else:
                total += _UNREACHED
        return total

    def _reached_routine(self, address: int) -> Optional[Routine]:
        """One that no kernel reaches is not analysed for this."""
        entry = self.flow.part(address).start
        entry = self.routines.holding(address).entry if entry in self.marks.cold else entry
        return self.routines.at(entry) if entry in self.entry_loop_depths else None


def facts_of(program: Program, kernel_names: Sequence[str] = ()) -> Optional[Facts]:
    """None where no opcode model fits the program."""
    return Facts(program, program.listing, kernel_names) if program.listing else None
