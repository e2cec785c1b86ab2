"""The text report's first part: for each kernel, whether it fits and what it accesses."""

import os
from typing import Dict, Iterator, List, Set, Tuple

from swlink.advice import targets as to
from swlink.advice.accesses import FIXED, IN_ORDER
from swlink.advice.fits import DOES_NOT_FIT, FITS, MAY_FIT, spelled_sum
from swlink.advice.formed import CONSTANT, TABLE
from swlink.analysis.loads import GOT
from swlink.names.demangle import demangle, plain_name
from swlink.names.launches import PROXY_TITLE, is_launch_code
from swlink.opcodes.model import PRO
from swlink.report.accesses import Row
from swlink.report.collect import Collected
from swlink.report.kernels import Kernel, Study
from swlink.report.style import BOLD, PLAIN, RED, Line, View, clipped, first_rows
from swlink.report.verdicts import heap_cause, heap_fix, stack_doubts, unknown_words
from swlink.system.console import counted

_CHAIN_LINKS, _ACCESS_ROWS, _KERNELS = 8, 8, 8
_COLUMN_WIDTH, _GIVER_WIDTH = 56, 48


def kernel_lines(found: Collected, view: View) -> Iterator[Line]:
    for study in found.studies:
        kernels = found.kernels(study)
        shown: List[Row] = []
        for kernel in kernels if view.lists_all else kernels[:_KERNELS]:
            yield from _fit(study, kernel)
            yield from _transfers(study, kernel)
            libraries = _libraries(study, kernel, view)
            yield from _accesses(study, kernel.rows, libraries, view)
            holding = study.facts.routines.holding
            shown += (it for it in kernel.rows if holding(it.address).entry not in libraries)
        if len(kernels) > _KERNELS and not view.lists_all:
            worst = [it.fit.verdict(study.program.ldm) for it in kernels[_KERNELS:]]
            counts = ", ".join(f"{worst.count(it)} {it}" for it in sorted(set(worst)))
            yield BOLD, f"And {counted(len(worst), 'more kernel')} ({counts}); --all shows all"
        rest = [it for it in study.rows if not it.kernels and found.shows(study, it.address, ())]
        if rest and not study.kernels:
            yield BOLD, "No kernel was found, so this is all slave code"
            yield from _accesses(study, rest, {}, view)
            shown = rest
        elif rest:
            functions = counted(
                len({study.program.labels.function(it.address) for it in rest}), "function"
            )
            yield (
                PLAIN,
                f"Reached by no kernel: {counted(len(rest), 'access', 'accesses')} in {functions}",
            )
        yield from ((PLAIN, it) for it in _advice(study, kernels, shown))


def _fit(study: Study, kernel: Kernel) -> Iterator[Line]:
    facts, ldm, fit = study.facts, study.program.ldm, kernel.fit
    verdict, name = fit.verdict(ldm), study.program.labels.entry
    is_over = verdict == DOES_NOT_FIT
    yield (
        RED if is_over else BOLD,
        f"Kernel {clipped(kernel.demangled)}: {verdict.upper() if is_over else verdict}"
        + ", as far as these files go" * bool(verdict == FITS and study.program.open_ends),
    )
    rest = (
        ""
        if is_over
        else f"; {'at most ' * (verdict == MAY_FIT)}{ldm.capacity - fit.total(ldm)} left"
    )
    declared = " (heap declared)" * (kernel.address in facts.declared_heaps)
    yield PLAIN, f"  LDM: {spelled_sum(ldm, fit)}{rest}{declared}"
    chain = [link for link in fit.stack.chain if link.size or link.function == kernel.address]
    readable = demangle(name(link.function) for link in chain)
    readable.update((it, PROXY_TITLE) for it in readable if is_launch_code(it))
    links = [f"{clipped(readable[name(at)], _COLUMN_WIDTH)} {size}" for at, size in chain]
    more = [f"{len(links) - _CHAIN_LINKS} more"] if len(links) > _CHAIN_LINKS else []
    yield PLAIN, f"  deepest calls: {' > '.join(links[:_CHAIN_LINKS] + more)}"
    stated = [
        f"{plain_name(study.program.labels.function(it))} {facts.stacks.stated[it]} "
        + ("(declared)" if it in facts.declared_stacks else "(an allowance for the vendor's stdio)")
        for it in fit.stack.stated
    ]
    yield from [(PLAIN, f"  not proved, but taken as given: {', '.join(stated)}")] * bool(stated)
    for doubt in stack_doubts(facts, fit)[:2]:
        yield PLAIN, f"  the stack has no bound: {doubt.text}"
    if fit.heap.cause:
        yield PLAIN, f"  the heap has no bound: {heap_cause(facts, fit)}; {heap_fix(kernel.symbol)}"


def _transfers(study: Study, kernel: Kernel) -> Iterator[Line]:
    own = [it for it in study.facts.transfers if kernel.address in it.kernels]
    wrong = sum(bool(it.mistakes) for it in own)
    partly = sum(bool(it.unchecked) and not it.mistakes for it in own)
    counts = {"right": len(own) - wrong - partly, "not checked in full": partly, "WRONG": wrong}
    if own:
        yield (
            RED if wrong else PLAIN,
            "  DMA: " + ", ".join(f"{n} {it}" for it, n in counts.items() if n),
        )


