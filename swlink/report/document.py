"""A file's entry in the JSON report. The text report is drawn from the same entry."""

from collections import Counter
from typing import Any, Dict, Iterable, List, Optional

from swlink.analysis.loads import CONSTANT, DIRECT, SLOT
from swlink.elf import record as passes
from swlink.elf.table import SLOT_BYTES
from swlink.names.demangle import demangle
from swlink.opcodes.model import PROBED
from swlink.opcodes.store import RECORDED
from swlink.report.collect import Collected
from swlink.report.part import Part
from swlink.rewrite.selection import match
from swlink.system.console import first_few
from swlink.system.errors import SwlinkError

SCHEMA = 1
Entry = Dict[str, Any]


def document(facts: Collected, stack_in_ldm: bool = True) -> Entry:
    parts = facts.parts
    loads = [load for part in parts for load in part.loads]
    patched = Counter(form for part in parts for form in part.patched)
    references = [function for part in parts for function in part.data_references]
    tenants = [tenant for part in parts for tenant in part.program.ldm.tenants()]
    tenants.sort(key=lambda tenant: -tenant.size)
    readable = demangle([*(it.function for it in loads), *references, *(it.name for it in tenants)])
    records = filter(None, (part.program.record for part in parts))
    made_by = {edit.made_by for record in records for edit in record.edits.values()}
    isa = _encoding(parts)
    return {
        "path": facts.path,
        "kind": facts.kind,
        "isa": isa,
        "toolchain": "+".join(sorted({name for part in parts for name in part.toolchains})) or None,
        "slave_bytes": sum(len(span) for part in parts for span in part.program.code.spans),
        "got_loads": len(loads),
        "patched": {form: patched[form] for form in (SLOT, CONSTANT, DIRECT)},
        "table_bytes": sum(part.table_bytes for part in parts),
        "table_bytes_needed": len({slot for part in parts for slot in part.slots}) * SLOT_BYTES,
        "loads": [{**load._asdict(), "demangled": readable[load.function]} for load in loads],
        "gp_references": _by_function(references, readable),
        "ldm": {
            "used": sum(part.program.ldm.used for part in parts),
            "capacity": max((part.program.ldm.capacity for part in parts), default=0),
            "symbols": [{**it._asdict(), "demangled": readable[it.name]} for it in tenants],
        },
        "ldm_static": sum(part.program.ldm.static_bytes for part in parts),
        "ldm_shared": sum(part.program.ldm.shared for part in parts),
        "stack_in_ldm": stack_in_ldm,
        "patchable": not any(part.program.ldm.is_sw5cc_layout for part in parts),
        "kernels": [kernel for part in parts for kernel in part.kernels.kernels],
        "frames": {name: own for part in parts for name, own in part.kernels.frames.items()},
        "accesses": [access for part in parts for access in part.kernels.accesses],
        "tables": [block for part in parts for block in part.tables.blocks],
        "with_tables": {
            "applied": not made_by.isdisjoint((passes.BLOCK, passes.CONSTANT)),
            "loads_saved": sum(part.tables.loads_saved for part in parts),
            "table_bytes": sum(part.tables.table_bytes for part in parts),
        },
        "warnings": [warning for part in parts for warning in part.warnings],
        "skipped": facts.skipped,
    }


def narrowed(entry: Entry, pattern: str) -> Entry:
    """To the kernels with this name, and what they reach."""
    chosen = match([pattern], (kernel["function"] for kernel in entry["kernels"])).symbols
    if not chosen:
        known = first_few([kernel["demangled"] for kernel in entry["kernels"]])
        raise SwlinkError(
            f"{entry['path']}: no kernel is named {pattern}; it has {known or 'none'}"
        )
    return {
        **entry,
        "kernels": [it for it in entry["kernels"] if it["function"] in chosen],
        "accesses": [it for it in entry["accesses"] if not chosen.isdisjoint(it["kernels"])],
    }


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
