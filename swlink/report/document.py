"""A file's entry in the JSON report."""

from collections import Counter
from typing import Any, Dict, Iterable, List, Optional

from swlink.advice.answers import Answer
from swlink.analysis import doubts as reasons
from swlink.analysis.loads import CONSTANT, DIRECT, SLOT
from swlink.elf import record as passes
from swlink.elf.table import SLOT_BYTES
from swlink.names.demangle import demangle
from swlink.opcodes.model import PROBED
from swlink.opcodes.store import RECORDED
from swlink.report.collect import Collected
from swlink.report.part import Part

SCHEMA = 1
Entry = Dict[str, Any]
_OBJECTS = ("object", "archive")
_VARIABLE = (reasons.ALLOCA, reasons.UNKNOWN_CHANGE)


def outline(found: Collected, stack_in_ldm: bool) -> Entry:
    """What needs no study of the code."""
    parts = found.parts
    loads = [load for part in parts for load in part.loads]
    references = [function for part in parts for function in part.data_references]
    tenants = [tenant for part in parts for tenant in part.program.ldm.tenants()]
    tenants.sort(key=lambda tenant: -tenant.size)
    readable = demangle([*(it.function for it in loads), *references, *(it.name for it in tenants)])
    records = filter(None, (part.program.record for part in parts))
    made_by = {it for record in records for it in record.made_by.values()}
    slots = sum(part.slots for part in parts) + len(
        {it for part in parts for it in part.slot_targets}
    )
    return {
        "path": found.path,
        "kind": found.kind,
        "isa": _encoding(parts),
        "toolchain": "+".join(sorted({name for part in parts for name in part.toolchains})) or None,
        "slave_bytes": sum(len(span) for part in parts for span in part.program.code.spans),
        "got_loads": len(loads),
        "patched": {it: sum(part.patched[it] for part in parts) for it in (SLOT, CONSTANT, DIRECT)},
        "table_bytes": sum(part.table_bytes for part in parts),
        "table_bytes_needed": slots * SLOT_BYTES,
        "loads": [{**load._asdict(), "demangled": readable[load.function]} for load in loads],
        "gp_references": _by_function(references, readable),
        "ldm": {
            "used": sum(part.program.ldm.used for part in parts),
            "capacity": max((part.program.ldm.capacity for part in parts), default=0),
            "symbols": [{**it._asdict(), "demangled": readable[it.name]} for it in tenants],
        },
        "ldm_static": sum(part.program.ldm.static_bytes for part in parts),
        "ldm_shared": sum(part.program.ldm.shared for part in parts),
        "ldm_shared_part": max((part.program.ldm.shared_part for part in parts), default=0),
        "stack_in_ldm": stack_in_ldm,
        "patchable": not any(part.program.ldm.is_sw5cc_layout for part in parts),
        "tables": [block._asdict() for part in parts for block in part.prospects.tables],
        "with_tables": {
            "applied": not made_by.isdisjoint((passes.BLOCK, passes.CONSTANT)),
            "loads_saved": sum(part.prospects.loads_saved for part in parts),
            "table_bytes": sum(part.prospects.table_bytes_with_tables for part in parts),
        },
        "warnings": found.warnings(),
        "skipped": found.skipped,
    }


def document(found: Collected, stack_in_ldm: bool) -> Entry:
    entry = outline(found, stack_in_ldm)
    entry.update(kernels=[], frames={}, accesses=[], pointer_accesses=[], transfers=[])
    for study in found.studies:
        kernels = found.kernels(study)
        entry["kernels"] += map(study.kernel_entry, kernels)
        entry["frames"].update(
            (it.symbol, [link.size for link in it.fit.stack.chain]) for it in kernels
        )
        rows = [row for row in study.rows if found.shows(study, row.address, row.kernels)]
        entry["accesses"] += found.placed(study, study.access_entries(rows, of_pointers=False))
        entry["pointer_accesses"] += found.placed(
            study, study.access_entries(rows, of_pointers=True)
        )
        transfers = zip(study.facts.transfers, study.transfer_entries())
        entry["transfers"] += found.placed(
            study, [it for own, it in transfers if found.shows(study, own.address, own.kernels)]
        )
    if found.kind in _OBJECTS:
        entry["functions"] = function_entries(found)
    answers = found.answers(with_types=True)
    entry["findings"] = [_answer(it) for it in answers if it.cause and not it.is_doubt]
    entry["doubts"] = [_answer(it) for it in answers if it.is_doubt]
    return entry


def _answer(answer: Answer) -> Entry:
    return {
        "question": answer.question,
        "kernel": answer.kernel or None,
        "cause": answer.cause,
        "fix": answer.fix or None,
    }


def function_entries(found: Collected) -> List[Entry]:
    entries = []
    for study in found.studies if found.kind in _OBJECTS else ():
        starts = [it.start for it in study.program.code.functions if found.owner(study, it.start)]
        names = list(map(study.program.labels.function, starts))
        readable = demangle(names)
        for start, name in zip(starts, names):
            routine, stack = study.facts.routines.holding(start), study.facts.stacks.of(start)
            entry = {
                "address": start,
                "function": name,
                "demangled": readable[name],
                "frame_bytes": routine.frame,
                "variable_frame": any(doubt.reason in _VARIABLE for doubt in routine.doubts),
                "stack_bytes": None if stack.doubts else stack.size,
                "stack_at_least": stack.size,
            }
            entries += found.placed(study, [entry])
    return entries


def _encoding(parts: List[Part]) -> Optional[str]:
    names = Counter(part.program.model.name for part in parts if part.program.model)
    for name, _ in names.most_common(1):
        return name if name in RECORDED else PROBED
    return None


def _by_function(functions: Iterable[str], readable: Dict[str, str]) -> List[Entry]:
    return [
        {"function": function, "demangled": readable[function], "count": count}
        for function, count in Counter(functions).most_common()
    ]
