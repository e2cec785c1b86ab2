"""What a program's kernels are found to do, whether it is linked or its objects were joined."""

from typing import Any, Dict, List, NamedTuple, Optional

from swlink.advice.answers import Answer
from swlink.advice.facts import MemoryFacts
from swlink.advice.fits import Fit, kernel_fits
from swlink.advice.types.drift import compare_types
from swlink.names.demangle import demangle
from swlink.program.dwarf import DAMAGED
from swlink.report import accesses
from swlink.report.accesses import POINTER, Row
from swlink.report.verdicts import heap_cause, kernel_answers, program_answers, stack_doubts
from swlink.system.lazy import lazy

Entry = Dict[str, Any]


class Kernel(NamedTuple):
    address: int
    symbol: str
    demangled: str
    fit: Fit
    rows: List[Row]


class Study:
    def __init__(self, facts: MemoryFacts) -> None:
        facts.require_stated_names()
        self.facts, self.program, self._no_ldm_stack = (
            facts,
            facts.program,
            facts.program.job.no_ldm_stack,
        )
        self.rows = accesses.find_rows(facts)

    @lazy
    def kernels(self) -> List[Kernel]:
        """The one with the hottest accesses first."""
        name = self.program.labels.function
        fits = {fit.stack.kernel: fit for fit in kernel_fits(self.facts, self._no_ldm_stack)}
        readable = demangle(map(name, fits))
        found = {at: Kernel(at, name(at), readable[name(at)], fit, []) for at, fit in fits.items()}
        for row in self.rows:
            for kernel in row.kernels:
                found[kernel].rows.append(row)
        return sorted(
            found.values(),
            key=lambda it: sorted((row.loop_depth for row in it.rows), reverse=True),
            reverse=True,
        )

    @lazy
    def sources(self) -> Dict[int, str]:
        transfers = (transfer.address for transfer in self.facts.transfers)
        return self.program.debug.lines(
            [*(it.address for it in self.rows), *self.facts.entries.kernels, *transfers]
        )

    @lazy
    def warnings(self) -> List[str]:
        # The vendor's libraries have damaged units, about which nobody can do anything.
        has_lines = self.sources.keys() >= self.facts.entries.kernels.keys() and self.kernels
        return [DAMAGED] if self.program.debug.is_damaged and not has_lines else []

    @lazy
    def answers(self) -> List[Answer]:
        """But for those about types, which take long to read."""
        found = list(program_answers(self.facts))
        for kernel in self.kernels:
            found += kernel_answers(self.facts, kernel.fit, f"kernel {kernel.demangled}")
        return found

    @lazy
    def type_answers(self) -> List[Answer]:
        return (
            compare_types(self.facts, [it.address for it in self.kernels]) if self.kernels else []
        )

    def kernel_entry(self, kernel: Kernel) -> Entry:
        facts, (stack, heap, _), name = self.facts, kernel.fit, self.program.labels.entry
        doubts = stack_doubts(facts, kernel.fit)
        stated = [
            {
                "function": self.program.labels.function(it),
                "bytes": facts.stacks.stated[it],
                "declared": it in facts.declared_stacks,
            }
            for it in stack.stated
        ]
        return {
            "function": kernel.symbol,
            "demangled": kernel.demangled,
            "verdict": kernel.fit.verdict(self.program.ldm),
            "stack_bytes": None if doubts else stack.size,
            "stack_at_least": stack.size,
            "unbounded": doubts[0].cause if doubts else None,
            "chain": [name(link.function) for link in stack.chain],
            "stated_stacks": stated,
            "heap_bytes": None if heap.cause else heap.size,
            "heap_at_least": heap.size,
            "heap_unbounded": heap_cause(facts, kernel.fit) if heap.cause else None,
            "heap_declared": kernel.address in facts.declared_heaps,
        }

    def access_entries(self, rows: List[Row], of_pointers: bool) -> List[Entry]:
        chosen = [row for row in rows if (row.kind == POINTER) == of_pointers]
        return accesses.entries(self.facts, chosen, self.sources)

    def transfer_entries(self) -> List[Entry]:
        name = self.program.labels.function
        return [
            {
                "address": it.address,
                "function": name(it.address),
                "direction": it.direction,
                "bytes": _only(it.sizes),
                "main_end": it.main,
                "ldm_end": it.local,
                "mistakes": [mistake.cause for mistake in it.mistakes],
                "unchecked": it.unchecked,
                "kernels": list(map(name, it.kernels)),
                "source": self.sources.get(it.address),
            }
            for it in self.facts.transfers
        ]


def _only(numbers: List[int]) -> Optional[int]:
    return numbers[0] if len(numbers) == 1 else None
