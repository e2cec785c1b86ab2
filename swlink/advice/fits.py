"""Whether each kernel fits in the LDM: static data, the table, its stack and its heap."""

from typing import List, NamedTuple, Optional

from swlink.advice.facts import MemoryFacts
from swlink.advice.heap import Heap
from swlink.analysis.stacks import Stack
from swlink.names.demangle import demangle
from swlink.names.launches import PROXY_TITLE, is_launch_code
from swlink.program.ldm import CORES, Ldm
from swlink.program.program import Program
from swlink.system.console import first_few

FITS, MAY_FIT, DOES_NOT_FIT = "fits", "may fit", "does not fit"


class Fit(NamedTuple):
    stack: Stack
    heap: Heap
    is_stack_in_ldm: bool

    @property
    def stack_bytes(self) -> int:
        return self.stack.size if self.is_stack_in_ldm else 0

    @property
    def own_bytes(self) -> int:
        return self.stack_bytes + self.heap.size

    @property
    def has_open_stack(self) -> bool:
        return self.is_stack_in_ldm and bool(self.stack.doubts)

    def total(self, ldm: Ldm) -> int:
        return ldm.static_bytes + ldm.table_bytes + self.own_bytes

    def verdict(self, ldm: Ldm) -> str:
        if self.total(ldm) > ldm.capacity:
            return DOES_NOT_FIT
        return MAY_FIT if self.has_open_stack or self.heap.cause or ldm.uncounted else FITS


def kernel_fits(facts: MemoryFacts, no_ldm_stack: bool) -> List[Fit]:
    return [Fit(it, facts.heaps[it.kernel], not no_ldm_stack) for it in facts.kernel_stacks]


def static_overflows(program: Program) -> List[str]:
    ldm, found = program.ldm, []
    if ldm.used > ldm.capacity:
        tenants = ldm.tenants()
        names = demangle(tenant.name for tenant in tenants)
        largest = first_few([f"{names[tenant.name]} ({tenant.size} bytes)" for tenant in tenants])
        found.append(
            f"static LDM data takes {ldm.used} bytes, and the LDM has {ldm.capacity}; "
            f"shrink the largest: {largest or 'no symbol names them'}; or pass --ldm-size"
        )
    if ldm.lacks_shared_room:
        found.append(
            f"shared LDM data takes {ldm.shared} bytes, and {CORES} cores share "
            f"{CORES * ldm.shared_part}; raise --ldm-share-size, and the job's"
        )
    return found


def overflows(program: Program, facts: Optional[MemoryFacts], no_ldm_stack: bool) -> List[str]:
    """What does not fit in the LDM."""
    if not facts or program.ldm.used > program.ldm.capacity:
        return static_overflows(program)
    fits = [
        it for it in kernel_fits(facts, no_ldm_stack) if it.verdict(program.ldm) == DOES_NOT_FIT
    ]
    return [*static_overflows(program), *(too_large(program, fit) for fit in fits)]


def too_large(program: Program, fit: Fit) -> str:
    ldm, name = program.ldm, program.labels.entry
    frames = sorted(((link.size, name(link.function)) for link in fit.stack.chain), reverse=True)
    names = demangle([name(fit.stack.kernel), *(function for _, function in frames)])
    names.update((symbol, PROXY_TITLE) for _, symbol in frames if is_launch_code(symbol))
    largest = ", ".join(f"{names[function]} {size}" for size, function in frames[:3])
    advice = (
        "take less by ldm_malloc, or free each block before the next is taken"
        if fit.heap.size > fit.stack_bytes
        else f"largest frames: {largest}; this applies with the stack in the LDM (bsub -b), "
        "else pass --no-ldm-stack"
    )
    return (
        f"kernel {names[name(fit.stack.kernel)]} does not fit: {spelled_sum(ldm, fit)}\n  {advice}"
    )


def spelled_sum(ldm: Ldm, fit: Fit) -> str:
    parts = [f"{ldm.static_bytes} static", f"{ldm.table_bytes} table"]
    if fit.is_stack_in_ldm:
        parts.append(f"{'at least ' * fit.has_open_stack}{fit.stack.size} stack")
    if fit.heap.size or fit.heap.cause:
        parts.append(f"{'at least ' * bool(fit.heap.cause)}{fit.heap.size} heap")
    return f"{' + '.join(parts)} = {fit.total(ldm)} of {ldm.capacity} bytes"
