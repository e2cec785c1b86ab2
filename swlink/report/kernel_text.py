"""The text report's first part: for each kernel, whether it fits and what it accesses."""

from collections import Counter
from typing import Dict, Iterator, List

from swlink.advice import transfers as parts
from swlink.advice.accesses import MainAccess
from swlink.advice.dma import CheckedTransfer
from swlink.advice.fit import DOES_NOT_FIT, FITS, MAY_FIT
from swlink.advice.study import Study
from swlink.names.demangle import demangle, plain_name
from swlink.names.launches import PROXY_TITLE, is_launch_code
from swlink.report.access_text import AccessTable, hints
from swlink.report.report import Report, ReportedKernel
from swlink.report.style import BOLD, COLUMN_WIDTH, PLAIN, RED, Line, View, clipped
from swlink.system.console import counted

_CHAIN_LINKS, _KERNELS = 8, 8
_UNCHECKED = {
    parts.ENDS: "the ends",
    parts.REPLY: "the reply word",
    parts.LENGTH: "the length",
    parts.ROOM: "the buffer's size",
    parts.WAIT: "the wait",
}


def kernel_lines(report: Report, study: Study, view: View) -> Iterator[Line]:
    table = AccessTable(study, report.sources, view)
    shown = report.kernels if view.lists_all else report.kernels[:_KERNELS]
    accesses: Dict[int, List[MainAccess]] = {kernel.address: [] for kernel in shown}
    transfers: Dict[int, List[CheckedTransfer]] = {kernel.address: [] for kernel in shown}
    for access in report.accesses:
        for entry in accesses.keys() & report.reaching(access.usage):
            accesses[entry].append(access)
    for transfer in report.transfers:
        for entry in transfers.keys() & report.reaching(transfer.usage):
            transfers[entry].append(transfer)

    for kernel in shown:
        yield from _fit(study, kernel)
        yield from _stack(study, kernel)
        if transfers[kernel.address]:
            yield _transfers(transfers[kernel.address])
        yield from table.lines(accesses[kernel.address], kernel.address)
    verdicts = Counter(kernel.fit.verdict for kernel in report.kernels[len(shown) :])
    if verdicts:
        counts = ", ".join(f"{count} {verdict}" for verdict, count in sorted(verdicts.items()))
        more = counted(sum(verdicts.values()), "more kernel")
        yield BOLD, f"And {more} ({counts}); --all shows all"
    rest = [access for access in report.accesses if not access.usage.kernels]
    if rest and not study.fits:
        yield BOLD, "No kernel was found, so this is all slave code"
        yield from table.lines(rest, None)
    elif rest and (view.unfolds or not study.program.ldm.is_sw5cc_layout):
        functions = {study.program.labels.function(access.address) for access in rest}
        what = (
            f"{counted(len(rest), 'access', 'accesses')} in {counted(len(functions), 'function')}"
        )
        yield PLAIN, f"Reached by no kernel: {what}"
    yield from ((PLAIN, hint) for hint in hints(study, [it.fit for it in shown], table.listed))


def _fit(study: Study, kernel: ReportedKernel) -> Iterator[Line]:
    fit, title = kernel.fit, f"Kernel {clipped(kernel.demangled)}"
    line, left = f"  LDM: {fit.spelled_sum}", fit.ldm.capacity - fit.total
    if fit.verdict == DOES_NOT_FIT:
        yield RED, f"{title}: {fit.verdict.upper()}"
    elif fit.verdict == FITS and study.program.open_ends:
        yield BOLD, f"{title}: {fit.verdict}, as far as these files go"
    else:
        yield BOLD, f"{title}: {fit.verdict}"
    if left >= 0:
        line += f"; at most {left} left" if fit.verdict == MAY_FIT else f"; {left} left"
    elif len(fit.ldm.other_splits) > 1:
        line += ", by a guess of the job's options"
    if kernel.address in study.declared_heaps:
        line += " (heap declared)"
    yield PLAIN, line


def _stack(study: Study, kernel: ReportedKernel) -> Iterator[Line]:
    facts, stack, name = study.facts, kernel.fit.stack, study.program.labels.entry
    chain = [link for link in stack.chain if link.size or link.function == kernel.address]
    readable = demangle(name(link.function) for link in chain)
    readable.update((symbol, PROXY_TITLE) for symbol in readable if is_launch_code(symbol))
    links = [f"{clipped(readable[name(entry)], COLUMN_WIDTH)} {size}" for entry, size in chain]
    if len(links) > _CHAIN_LINKS:
        links[_CHAIN_LINKS:] = [f"{len(links) - _CHAIN_LINKS} more"]
    yield PLAIN, f"  deepest calls: {' > '.join(links)}"
    declared = [entry for entry in stack.stated if entry in facts.declared_stacks]
    allowed = [entry for entry in stack.stated if entry not in facts.declared_stacks]
    for entries, why in ((declared, "declared"), (allowed, "allowances for the vendor's runtime")):
        needs = [f"{plain_name(name(entry))} {facts.stacks.stated[entry]}" for entry in entries]
        if needs:
            yield PLAIN, f"  not proved, but taken as given: {', '.join(needs)} ({why})"


def _transfers(transfers: List[CheckedTransfer]) -> Line:
    wrong = [transfer for transfer in transfers if transfer.mistakes]
    partly = [transfer for transfer in transfers if transfer.unchecked and not transfer.mistakes]
    right, counts = len(transfers) - len(wrong) - len(partly), []
    if right:
        counts.append(f"{right} right")
    if partly:
        missing = Counter(part for transfer in partly for part in transfer.unchecked)
        each = (f"{noun} of {missing[part]}" for part, noun in _UNCHECKED.items() if missing[part])
        counts.append(f"{len(partly)} not checked in full ({', '.join(each)})")
    if wrong:
        counts.append(f"{len(wrong)} WRONG")
    return RED if wrong else PLAIN, f"  DMA: {', '.join(counts)}"
