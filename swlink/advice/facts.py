"""The facts of the analysis, and those that need to know where pointers point."""

from typing import Dict, List, Set

from swlink.advice.dma import Checked, check_transfers
from swlink.advice.effects import follow_pointers
from swlink.advice.heap import ALLOCATORS, LONG_JUMP, NOT_SEEN, Heap, Heaps
from swlink.advice.origins import Origins
from swlink.advice.pointers import Pointers
from swlink.advice.types.locals import Locals
from swlink.advice.types.model import Types
from swlink.analysis import doubts as reasons
from swlink.analysis.calls import UNWINDER
from swlink.analysis.facts import Facts
from swlink.analysis.stacks import Stack, Stacks
from swlink.opcodes.runtime import GET, PUT
from swlink.program.selection import declared
from swlink.system.graphs import reachable
from swlink.system.lazy import lazy


class MemoryFacts(Facts):
    def __init__(self, facts: Facts) -> None:
        vars(self).update(vars(facts))
        program = facts.program
        self.declared_heaps = declared(program, program.job.heap)
        self._is_stack_in_ldm = not program.job.no_ldm_stack
        self.types = Types(program.debug)
        self.locals = Locals(program.debug, self.types)

    @lazy
    def pointers(self) -> Pointers:
        return follow_pointers(self)

    @lazy
    def origins(self) -> Origins:
        return Origins(self.pointers, self.locals)

    @lazy
    def transfers(self) -> List[Checked]:
        """A program with no DMA does not pay for following its pointers."""
        routines = (self.routines.at(it) for it in self._reached if self.program.code.holds(it))
        if not self._calls(GET, PUT) and not any(
            not it.is_plain and it.values.has_dma for it in routines
        ):
            return []
        presumed = self.entries.kernels.keys() - self.entries.taken
        presumed = presumed if self.entries.kernels else set(self.roots)
        return check_transfers(self.pointers, self.origins, presumed, self._is_stack_in_ldm)

    @lazy
    def heaps(self) -> Dict[int, Heap]:
        """By kernel. A declared size stands for what has no bound, and is at least the rest."""
        heaps = Heaps(self.pointers, self.origins) if self._calls(*ALLOCATORS) else None
        has_allocator = any(it.does in ALLOCATORS for it in self.program.runtime.values())
        # Another file may have one. Until a stack is declared, that has the same doubt.
        has_allocator |= bool(self.program.open_ends and self.declared_stacks)
        found = {}
        for entry, kernel in self.entries.kernels.items():
            heap = heaps.of(entry) if heaps else Heap()
            if has_allocator and not heap.cause:
                heap = self._unless_unseen(heap, self._undeclared.of(entry, kernel.proxies))
            is_declared = entry in self.declared_heaps
            found[entry] = Heap(max(heap.size, self.declared_heaps[entry])) if is_declared else heap
        return found

    @lazy
    def _undeclared(self) -> Stacks:
        """A declared stack says nothing of the heap, but what the runtime takes is known."""
        return Stacks(self.graph, dict.fromkeys(self.program.runtime, 0))

    @lazy
    def _reached(self) -> Set[int]:
        return reachable(self.roots, self.graph.successors)

    def _calls(self, *kinds: str) -> bool:
        return any(
            it.does in kinds and at in self._reached for at, it in self.program.runtime.items()
        )

    def _unless_unseen(self, heap: Heap, stack: Stack) -> Heap:
        name = self.program.labels.function
        for (address, reason), path in stack.doubts:
            if reason.hides_flow or reason in (reasons.LEAVES_SLAVE_CODE, reasons.NO_TARGET):
                return Heap(heap.size, NOT_SEEN, address)
            # The unwinder's jumps are followed, to their landing pads.
            is_unwinder = any(name(it).startswith(UNWINDER) for it in path)
            if heap.size and reason == reasons.UNKNOWN_CHANGE and not is_unwinder:
                return Heap(heap.size, LONG_JUMP, address)
        return heap
