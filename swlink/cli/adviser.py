"""The advice that goes with a link or a patch. Its failure never costs the user a program."""

from functools import lru_cache
from typing import Dict

from swlink.advice.facts import MemoryFacts
from swlink.advice.findings import dma_findings
from swlink.advice.fits import overflows
from swlink.advice.hazards import find_hazards
from swlink.advice.heap import ALLOCATORS
from swlink.analysis.facts import Facts
from swlink.rewrite.pipeline import Rewrite
from swlink.rewrite.room import Amount
from swlink.rewrite.summary import left_loads
from swlink.rewrite.survey import Survey
from swlink.system.console import say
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


class Adviser:
    def __init__(self, is_strict: bool) -> None:
        self._is_strict = is_strict

    def heaps(self, facts: Facts) -> Dict[int, Amount]:
        return heaps(facts)

    def gate(self, survey: Survey, patch: Rewrite) -> None:
        if self._is_strict:
            program, facts = survey.program, survey.facts
            causes = left_loads(program, patch.plan)
            causes += overflows(
                program, _memory(facts) if facts else None, program.job.no_ldm_stack
            )
            if causes:
                raise SwlinkError(f"{program.elf.path}: --strict: " + "; and ".join(causes))

    def warn(self, survey: Survey) -> None:
        program, facts = survey.program, survey.facts
        texts = overflows(program, _memory(facts) if facts else None, program.job.no_ldm_stack)
        if facts:
            texts += find_hazards(facts)
            texts += (it.text for it in dma_findings(_memory(facts)))
        for text in texts:
            say(f"warning: {program.elf.path}: {text}")
