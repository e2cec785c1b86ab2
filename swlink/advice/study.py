"""All the advice on one program. Each part is worked out when first asked for."""

from typing import Container, Dict, Iterator, List, Optional, Sequence, Set

from swlink.advice import fit
from swlink.advice.accesses import AccessFinder, MainAccess
from swlink.advice.dma import CheckedTransfer, DmaChecker
from swlink.advice.findings import DMA, FIT, HEAP, HOLDS, UNDECIDED, WORDS, Finding
from swlink.advice.fit import Fit
from swlink.advice.hazards import find_hazards
from swlink.advice.heap import HEAP_FUNCTIONS, NOT_SEEN, Heap, measure_heap, wrong_frees
from swlink.advice.mistakes import Judge
from swlink.advice.naming import Namer
from swlink.advice.provenance import Provenances
from swlink.advice.reach import Reach, Usage
from swlink.advice.run import data
from swlink.advice.run.calls import Helpers, Run, StepLimits
from swlink.advice.run.statics import Statics
from swlink.advice.types.locals import Locals
from swlink.advice.types.model import Types
from swlink.analysis.facts import Facts
from swlink.names.demangle import plain_name
from swlink.opcodes import instruction as kinds
from swlink.opcodes import runtime
from swlink.program.program import UNDEFINED_DATA
from swlink.program.selection import declared
from swlink.system.console import first_few
from swlink.system.graphs import reachable
from swlink.system.lazy import lazy

# Reading this much debug information takes about as long as one step of the run.
_DEBUG_BYTES_A_STEP = 2
# A loop is followed several times.
_STEPS_A_WORD = 2


