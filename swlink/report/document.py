"""A file's entry in the JSON report. The text report is drawn from the same entry."""

from collections import Counter
from typing import Any, Dict, Iterable, List, Optional

from swlink.elf.table import SLOT_BYTES
from swlink.names.demangle import demangle
from swlink.opcodes.model import PROBED
from swlink.opcodes.store import RECORDED
from swlink.report.collect import Facts, Part
from swlink.rewrite.loads import CONSTANT, DIRECT, SLOT

Entry = Dict[str, Any]


def document(facts: Facts) -> Entry:
    parts = facts.parts
    loads = [load for part in parts for load in part.loads]
    patched = Counter(form for part in parts for form in part.patched)
    references = [function for part in parts for function in part.data_references]
    tenants = [tenant for part in parts for tenant in part.program.ldm.tenants()]
    tenants.sort(key=lambda tenant: -tenant.size)
    readable = demangle([*(it.function for it in loads), *references, *(it.name for it in tenants)])
    tables = [part.program.ldm.table for part in parts]
    isa = _encoding(parts)
    return {
        "path": facts.path,
        "kind": facts.kind,
        "isa": isa,
        "toolchain": "+".join(sorted({name for part in parts for name in part.toolchains})) or None,
        "slave_bytes": sum(it.size for part in parts for it in part.program.code.sections),
        "got_loads": len(loads),
        "patched": {form: patched[form] for form in (SLOT, CONSTANT, DIRECT)},
        "table_bytes": sum(table.slots for table in tables if table) * SLOT_BYTES,
        "table_bytes_needed": len({slot for part in parts for slot in part.slots}) * SLOT_BYTES,
        "loads": [{**load._asdict(), "demangled": readable[load.function]} for load in loads],
        "gp_references": _by_function(references, readable),
        "ldm": {
            "used": sum(part.program.ldm.used for part in parts),
            "capacity": max((part.program.ldm.capacity for part in parts), default=0),
            "symbols": [{**it._asdict(), "demangled": readable[it.name]} for it in tenants],
        },
        "warnings": [warning for part in parts for warning in part.warnings],
        "skipped": facts.skipped,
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
