"""Whether each kernel fits in the LDM: static data, the table, its stack and its heap."""

from typing import Dict, List, NamedTuple, Optional

from swlink.advice.findings import FAILS, FIT, HOLDS, UNDECIDED, Finding, spots_of
from swlink.advice.heap import Heap
from swlink.analysis import doubts as reasons
from swlink.analysis.facts import Facts
from swlink.analysis.stacks import Stack, StackDoubt
from swlink.names.demangle import demangle, plain_name
from swlink.names.launches import PROXY_TITLE, is_launch_code
from swlink.opcodes.runtime import block_margin, stack_margin
from swlink.program.ldm import CORES, Ldm, Split
from swlink.program.program import ANOTHER_FILES, UNDEFINED_CODE, Program
from swlink.system.console import first_few

FITS, MAY_FIT, DOES_NOT_FIT = "fits", "may fit", "does not fit"
_MOST_DOUBTS = 5


class Fit(NamedTuple):
    ldm: Ldm
    is_stack_in_ldm: bool
    stack: Stack
    # The same without allowances, which prove no need.
    least_stack: Stack
    heap: Heap
    # Some kernel's ldm_malloc whose block may still be held when this one starts.
    earlier_leak: Optional[int]
    # The stack and the heap at one time. It is worked out only where their sum is too large.
    peak: Optional[int] = None

    @property
    def has_open_stack(self) -> bool:
        return self.is_stack_in_ldm and bool(self.stack.doubts)

    @property
    def total(self) -> int:
        return self._fixed + self.heap.size + (self.stack.size if self.is_stack_in_ldm else 0)

    @property
    def least(self) -> int:
        stack = self.least_stack.size if self.is_stack_in_ldm else 0
        both = self.heap.least + stack
        return self._fixed + (both if self.peak is None else min(both, self.peak))

    @property
    def margin(self) -> int:
        """For the runtime's own stack, and for what ldm_malloc wastes."""
        return (stack_margin() if self.is_stack_in_ldm else 0) + block_margin() * self.heap.blocks

    @property
    def verdict(self) -> str:
        if self.least > self.ldm.most_room:
            return DOES_NOT_FIT
        is_open = self.has_open_stack or self.heap.cause or self.earlier_leak or self.ldm.uncounted
        return MAY_FIT if is_open or self.total + self.margin > self.ldm.capacity else FITS

    @property
    def spelled_sum(self) -> str:
        parts = [f"{self.ldm.static_bytes} static", f"{self.ldm.table_bytes} table"]
        if self.is_stack_in_ldm:
            parts.append(_amount(self.stack.size, "stack", self.has_open_stack))
        if self.heap.size or self.heap.cause:
            parts.append(_amount(self.heap.size, "heap", self.heap.cause is not None))
        return f"{' + '.join(parts)} = {self.total} of {self.ldm.capacity} bytes"

    @property
    def _fixed(self) -> int:
        return self.ldm.static_bytes + self.ldm.table_bytes


def find_fits(facts: Facts, heaps: Dict[int, Heap], leak: Optional[int]) -> List[Fit]:
    """The deepest stack first."""
    kernels, ldm = facts.entries.kernels, facts.program.ldm
    is_in_ldm = not facts.program.job.no_ldm_stack
    # A project's own proxy is a kernel, and the function that it is given runs below it.
    given = {entry for entry, it in kernels.items() if it.is_taken and not it.is_only_launched}
    fits: Dict[int, Fit] = {}
    for stack in facts.kernel_stacks:
        least = stack
        if stack.stated:
            least = facts.least_stacks.of(stack.kernel, kernels[stack.kernel].proxies)
        below = [link.function for link in stack.chain if link.function in given]
        for kernel in (stack.kernel, *below):
            own = stack._replace(kernel=kernel)
            fits.setdefault(kernel, Fit(ldm, is_in_ldm, own, least, heaps[kernel], leak))
    return list(fits.values())


def _amount(size: int, noun: str, is_open: bool) -> str:
    return f"at least {size} {noun}" if is_open else f"{size} {noun}"


def _needed_split(ldm: Ldm, size: int) -> Optional[Split]:
    return next((split for split in ldm.other_splits if size <= split.capacity), None)


def _split_fix(split: Split) -> str:
    return (
        f"run it with `bsub -cache_size {split.cache} -ldm_share_size {split.share}`, "
        f"and pass --cache-size {split.cache} --ldm-share-size {split.share}"
    )


def static_findings(program: Program) -> List[Finding]:
    ldm, findings = program.ldm, []
    split = _needed_split(ldm, ldm.used)
    if ldm.used > ldm.capacity and split:
        cause = f"static LDM data takes {ldm.used} bytes, which fit only some of a job's options"
        findings.append(Finding(FIT, UNDECIDED, cause, _split_fix(split)))
    elif ldm.used > ldm.capacity:
        tenants = ldm.tenants()
        names = demangle(tenant.name for tenant in tenants)
        largest = first_few([f"{names[tenant.name]} ({tenant.size} bytes)" for tenant in tenants])
        cause = f"static LDM data takes {ldm.used} bytes, and the LDM has {ldm.most_room}"
        fix = f"shrink the largest: {largest or 'no symbol names them'}; or pass --ldm-size"
        findings.append(Finding(FIT, FAILS, cause, fix))
    if ldm.lacks_shared_room:
        shared = CORES * ldm.shared_part
        cause = f"shared LDM data takes {ldm.shared} bytes, and {CORES} cores share {shared}"
        findings.append(Finding(FIT, FAILS, cause, "raise --ldm-share-size, and the job's"))
    return findings or [Finding(FIT, HOLDS)]