class Study:
    def __init__(self, facts: Facts, most_steps: Optional[int] = None) -> None:
        """Past `most_steps`, callees are no longer followed, and the heap is unknown."""
        self.facts, self.program, self._most_steps = facts, facts.program, most_steps
        self.declared_heaps = declared(self.program, self.program.job.heap)
        self.locals = Locals(self.program.debug, Types(self.program.debug), self._may_read_unit)
        self._statics = Statics(self.program)
        self._namer = Namer(facts, self._statics, self.locals)
        self._scalars: Dict[int, Set[int]] = {}

    @property
    def is_cut_short(self) -> bool:
        return "run" in vars(self) and self.run.is_cut_short

    @lazy
    def run(self) -> Run:
        helpers = Helpers(self._allocating, self._leading_to([*runtime.TRANSFERS, runtime.FREE]))
        return Run(self.facts, self._statics, helpers, self._scalar_words, self._limits())

    @lazy
    def reach(self) -> Reach:
        return Reach(self.facts, self.run.starts)

    @lazy
    def accesses(self) -> List[MainAccess]:
        return AccessFinder(self.facts, self.reach, self._provenances, self._namer).find()

    @lazy
    def transfers(self) -> List[CheckedTransfer]:
        """A program with no DMA does not pay for a run."""
        has_inline = self.facts.listing.where(lambda it: it.kind == kinds.DMA)
        if not has_inline and not self._reached_functions(runtime.TRANSFERS):
            return []
        return DmaChecker(self.facts, self.run, self.reach, self._judge, self._namer).check()

    @lazy
    def heaps(self) -> Dict[int, Heap]:
        """By kernel. A declared size stands for what has no bound, and is at least the rest."""
        heaps = self._found_heaps()
        for kernel in heaps.keys() & self.declared_heaps.keys():
            size = max(heaps[kernel].size, self.declared_heaps[kernel])
            heaps[kernel] = heaps[kernel]._replace(size=size, cause=None)
        # What a kernel is declared to keep is there when any other runs.
        kept = {
            it: heap.size for it, heap in heaps.items() if heap.leak and it in self.declared_heaps
        }
        total = sum(kept.values())
        return {
            it: heap._replace(size=heap.size + total - kept.get(it, 0))
            for it, heap in heaps.items()
        }

    @lazy
    def leak(self) -> Optional[int]:
        """An ldm_malloc whose block a kernel keeps, with no word from the user."""
        leaks = (heap.leak for it, heap in self.heaps.items() if it not in self.declared_heaps)
        return min(filter(None, leaks), default=None)

    @lazy
    def fits(self) -> List[Fit]:
        """The deepest stack first."""
        facts, kernels = self.facts, self.facts.entries.kernels
        is_in_ldm = not self.program.job.no_ldm_stack
        fits: Dict[int, Fit] = {}
        for stack in facts.kernel_stacks:
            least = stack
            if stack.stated:
                least = facts.least_stacks.of(stack.kernel, kernels[stack.kernel].proxies)
            # A project's own proxy is a kernel, and the function that it is given runs below it.
            called = [link.function for link in stack.chain if link.function in kernels]
            given = [
                it for it in called if kernels[it].is_taken and not kernels[it].is_only_launched
            ]
            for kernel in (stack.kernel, *given):
                own, heap = stack._replace(kernel=kernel), self.heaps[kernel]
                fits.setdefault(
                    kernel, Fit(self.program.ldm, is_in_ldm, own, least, heap, self.leak)
                )
        return list(fits.values())

    def mistakes(self) -> List[Finding]:
        """What a link warns of."""
        findings = fit.static_findings(self.program) + find_hazards(self.facts)
        for kernel_fit in self.fits:
            if kernel_fit.verdict == fit.DOES_NOT_FIT:
                findings += fit.fit_findings(self.facts, kernel_fit)
        return [*findings, *self._dma_findings(), *self._wrong_frees()]

    @lazy
    def findings(self) -> List[Finding]:
        """The answer to every question but those about types."""
        findings = self.mistakes()
        for kernel_fit in self.fits:
            if kernel_fit.verdict != fit.DOES_NOT_FIT:
                findings += fit.fit_findings(self.facts, kernel_fit)
        return [*findings, *self._unknown_words(), *self._foreign_data()]

    def for_each_kernel(self, finding: Finding, usage: Usage) -> List[Finding]:
        symbols = map(self.program.labels.function, self.reach.kernels(usage))
        return [finding._replace(kernel=symbol) for symbol in symbols] or [finding]

    def _found_heaps(self) -> Dict[int, Heap]:
        facts, kernels = self.facts, self.facts.entries.kernels
        # Another file may have an ldm_malloc. Until a stack is declared, that has the same doubt.
        may_allocate = any(it.does in runtime.ALLOCATORS for it in self.program.runtime.values())
        may_allocate |= bool(self.program.open_ends and facts.declared_stacks)
        is_all_seen = (
            not any(stack.doubts for stack in facts.kernel_stacks) and not facts.declared_stacks
        )
        if not may_allocate or (is_all_seen and not self._allocating):
            return dict.fromkeys(kernels, Heap())
        users = self.reach.leading_to(
            activation
            for activation in self.reach.usage
            if activation.may_allocate
            or any(it.function.does in HEAP_FUNCTIONS for it in activation.library_calls.values())
        )
        heaps = {
            kernel: measure_heap(self.run.starts[kernel], users, facts.graph.may_throw)
            for kernel in kernels
        }
        for kernel in self._allocating.intersection(kernels) if self.run.is_cut_short else ():
            heaps[kernel] = heaps[kernel]._replace(cause=NOT_SEEN, address=kernel)
        return heaps

    def _dma_findings(self) -> Iterator[Finding]:
        for transfer in self.transfers:
            is_right = not transfer.mistakes and not transfer.unchecked
            for finding in (
                [Finding(DMA, HOLDS, address=transfer.address)] if is_right else transfer.mistakes
            ):
                yield from self.for_each_kernel(finding, transfer.usage)

    def _wrong_frees(self) -> Iterator[Finding]:
        first, second = self.facts.machine.convention.arguments[:2]
        for activation in self.reach.usage if self._reached_functions([runtime.FREE]) else ():
            for address, call in activation.library_calls.items():
                for mistake in (
                    wrong_frees(call, first, second) if call.function.does == runtime.FREE else ()
                ):
                    finding = self._judge.finding(HEAP, activation, address, mistake)
                    if finding:
                        yield from self.for_each_kernel(finding, self.reach.usage[activation])

    def _unknown_words(self) -> Iterator[Finding]:
        """The vendor's runtime has words that no table knows, and nothing that a user could do."""
        facts, clean = self.facts, set(self.facts.entries.kernels)
        for entry, usage in sorted(self.reach.by_routine().items()):
            routine = facts.routines.at(entry)
            if (
                not routine.is_plain
                and routine.values.unknown_words
                and not facts.is_runtime(entry)
            ):
                address = min(routine.values.unknown_words)
                function = plain_name(self.program.labels.function(address))
                word = self.program.code.word(address)
                cause = f"a word that is not understood, {word:#010x} in {function}"
                fix = "it is taken to be no branch and no DMA; please report the word"
                yield from self.for_each_kernel(
                    Finding(WORDS, UNDECIDED, cause, fix, address=address), usage
                )
                clean.difference_update(self.reach.kernels(usage))
        yield from (Finding(WORDS, HOLDS, kernel=self.program.labels.function(it)) for it in clean)

    def _foreign_data(self) -> Iterator[Finding]:
        """The runtime's own few bytes, such as _MYID, are known to be small."""
        symbols, home = self.program.symbols, self.program.elf.named(UNDEFINED_DATA)
        used = set(self.facts.symbol_at.values()).intersection(
            symbols.inside([home]) if home else ()
        )
        names = sorted(
            plain_name(symbols.name(it)) for it in used if not runtime.is_its_data(symbols.name(it))
        )
        if names:
            cause = f"data that is in none of the files may take LDM: {first_few(names)}"
            yield Finding(FIT, UNDECIDED, cause, "add its object, or check the linked program")

    @lazy
    def _provenances(self) -> Provenances:
        return Provenances(self.facts, self.reach, self.run.launched)

    @lazy
    def _judge(self) -> Judge:
        return Judge(self.program, self.reach, self._provenances, self._namer)

    @lazy
    def _reached(self) -> Set[int]:
        return reachable(self.facts.roots, self.facts.graph.successors)

    def _reached_functions(self, does: Sequence[str]) -> List[int]:
        functions = self.program.runtime.items()
        return [entry for entry, it in functions if it.does in does and entry in self._reached]

    @lazy
    def _allocating(self) -> Set[int]:
        return self._leading_to(runtime.ALLOCATORS)

    def _leading_to(self, does: Sequence[str]) -> Set[int]:
        """The functions that reach one of the runtime's that does this."""
        goals = self._reached_functions(does)
        callers: Dict[int, List[int]] = {}
        for node in self._reached if goals else ():
            for callee in self.facts.graph.successors(node):
                callers.setdefault(callee, []).append(node)
        return reachable(goals, lambda node: callers.get(node, ()))

    def _limits(self) -> Optional[StepLimits]:
        """A run that cannot get to its end is not worth all its steps."""
        if self._most_steps is None:
            return None
        graph, known = self.facts.graph, self.program.known_functions
        own = reachable(self.facts.roots, lambda it: () if it in known else graph.successors(it))
        followed = filter(self.program.code.holds, own - known.keys())
        words = sum(len(self.facts.flow.part(entry)) for entry in followed)
        is_large = _STEPS_A_WORD * words > self._most_steps
        return StepLimits(
            self._most_steps // 20 if is_large else self._most_steps, 2 * self._most_steps
        )

    def _may_read_unit(self, size: int) -> bool:
        return self._most_steps is None or size <= _DEBUG_BYTES_A_STEP * self._most_steps

    def _scalar_words(self, region: data.Region) -> Container[int]:
        if region.kind != data.FRAME:
            return ()
        entry = region.key[0]
        if entry not in self._scalars:
            self._scalars[entry] = self._namer.scalar_words(self.facts.routines.at(entry))
        return self._scalars[entry]
