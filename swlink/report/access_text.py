"""The rows of a kernel's main-memory accesses, and what the user can do about the hottest."""

import os
from typing import Dict, Iterator, List, NamedTuple, Optional, Set, Tuple

from swlink.advice.accesses import CONSTANT, TABLE, MainAccess
from swlink.advice.fit import Fit
from swlink.advice.provenance import FIXED, IN_ORDER
from swlink.advice.run.data import MAIN
from swlink.advice.study import Study
from swlink.analysis.loads import GOT
from swlink.names.demangle import plain_name
from swlink.names.launches import PROXY_TITLE, is_launch_code
from swlink.opcodes.model import PRO
from swlink.report.style import COLUMN_WIDTH, PLAIN, Line, View, clipped, first_rows

_ROWS, _GIVER_WIDTH = 8, 48


class _AccessRow(NamedTuple):
    """The accesses that agree in all this share one."""

    what: str
    origin: str
    place: str = ""
    loop_depth: int = 0


class AccessTable:
    def __init__(self, study: Study, sources: Dict[int, str], view: View) -> None:
        self._facts, self._program = study.facts, study.program
        self._sources, self._view = sources, view
        # The user's own accesses, of all the kernels so far.
        self.listed: List[MainAccess] = []

    def lines(self, accesses: List[MainAccess], kernel: Optional[int]) -> Iterator[Line]:
        proved = [access for access in accesses if access.memory == MAIN]
        yield PLAIN, f"  main-memory accesses: {len(proved) or 'none'}"
        libraries = self._libraries(kernel, accesses) if kernel and not self._view.unfolds else {}
        rows: Dict[_AccessRow, List[MainAccess]] = {}
        for access in accesses if self._view.unfolds else proved:
            library = libraries.get(self._facts.routines.holding(access.address).entry)
            row = self._library_row(library) if library else self._row(access)
            rows.setdefault(row, []).append(access)
            if not library:
                self.listed.append(access)
        cells = [self._cells(row, same) for row, same in sorted(rows.items(), key=_rank)]
        limit = len(cells) if self._view.lists_all else _ROWS
        widths = [max(map(len, column)) for column in zip(*cells[: limit + 1])]
        padded = ([cell.ljust(width) for cell, width in zip(row, widths) if width] for row in cells)
        yield from first_rows([f"    {'  '.join(row)}".rstrip() for row in padded], "row", limit)
        unknown = len(accesses) - len(proved)
        if unknown:
            listing = "`?` marks them" if self._view.unfolds else "--all lists them"
            yield PLAIN, f"  {unknown} more could not be proved local; {listing}"

    def _row(self, access: MainAccess) -> _AccessRow:
        what = "store" if access.is_store else "load"
        if access.memory != MAIN:
            what += "?"
        origin = clipped(access.origin.words, COLUMN_WIDTH)
        if access.origin.giver:
            origin += f", from {clipped(access.origin.giver, _GIVER_WIDTH)}"
        place = os.path.basename(self._sources.get(access.address, ""))
        function = plain_name(self._program.labels.function(access.address))
        return _AccessRow(
            what, origin, place or clipped(function, COLUMN_WIDTH), access.usage.loop_depth
        )

    def _library_row(self, entry: int) -> _AccessRow:
        symbol = self._program.labels.function(entry)
        return _AccessRow(
            "", f"inside {PROXY_TITLE if is_launch_code(symbol) else plain_name(symbol)}"
        )

    def _cells(self, row: _AccessRow, same: List[MainAccess]) -> List[str]:
        address, place = same[0].address, row.place
        function = self._program.code.function_at(address)
        if place and function and address not in self._sources:
            place += f"+{address - function.start:#x}"
        count = f"x{len(same)}" if len(same) > 1 else ""
        return [row.what, row.origin, count, f"loops {_deepest(same)}", place]

    def _libraries(self, kernel: int, accesses: List[MainAccess]) -> Dict[int, int]:
        """For each routine that only a library reaches, the function by which it is entered."""
        facts, proxies = self._facts, self._facts.entries.kernels[kernel].proxies
        without_lines = {
            facts.routines.holding(access.address).entry
            for access in accesses
            if kernel in self._sources and access.address not in self._sources
        }
        own, entered = [kernel, *proxies], {}
        seen = set(own)
        for node in own:
            for callee in sorted(set(facts.graph.successors(node)) - seen):
                seen.add(callee)
                is_code = self._program.code.holds(callee)
                if is_code and (facts.is_runtime(callee) or callee in without_lines):
                    entered[callee] = callee
                else:
                    own.append(callee)
        queue = sorted(entered)
        for node in queue:
            for callee in sorted(set(facts.named_graph.successors(node)) - seen):
                seen.add(callee)
                entered[callee] = entered[node]
                queue.append(callee)
        for node in own if proxies else ():
            if facts.graph.is_launch_code(node):
                entered[node] = proxies[0]
        return entered


def _deepest(accesses: List[MainAccess]) -> int:
    return max(access.usage.loop_depth for access in accesses)


def _rank(item: Tuple[_AccessRow, List[MainAccess]]) -> Tuple[object, ...]:
    """The proved ones, then the unknown, then the libraries'; and among those the hottest."""
    row, same = item
    file, _, line = row.place.rpartition(":")
    return (
        not row.what,
        same[0].memory != MAIN,
        -_deepest(same),
        file,
        line.zfill(9),
        same[0].address,
    )


def hints(study: Study, fits: List[Fit], accesses: List[MainAccess]) -> Iterator[str]:
    """Each remedy once, with the hottest access that it fits."""
    facts, ldm = study.facts, study.program.ldm
    left = ldm.capacity - max((fit.total + fit.margin for fit in fits), default=ldm.used)
    can_patch = not ldm.is_sw5cc_layout and facts.machine.is_whole
    given: Set[Optional[str]] = {None}
    for access in sorted(accesses, key=lambda it: -it.usage.loop_depth):
        is_own = not facts.is_runtime(facts.routines.holding(access.address).entry)
        remedy = _remedy(access, can_patch, fits=0 < access.size <= left)
        if access.usage.loop_depth and is_own and access.memory == MAIN and remedy not in given:
            given.add(remedy)
            yield f"{clipped(access.origin.words, COLUMN_WIDTH)}: {remedy}"
    if fits and not fits[0].is_stack_in_ldm:
        yield "Without `bsub -b` the stack is in main memory too. Its accesses are not listed."
    if accesses and facts.machine.name == PRO:
        yield "On SW26010-Pro these accesses have the data cache in front of them."


def _remedy(access: MainAccess, can_patch: bool, fits: bool) -> Optional[str]:
    if access.kind == GOT:
        return "link through swlink." if can_patch else None
    if access.kind in (CONSTANT, TABLE) and can_patch and (fits or not access.size):
        return "it is read-only; link with --tables."
    if access.kind == CONSTANT or not access.pattern:
        return None
    if access.pattern == FIXED and access.is_store:
        return "it is one place; if nothing else reads it, store it once, after the loop."
    if access.pattern == FIXED:
        return "if it does not change in the loop, read it once, before it."
    if access.pattern == IN_ORDER:
        return "the loop walks it; move a block at a time by DMA."
    if fits:
        return "it is small enough for the LDM; keep a copy there (__thread_local)."
    return "it is accessed out of order; fetch the blocks that it needs by DMA, or cache them."
