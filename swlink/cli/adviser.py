"""The advice that goes with a link or a patch."""

from functools import lru_cache
from typing import Dict, List, Optional

from swlink.advice.facts import MemoryFacts
from swlink.advice.findings import dma_findings
from swlink.advice.fits import overflows
from swlink.advice.hazards import find_hazards
from swlink.advice.heap import ALLOCATORS
from swlink.analysis.facts import Facts
from swlink.program.program import Program
from swlink.rewrite.room import Amount
from swlink.system.errors import SwlinkError

_memory = lru_cache(maxsize=1)(MemoryFacts)


def heaps(facts: Facts) -> Dict[int, Amount]:
    memory = facts if isinstance(facts, MemoryFacts) else _memory(facts)
    allocators = {at for at, it in facts.program.runtime.items() if it.does in ALLOCATORS}
    allocates = not allocators.isdisjoint(facts.graph.reached(facts.entries.kernels))
    return {
        kernel: Amount(heap.size, not (heap.cause if memory.declared_heaps else allocates))
        for kernel, heap in memory.heaps.items()
    }


def warnings(program: Program, facts: Optional[Facts], is_strict: bool) -> List[str]:
    texts = overflows(program, _memory(facts) if facts else None, program.job.no_ldm_stack)
    if is_strict and texts:
        raise SwlinkError(f"{program.elf.path}: --strict: " + "; and ".join(texts))
    if facts:
        texts += find_hazards(facts)
        texts += (it.text for it in dma_findings(_memory(facts)))
    return texts
