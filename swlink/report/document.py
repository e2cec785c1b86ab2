"""A file's entry in the JSON report."""

from collections import Counter
from typing import Any, Dict, List, Optional

from swlink.advice import fit as fits
from swlink.advice.accesses import POINTER, MainAccess
from swlink.advice.dma import CheckedTransfer
from swlink.advice.findings import DMA, FAILS, HEAP, KERNELS, SIDES, UNDECIDED, Finding, spots_of
from swlink.advice.reach import Usage
from swlink.advice.study import Study
from swlink.analysis import doubts as reasons
from swlink.analysis.loads import CONSTANT, DIRECT, SLOT
from swlink.elf import record as passes
from swlink.names.demangle import demangle
from swlink.opcodes.model import PROBED
from swlink.opcodes.store import RECORDED
from swlink.report.inputs import ARCHIVE, OBJECT, Part
from swlink.report.report import Report, ReportedKernel

SCHEMA = 1
Entry = Dict[str, Any]
_VARIABLE = (reasons.ALLOCA, reasons.UNKNOWN_CHANGE)


def outline(report: Report) -> Entry:
    """All but the kernels, and what they do."""
    parts, loads, prospects = report.file.parts, report.loads, report.prospects
    ldms = [part.program.ldm for part in parts]
    tenants = sorted((it for ldm in ldms for it in ldm.tenants()), key=lambda it: -it.size)
    functions = [load.function for load in loads.left] + loads.data_references
    readable = demangle([*functions, *(tenant.name for tenant in tenants)])
    record = parts[0].program.record if parts else None
    made_by = set(record.made_by.values() if record else ())
    return {
        "path": report.file.path,
        "kind": report.file.kind,
        "isa": _encoding(parts),
        "toolchain": "+".join(sorted({name for part in parts for name in part.toolchains})) or None,
        "linked_by": record.version if record else None,
        "link_options": record.options if record else {},
        "slave_bytes": sum(len(span) for part in parts for span in part.program.code.spans),
        "got_loads": len(loads.left),
        "patched": {form: loads.patched[form] for form in (SLOT, CONSTANT, DIRECT)},
        "table_bytes": loads.table_bytes,
        "table_bytes_needed": loads.table_bytes_needed,
        "loads": [{**load._asdict(), "demangled": readable[load.function]} for load in loads.left],
        "gp_references": [
            {"function": function, "demangled": readable[function], "count": count}
            for function, count in Counter(loads.data_references).most_common()
        ],
        "ldm": {
            "used": sum(ldm.used for ldm in ldms),
            "capacity": max((ldm.capacity for ldm in ldms), default=0),
            "symbols": [{**it._asdict(), "demangled": readable[it.name]} for it in tenants],
        },
        "ldm_static": sum(ldm.static_bytes for ldm in ldms),
        "ldm_shared": sum(ldm.shared for ldm in ldms),
        "ldm_shared_part": max((ldm.shared_part for ldm in ldms), default=0),
        "stack_in_ldm": not any(part.program.job.no_ldm_stack for part in parts),
        "patchable": not any(ldm.is_sw5cc_layout for ldm in ldms),
        "tables": [block._asdict() for block in prospects.tables],
        "with_tables": {
            "applied": not made_by.isdisjoint((passes.BLOCK, passes.CONSTANT)),
            "loads_saved": prospects.loads_saved,
            "table_bytes": prospects.table_bytes_with_tables,
        },
        "warnings": _warnings(report),
        "skipped": report.file.skipped,
    }


def document(report: Report) -> Entry:
    entry = outline(report)
    entry.update(kernels=[], frames={}, accesses=[], pointer_accesses=[], transfers=[])
    if report.study:
        entry.update(_KernelEntries(report, report.study).of_the_kernels())
    if report.file.kind in (OBJECT, ARCHIVE):
        entry["functions"] = function_entries(report)
    failures: Dict[Finding, Finding] = {}
    for finding in report.all_findings:
        # A wrong transfer or free is one mistake, whichever kernels get there.
        is_shared = finding.question in (DMA, HEAP)
        if finding.status == FAILS:
            failures.setdefault(finding._replace(kernel="") if is_shared else finding, finding)
    doubts = [finding for finding in report.all_findings if finding.status == UNDECIDED]
    entry["findings"] = [_finding_entry(report, finding) for finding in failures.values()]
    entry["doubts"] = [_finding_entry(report, finding) for finding in doubts]
    return entry


def function_entries(report: Report) -> List[Entry]:
    """Of objects, in which any function may become a kernel."""
    if not report.study or not report.subject.joined:
        return []
    facts, entries = report.study.facts, []
    starts = [it.start for it in facts.program.code.functions if report.subject.owns(it.start)]
    names = list(map(facts.program.labels.function, starts))
    readable = demangle(names)
    for start, name in zip(starts, names):
        routine, stack = facts.routines.holding(start), facts.stacks.of(start)
        entry = {
            **_address(report, start),
            "function": name,
            "demangled": readable[name],
            "frame_bytes": routine.frame,
            "variable_frame": any(doubt.reason in _VARIABLE for doubt in routine.doubts),
            "stack_bytes": None if stack.doubts else stack.size,
            "stack_at_least": facts.least_stacks.of(start).size,
        }
        entries.append(entry)
    return entries


