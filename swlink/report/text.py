"""The report for people: ASCII only, the worst first."""

import sys
from collections import Counter
from typing import Dict, Iterator, List, Optional, Set

from swlink.names.demangle import demangle
from swlink.report.collect import Collected
from swlink.report.document import Entry, function_entries
from swlink.report.kernel_text import kernel_lines
from swlink.report.style import BOLD, PLAIN, RED, Line, View, clipped, first_rows
from swlink.system.console import ascii_safe, counted, first_few

_BAR_WIDTH, _ROWS, _ROWS_BESIDE_KERNELS = 40, 12, 2


def render(found: Collected, entry: Entry, view: View) -> str:
    lines = [*_heading(entry), *kernel_lines(found, view)]
    if found.chosen is None:
        has_kernels = any(study.kernels for study in found.studies) and found.kind == "executable"
        limit = sys.maxsize if view.lists_all else _ROWS_BESIDE_KERNELS if has_kernels else _ROWS
        unreached = {
            it.address
            for study in found.studies
            for it in study.rows
            if has_kernels and not it.kernels
        }
        lines += [*_frames(found, limit), *_loads(entry, unreached, limit)]
        lines += [*_tables(entry, view.lists_tables, limit), *_ldm(entry, limit)]
    lines += [(RED, f"warning: {warning}") for warning in entry["warnings"]]
    if entry["skipped"]:
        lines.append((RED, f"not counted: {counted(len(entry['skipped']), 'damaged member')}"))
    return "\n".join(
        f"{style}{ascii_safe(text)}\033[0m" if view.has_colour and style else ascii_safe(text)
        for style, text in lines
    )


def _heading(entry: Entry) -> Iterator[Line]:
    encoding = entry["isa"] or "unknown"
    code = f"encoding {encoding}" if entry["slave_bytes"] else "no slave code"
    toolchain = entry["toolchain"] or "unknown"
    yield BOLD, f"{entry['path']}: {entry['kind']}, {code}, toolchain {toolchain}"


def _loads(entry: Entry, unreached: Set[int], limit: int) -> Iterator[Line]:
    if not entry["slave_bytes"]:
        return
    patched = entry["patched"]
    done = (
        f"; {sum(patched.values())} patched: {patched['slot']} to slots, "
        f"{patched['constant']} to constants, {patched['direct']} to direct calls"
    )
    yield BOLD, f"GOT loads: {entry['got_loads']}" + (done if any(patched.values()) else "")
    reasons: Dict[str, List[Optional[str]]] = {}
    for load in entry["loads"]:
        if load["address"] not in unreached:
            reasons.setdefault(load["demangled"], []).append(load["reason"])
    shared = {load["reason"] for load in entry["loads"]}
    rows = []
    for function, found in sorted(reasons.items(), key=lambda item: -len(item[1])):
        own = "; ".join(filter(None, Counter(found))) if len(shared) > 1 else ""
        rows.append(f"{len(found):8}  {clipped(function)}" + (f"  [{own}]" if own else ""))
    yield from first_rows(rows, "function", limit)
    if len(shared) == 1 and None not in shared:
        yield PLAIN, f"  left because: {shared.pop()}"

    has, needs = entry["table_bytes"], entry["table_bytes_needed"]
    if has:
        more = f"; all loads would take {needs}" if needs and needs != has else ""
        yield BOLD, f"Table: {has} bytes{more}"
    else:
        yield BOLD, f"Table: none; it would take {needs} bytes"


def _frames(found: Collected, limit: int) -> Iterator[Line]:
    functions = sorted(function_entries(found), key=lambda it: -it["frame_bytes"])
    yield from [(BOLD, f"Frames of {counted(len(functions), 'function')}:")] * bool(functions)
    rows = [
        f"{it['frame_bytes']:8}  {clipped(it['demangled'])}"
        + " (and a variable part)" * it["variable_frame"]
        for it in functions
    ]
    yield from first_rows(rows, "function", limit)


def _tables(entry: Entry, is_asked: bool, limit: int) -> Iterator[Line]:
    blocks, effect = entry["tables"], entry["with_tables"]
    if effect["loads_saved"] and not effect["applied"]:
        yield (
            BOLD,
            (
                f"--tables would take {counted(effect['loads_saved'], 'load')} out of main memory, "
                f"with a table of {effect['table_bytes']} bytes"
            ),
        )
    if not blocks or not (is_asked or effect["applied"]):
        return
    yield BOLD, f"Read-only tables: {sum(it['moved'] for it in blocks)} of {len(blocks)} moved"
    readable = demangle(name for it in blocks for name in (*it["symbols"], *it["readers"]))
    rows = []
    for block in blocks:
        names, readers = (
            first_few([readable[it] for it in block[key]]) for key in ("symbols", "readers")
        )
        status = "moved" if block["moved"] else "can move" if block["can_move"] else "stays"
        if block["reason"]:
            status += f"{':' if status == 'stays' else ' in part:'} {block['reason']}"
        title = clipped(f"{names or hex(block['address'])}, read by {readers}")
        rows.append(f"{block['bytes']:8}  {title}: {status}")
    yield from first_rows(rows, "table", len(rows) if is_asked else limit)


def _ldm(entry: Entry, limit: int) -> Iterator[Line]:
    used, capacity = entry["ldm"]["used"], entry["ldm"]["capacity"]
    if used or entry["slave_bytes"]:
        filled = min(_BAR_WIDTH, -(-used * _BAR_WIDTH // max(capacity, 1)))
        bar = "#" * filled + "." * (_BAR_WIDTH - filled)
        scope = "if every member is linked" if entry["kind"] == "archive" else "without the stack"
        yield RED if used > capacity else BOLD, f"LDM: [{bar}] {used} of {capacity} bytes ({scope})"
        rows = []
        for symbol in entry["ldm"]["symbols"]:
            place = "" if symbol["address"] is None else f"at {symbol['address']:#07x}  "
            rows.append(f"{symbol['size']:8}  {place}{clipped(symbol['demangled'])}")
        yield from first_rows(rows, "symbol", limit)
    if entry["ldm_shared"]:
        yield (
            BOLD,
            f"Shared LDM (.ldm_share): {entry['ldm_shared']} bytes; "
            f"each core gives {entry['ldm_shared_part']} to it",
        )