def open_questions(facts: Facts, fit: Fit) -> List[Finding]:
    """Of one kernel; or the answer that it fits."""
    findings = []
    if fit.verdict == FITS:
        findings.append(Finding(FIT, HOLDS))
    elif fit.verdict == MAY_FIT and fit.total + fit.margin > fit.ldm.capacity:
        findings.append(_too_tight(facts.program, fit))
    findings += stack_doubts(facts, fit) if fit.has_open_stack else ()
    findings += filter(None, [heap_doubt(facts.program, fit)])
    if fit.earlier_leak:
        findings.append(_leak_doubt(facts.program, fit.earlier_leak))
    kernel = facts.program.labels.function(fit.stack.kernel)
    return [finding._replace(kernel=kernel) for finding in findings]


def _title(program: Program, fit: Fit) -> str:
    symbol = program.labels.entry(fit.stack.kernel)
    return f"kernel {demangle([symbol])[symbol]}"


def overflow(program: Program, fit: Fit) -> Optional[Finding]:
    """Static data that is too large by itself is told once, and not for each kernel."""
    if fit.verdict != DOES_NOT_FIT or fit.ldm.used > fit.ldm.most_room:
        return None
    chain = fit.least_stack.chain
    frames = sorted(((it.size, program.labels.entry(it.function)) for it in chain), reverse=True)
    names = demangle(function for _, function in frames)
    names.update((symbol, PROXY_TITLE) for symbol in names if is_launch_code(symbol))
    largest = ", ".join(f"{names[function]} {size}" for size, function in frames[:3])
    fix = f"shrink the largest frames: {largest}; or, without `bsub -b`, pass --no-ldm-stack"
    if fit.heap.size > fit.stack.size or not fit.is_stack_in_ldm:
        fix = "take less by ldm_malloc, or free each block before the next is taken"
    cause = f"{_title(program, fit)} does not fit: {fit.spelled_sum}"
    return Finding(
        FIT, FAILS, cause, fix, program.labels.function(fit.stack.kernel), fit.stack.kernel
    )


def _too_tight(program: Program, fit: Fit) -> Finding:
    split = _needed_split(fit.ldm, fit.total + fit.margin)
    if split:
        cause, fix = "fits only some of a job's options", _split_fix(split)
    elif fit.total > fit.ldm.capacity:
        cause = "may not fit, if its deepest calls and all its blocks come together"
        fix = f"they would take {fit.spelled_sum}: state the true needs by --stack or --heap"
    else:
        missing = fit.total + fit.margin - fit.ldm.capacity
        cause = "may not fit, since it leaves too little for the runtime"
        fix = (
            f"it takes {fit.spelled_sum}, and the runtime up to {fit.margin}: free {missing} bytes"
        )
    return Finding(FIT, UNDECIDED, f"{_title(program, fit)} {cause}", fix, address=fit.stack.kernel)


def heap_doubt(program: Program, fit: Fit) -> Optional[Finding]:
    if not fit.heap.cause:
        return None
    name = program.labels.function
    cause = f"the heap has no bound: {fit.heap.cause} in {plain_name(name(fit.heap.address))}"
    fix = f"state what it takes: --heap {plain_name(name(fit.stack.kernel))}=BYTES"
    return Finding(FIT, UNDECIDED, cause, fix, address=fit.heap.address)


def _leak_doubt(program: Program, address: int) -> Finding:
    function = plain_name(program.labels.function(address))
    cause = (
        f"a block from ldm_malloc in {function} may never be freed, so later launches may not fit"
    )
    fix = "free it, or state what its kernel holds after all its launches: --heap KERNEL=BYTES"
    return Finding(FIT, UNDECIDED, cause, fix, address=address)


def stack_doubts(facts: Facts, fit: Fit) -> List[Finding]:
    """One for each function whose need the user could state."""
    by_function: Dict[int, List[StackDoubt]] = {}
    for doubt in fit.stack.doubts:
        in_runtime = [function for function in doubt.path if function in facts.program.runtime]
        by_function.setdefault((in_runtime or doubt.path[-1:])[0], []).append(doubt)
    shown = list(by_function.items())[:_MOST_DOUBTS]
    return [_stack_doubt(facts.program, fit, function, doubts) for function, doubts in shown]


def _stack_doubt(program: Program, fit: Fit, function: int, doubts: List[StackDoubt]) -> Finding:
    (address, reason), path = doubts[0]
    name, home = program.labels.function, program.elf.holding(path[-1])
    what, callee, fix = reason.cause, plain_name(name(path[-1])), ""
    if name(function) == ANOTHER_FILES:
        what, fix = (
            "a call through a pointer, which may go to another file,",
            "check the linked program, or ",
        )
        function = path[-2]
    elif reason == reasons.LEAVES_SLAVE_CODE and home and home.name == UNDEFINED_CODE:
        what, fix = f"a call of {callee}, which is in none of the files,", "add its object, or "
    elif reason == reasons.LEAVES_SLAVE_CODE:
        what, fix = f"{what} for {callee},", "compile it with -mslave, or "
    elif reason == reasons.ALLOCA:
        arrays = [it.doubt.address for it in doubts if it.doubt.reason == reasons.ALLOCA]
        spots = first_few(list(dict.fromkeys(spots_of(program, arrays).values())))
        room = max(fit.ldm.capacity - fit.total - fit.margin, 0)
        fix = f"such arrays may take {room} bytes in all, and are at {spots}; "
    subject = plain_name(name(function))
    fix += f"state what {subject} needs, with its calls: --stack {subject}=BYTES"
    cause = f"the stack has no bound: {what} in {plain_name(name(address))}"
    return Finding(FIT, UNDECIDED, cause, fix, address=address)