class _KernelEntries:
    def __init__(self, report: Report, study: Study) -> None:
        self._report, self._study, self._labels = report, study, study.program.labels
        self._readable = demangle({self._labels.function(it.address) for it in report.accesses})
        self._symbols: Dict[int, List[str]] = {}

    def of_the_kernels(self) -> Entry:
        kernels, accesses = self._report.kernels, self._report.accesses
        return {
            "kernels": list(map(self._kernel, kernels)),
            "frames": {it.symbol: [link.size for link in it.fit.stack.chain] for it in kernels},
            "accesses": [self._access(it) for it in accesses if it.kind != POINTER],
            "pointer_accesses": [self._access(it) for it in accesses if it.kind == POINTER],
            "transfers": list(map(self._transfer, self._report.transfers)),
        }

    def _kernel(self, kernel: ReportedKernel) -> Entry:
        facts, stack, heap = self._study.facts, kernel.fit.stack, kernel.fit.heap
        doubts = fits.stack_doubts(facts, kernel.fit)
        stated = [
            {
                "function": self._labels.function(function),
                "bytes": facts.stacks.stated[function],
                "declared": function in facts.declared_stacks,
            }
            for function in stack.stated
        ]
        return {
            "function": kernel.symbol,
            "demangled": kernel.demangled,
            "verdict": kernel.fit.verdict,
            "stack_bytes": None if doubts else stack.size,
            "stack_at_least": kernel.fit.least_stack.size,
            "unbounded": self._with_place(doubts[0]) if doubts else None,
            "chain": [self._labels.entry(link.function) for link in stack.chain],
            "stated_stacks": stated,
            "heap_bytes": None if heap.cause else heap.size,
            "heap_at_least": heap.size,
            "heap_unbounded": self._with_place(fits.heap_doubt(facts.program, kernel.fit)),
            "heap_declared": kernel.address in self._study.declared_heaps,
        }

    def _with_place(self, doubt: Optional[Finding]) -> Optional[str]:
        """Of "the stack has no bound: CAUSE", the cause."""
        if not doubt:
            return None
        address = doubt.address or 0
        spot = spots_of(self._study.program, [address])[address]
        return f"{doubt.cause.partition(': ')[2]} at {spot}"

    def _access(self, access: MainAccess) -> Entry:
        function = self._labels.function(access.address)
        own: Entry = {"kind": access.kind, "symbol": access.symbol}
        if access.kind == POINTER:
            own = {"memory": access.memory, "origin": access.origin.text}
        return {
            **_address(self._report, access.address),
            "function": function,
            "demangled": self._readable[function],
            "store": access.is_store,
            **own,
            "loop_depth": access.usage.loop_depth,
            "kernels": self._kernels(access.usage),
            "source": self._report.sources.get(access.address),
        }

    def _transfer(self, transfer: CheckedTransfer) -> Entry:
        return {
            **_address(self._report, transfer.address),
            "function": self._labels.function(transfer.address),
            "direction": transfer.direction,
            "bytes": transfer.sizes[0] if len(transfer.sizes) == 1 else None,
            "main_end": transfer.main,
            "ldm_end": transfer.local,
            "mistakes": [mistake.cause for mistake in transfer.mistakes],
            "unchecked": transfer.unchecked,
            "kernels": self._kernels(transfer.usage),
            "source": self._report.sources.get(transfer.address),
        }

    def _kernels(self, usage: Usage) -> List[str]:
        if usage.kernels not in self._symbols:
            reaching = self._report.reaching(usage)
            self._symbols[usage.kernels] = list(map(self._labels.function, reaching))
        return self._symbols[usage.kernels]


def _address(report: Report, address: Optional[int]) -> Entry:
    """In an object, it is an offset in a section."""
    joined = report.subject.joined
    if not joined or address is None:
        return {"address": address}
    provider = joined.provider(address)
    return {"address": address - provider.address, "section": provider.section}


def _finding_entry(report: Report, finding: Finding) -> Entry:
    return {
        "question": finding.question,
        "kernel": finding.kernel or None,
        **_address(report, finding.address),
        "source": finding.source,
        "cause": finding.cause,
        "fix": finding.fix or None,
    }


def _warnings(report: Report) -> List[str]:
    texts = [
        finding.text
        for finding in report.findings
        if finding.status == FAILS
        or (finding.status == UNDECIDED and finding.question in (SIDES, KERNELS))
    ]
    return list(dict.fromkeys(texts + report.notices()))


def _encoding(parts: List[Part]) -> Optional[str]:
    names = Counter(part.program.model.name for part in parts if part.program.model)
    for name, _ in names.most_common(1):
        return name if name in RECORDED else PROBED
    return None
