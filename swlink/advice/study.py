"""All the advice on one program. Each part is worked out when first asked for."""

from typing import Dict, Iterator, List, Optional

from swlink.advice import fit, heap, unseen
from swlink.advice.accesses import AccessFinder, MainAccess
from swlink.advice.dma import CheckedTransfer, DmaChecker
from swlink.advice.findings import DMA, HEAP, HOLDS, Finding
from swlink.advice.hazards import find_hazards
from swlink.advice.mistakes import Judge
from swlink.advice.naming import Namer
from swlink.advice.peak import Peaks
from swlink.advice.provenance import Provenances
from swlink.advice.reach import Reach
from swlink.advice.run import data
from swlink.advice.run.calls import Run
from swlink.advice.run.memory import Layout
from swlink.advice.run.scope import RunScope
from swlink.advice.run.statics import Statics
from swlink.advice.types.locals import Locals
from swlink.advice.types.model import Types
from swlink.analysis.facts import Facts
from swlink.opcodes import instruction as kinds
from swlink.opcodes import runtime
from swlink.program.selection import declared
from swlink.system.lazy import lazy

# Reading this much debug information takes about as long as one step of the run.
_DEBUG_BYTES_A_STEP = 2


class Study:
    def __init__(self, facts: Facts, most_steps: Optional[int] = None) -> None:
        """Past `most_steps`, callees are no longer followed, and the heap is unknown."""
        self.facts, self.program, self._most_steps = facts, facts.program, most_steps
        self.scope = RunScope(facts, most_steps)
        self.declared_heaps = declared(self.program, self.program.job.heap)
        self.locals = Locals(self.program.debug, Types(self.program.debug), self._may_read_unit)
        self._statics = Statics(self.program)
        self._namer = Namer(facts, self._statics, self.locals)
        self._layouts: Dict[int, Layout] = {}

    @lazy
    def run(self) -> Run:
        return Run(self.facts, self.scope, self._statics, self._layout)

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
        if not has_inline and not self.scope.reached_functions(runtime.TRANSFERS):
            return []
        return DmaChecker(self.facts, self.run, self.reach, self._judge, self._namer).check()

    @lazy
    def heaps(self) -> Dict[int, heap.Heap]:
        """By kernel."""
        heaps = dict.fromkeys(self.facts.entries.kernels, heap.Heap())
        if self._may_use_the_heap():
            heaps = heap.measure_heaps(self.facts, self.scope, self.run, self.reach)
        return heap.with_declared(heaps, self.declared_heaps)

    @lazy
    def leak(self) -> Optional[int]:
        """An ldm_malloc whose block a kernel keeps, with no word from the user."""
        undeclared = self.heaps.keys() - self.declared_heaps.keys()
        return min(filter(None, (self.heaps[kernel].leak for kernel in undeclared)), default=None)

    @lazy
    def fits(self) -> List[fit.Fit]:
        fits = fit.find_fits(self.facts, self.heaps, self.leak)
        return [self._with_peak(it) if it.least > it.ldm.capacity else it for it in fits]

    def mistakes(self) -> List[Finding]:
        """What a link warns of, among answers that hold."""
        findings = fit.static_findings(self.program) + find_hazards(self.facts)
        findings += filter(None, (fit.overflow(self.program, it) for it in self.fits))
        return [*findings, *self._dma_findings(), *self._wrong_frees()]

    @lazy
    def findings(self) -> List[Finding]:
        """The answer to every question but those about types."""
        findings = self.mistakes()
        for kernel_fit in self.fits:
            findings += fit.open_questions(self.facts, kernel_fit)
        findings += unseen.unknown_words(self.facts, self.reach)
        return [*findings, *unseen.foreign_data(self.facts)]

    def _with_peak(self, too_large: fit.Fit) -> fit.Fit:
        """Nothing tells when a declared heap is held."""
        kernel = too_large.stack.kernel
        if not too_large.is_stack_in_ldm or kernel in self.declared_heaps:
            return too_large
        # A project's own proxy is a kernel too, and heads the chain.
        heads = {kernel, too_large.stack.chain[0].function} & self.run.starts.keys()
        peaks = Peaks(self.facts, too_large.heap)
        needs = [peaks.of(start) for head in heads for start in self.run.starts[head]]
        return too_large._replace(peak=max([too_large.heap.least, *needs]))

    def _may_use_the_heap(self) -> bool:
        facts = self.facts
        has_allocator = any(it.does in runtime.ALLOCATORS for it in self.program.runtime.values())
        # Another file may have one. Until a stack is declared, the stack has the same doubt.
        if not has_allocator and not (self.program.open_ends and facts.declared_stacks):
            return False
        has_unseen_calls = facts.declared_stacks or any(it.doubts for it in facts.kernel_stacks)
        return bool(has_unseen_calls or self.scope.allocating)

    def _dma_findings(self) -> Iterator[Finding]:
        for transfer in self.transfers:
            findings = transfer.mistakes
            if not transfer.mistakes and not transfer.unchecked:
                findings = [Finding(DMA, HOLDS, address=transfer.address)]
            for finding in findings:
                yield from self.reach.for_each_kernel(finding, transfer.usage)

    def _wrong_frees(self) -> Iterator[Finding]:
        if not self.scope.reached_functions([runtime.FREE]):
            return
        for activation, usage in self.reach.usage.items():
            for address, call in activation.library_calls.items():
                mistake = heap.wrong_free(call, self.facts.machine.convention.arguments)
                finding = mistake and self._judge.finding(HEAP, activation, address, mistake)
                if finding:
                    yield from self.reach.for_each_kernel(finding, usage)

    @lazy
    def _provenances(self) -> Provenances:
        return Provenances(self.facts, self.reach, self.run.launched)

    @lazy
    def _judge(self) -> Judge:
        return Judge(self.program, self.reach, self._provenances, self._namer)

    def _may_read_unit(self, size: int) -> bool:
        return self._most_steps is None or size <= _DEBUG_BYTES_A_STEP * self._most_steps

    def _layout(self, region: data.Region) -> Layout:
        if region.kind != data.FRAME:
            return Layout()
        entry = region.key[0]
        if entry not in self._layouts:
            self._layouts[entry] = self._namer.frame_layout(self.facts.routines.at(entry))
        return self._layouts[entry]