def _libraries(study: Study, kernel: Kernel, view: View) -> Dict[int, int]:
    """For each routine that only a library reaches, the function by which it is entered."""
    facts, graph = study.facts, study.facts.graph
    starts = [kernel.address, *facts.entries.kernels[kernel.address].proxies]
    with_rows = {
        facts.routines.holding(it.address).entry: it.address in study.sources for it in kernel.rows
    }

    def is_library(node: int) -> bool:
        lacks_lines = kernel.address in study.sources and not with_rows.get(node, True)
        return study.program.code.holds(node) and (
            facts.is_runtime(node) or (lacks_lines and node not in starts)
        )

    own, entered = list(starts), {}
    seen = set(own)
    for node in own if not view.unfolds else ():
        for callee in set(graph.successors(node)) - seen:
            seen.add(callee)
            if is_library(callee):
                entered[callee] = callee
            else:
                own.append(callee)
    queue = sorted(entered)
    entered.update((it, starts[1]) for it in own if graph.is_launch_code(it) and starts[1:])
    for node in queue:
        for callee in sorted(set(graph.successors(node)) - seen):
            seen.add(callee)
            entered[callee] = entered[node]
            queue.append(callee)
    return entered


def _accesses(
    study: Study, rows: List[Row], libraries: Dict[int, int], view: View
) -> Iterator[Line]:
    """Those of one source line that agree in all but the address share a row."""
    unknown = sum(row.memory == to.UNKNOWN for row in rows)
    known = str(len(rows) - unknown) if rows else "none"
    yield (
        PLAIN,
        f"  main-memory accesses: {known}" + (f", and {unknown} unknown" if unknown else ""),
    )
    labels = study.program.labels
    groups: Dict[Tuple[int, bool, str, str, str], List[Row]] = {}
    for row in rows:
        library = libraries.get(study.facts.routines.holding(row.address).entry)
        source, function = study.sources.get(row.address), plain_name(labels.function(row.address))
        what = ("store" if row.is_store else "load") + ("?" if row.memory == to.UNKNOWN else "")
        if library:
            name = labels.function(library)
            key = (
                0,
                True,
                "",
                f"inside {PROXY_TITLE if is_launch_code(name) else plain_name(name)}",
                "",
            )
        else:
            place = os.path.basename(source) if source else clipped(function, _COLUMN_WIDTH)
            giver = f", from {clipped(row.origin.giver, _GIVER_WIDTH)}" * bool(row.origin.giver)
            origin = clipped(row.origin.words, _COLUMN_WIDTH) + giver
            key = row.loop_depth, False, what, origin, place
        groups.setdefault(key, []).append(row)

    def rank(item: Tuple[Tuple[int, bool, str, str, str], List[Row]]) -> Tuple[object, ...]:
        (_, is_library, _, _, place), same = item
        file, _, line = place.rpartition(":")
        return is_library, -max(it.loop_depth for it in same), file, line.zfill(9), same[0].address

    cells = [
        [
            what,
            origin,
            f"x{len(same)}" * (len(same) > 1),
            f"loops {max(it.loop_depth for it in same)}",
            _at(study, place, same[0]),
        ]
        for (_, _, what, origin, place), same in sorted(groups.items(), key=rank)
    ]
    limit = len(cells) if view.lists_all else _ACCESS_ROWS
    widths = [max(map(len, column)) for column in zip(*cells[: limit + 1])]
    lines = [
        "    " + "  ".join(it.ljust(n) for it, n in zip(row, widths) if n).rstrip() for row in cells
    ]
    yield from first_rows(lines, "row", limit)


def _at(study: Study, place: str, row: Row) -> str:
    function = study.program.code.function_at(row.address)
    is_bare = place and row.address not in study.sources and function
    return f"{place}+{row.address - function.start:#x}" if function and is_bare else place


def _advice(study: Study, kernels: List[Kernel], rows: List[Row]) -> Iterator[str]:
    """Each once, with the hottest access that it fits."""
    ldm, machine = study.program.ldm, study.facts.machine
    left = min(
        (ldm.capacity - it.fit.total(ldm) for it in kernels), default=ldm.capacity - ldm.used
    )
    can_patch = not ldm.is_sw5cc_layout and machine.is_whole
    given: Set[str] = set()
    for row in sorted(rows, key=lambda it: -it.loop_depth):
        is_own = not study.facts.is_runtime(study.facts.routines.holding(row.address).entry)
        remedy = _remedy(row, can_patch, 0 < row.size <= left)
        if row.loop_depth and is_own and row.memory == to.MAIN and remedy not in given:
            given.add(remedy)
            yield f"{clipped(row.origin.words, _COLUMN_WIDTH)}: {remedy}"
    if any(row.memory == to.UNKNOWN for row in rows):
        yield "`?` marks an access that could not be proved local."
    if kernels and not kernels[0].fit.is_stack_in_ldm:
        yield "Without `bsub -b` the stack is in main memory too. Its accesses are not listed."
    if rows and machine.name == PRO:
        yield "On SW26010-Pro these accesses have the data cache in front of them."
    if any(unknown_words(study.facts, kernel.address) for kernel in kernels):
        yield "Some words are not in swlink's table. The verdicts take them to be no branches."


def _remedy(row: Row, can_patch: bool, fits: bool) -> str:
    if row.kind == GOT:
        return "link through swlink." if can_patch else "take it once, before the loop."
    if row.kind in (CONSTANT, TABLE) and can_patch and (fits or not row.size):
        return "it is read-only; link with --tables."
    if row.pattern == FIXED and row.is_store:
        return "it is one place; if nothing else reads it, store it once, after the loop."
    if row.pattern == FIXED:
        return "if it does not change in the loop, read it once, before it."
    if row.pattern == IN_ORDER:
        return "the loop walks it; move a block at a time by DMA."
    if fits:
        return "it is small enough for the LDM; keep a copy there (__thread_local)."
    return "it is accessed out of order; fetch the blocks that it needs by DMA, or cache them."
