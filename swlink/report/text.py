"""The report for people: ASCII only, the worst first."""

import sys
from typing import Dict, Iterator, List, Optional

from swlink.advice.findings import FAILS, UNDECIDED, as_a_compilers
from swlink.names.demangle import demangle
from swlink.program.job import as_options
from swlink.report.document import Entry, function_entries, outline
from swlink.report.inputs import ARCHIVE, EXECUTABLE
from swlink.report.kernel_text import kernel_lines
from swlink.report.report import Report
from swlink.report.style import BOLD, PLAIN, RED, Line, View, clipped, first_rows
from swlink.system.console import ascii_safe, counted, first_few

_BAR_WIDTH, _ROWS, _ROWS_BESIDE_KERNELS = 40, 12, 2


def render(report: Report, view: View) -> str:
    entry = outline(report)
    lines = list(_heading(entry))
    if report.study:
        lines += kernel_lines(report, report.study, view)
    if not report.is_narrowed:
        lines += _footer(report, entry, view)
    lines += _findings(report, sys.maxsize if view.lists_all else _ROWS)
    return "\n".join(
        f"{style}{ascii_safe(text)}\033[0m" if view.has_colour and style else ascii_safe(text)
        for style, text in lines
    )


def _heading(entry: Entry) -> Iterator[Line]:
    encoding = entry["isa"] or "unknown"
    code = f"encoding {encoding}" if entry["slave_bytes"] else "no slave code"
    toolchain = entry["toolchain"] or "unknown"
    yield BOLD, f"{entry['path']}: {entry['kind']}, {code}, toolchain {toolchain}"
    if entry["link_options"]:
        yield (
            PLAIN,
            f"Linked by swlink {entry['linked_by']} with {as_options(entry['link_options'])}",
        )


def _findings(report: Report, limit: int) -> Iterator[Line]:
    path = report.file.path
    failures = [finding for finding in report.findings if finding.status == FAILS]
    doubts = [finding for finding in report.findings if finding.status == UNDECIDED]
    yield from ((RED, line) for line in as_a_compilers(failures, path, "error"))
    yield from first_rows(as_a_compilers(doubts, path, "note"), "note", limit)
    yield from ((RED, f"{path}: warning: {notice}") for notice in report.notices())
    if report.file.skipped:
        yield RED, f"not counted: {counted(len(report.file.skipped), 'damaged member')}"


def _footer(report: Report, entry: Entry, view: View) -> Iterator[Line]:
    has_kernels = report.file.kind == EXECUTABLE and bool(report.kernels)
    limit = _ROWS_BESIDE_KERNELS if has_kernels else _ROWS
    if view.lists_all:
        limit = sys.maxsize
    yield from _frames(report, limit)
    if entry["slave_bytes"] and _can_be_patched(report, entry):
        yield from _loads(report, entry, has_kernels, limit)
        yield from _table(entry)
        yield from _read_only_tables(entry, view.lists_tables, limit)
    yield from _ldm(entry, limit)


def _can_be_patched(report: Report, entry: Entry) -> bool:
    """An object of sw5cc's may still get into a link by sw5gcc."""
    return bool(entry["patchable"] and (entry["got_loads"] or entry["toolchain"] != "sw5cc"))


def _loads(report: Report, entry: Entry, has_kernels: bool, limit: int) -> Iterator[Line]:
    patched, title = entry["patched"], f"GOT loads: {entry['got_loads']}"
    if any(patched.values()):
        title += (
            f"; {sum(patched.values())} patched: {patched['slot']} to slots, "
            f"{patched['constant']} to constants, {patched['direct']} to direct calls"
        )
    yield BOLD, title
    unreached = {it.address for it in report.accesses if has_kernels and not it.usage.kernels}
    by_function: Dict[str, List[Optional[str]]] = {}
    for load in entry["loads"]:
        if load["address"] not in unreached:
            by_function.setdefault(load["demangled"], []).append(load["reason"])
    shared = {load["reason"] for load in entry["loads"]}
    rows = []
    for function, reasons in sorted(by_function.items(), key=lambda item: -len(item[1])):
        row = f"{len(reasons):8}  {clipped(function)}"
        if len(shared) > 1:
            row += f"  [{'; '.join(filter(None, dict.fromkeys(reasons)))}]"
        rows.append(row)
    yield from first_rows(rows, "function", limit)
    if len(shared) == 1 and None not in shared:
        yield PLAIN, f"  left because: {shared.pop()}"


def _table(entry: Entry) -> Iterator[Line]:
    has, needs, effect = entry["table_bytes"], entry["table_bytes_needed"], entry["with_tables"]
    if not has:
        yield BOLD, f"Table: none; it would take {needs} bytes"
    elif needs and needs != has:
        yield BOLD, f"Table: {has} bytes; all loads would take {needs}"
    else:
        yield BOLD, f"Table: {has} bytes"
    if effect["loads_saved"] and not effect["applied"]:
        gain = f"{counted(effect['loads_saved'], 'load')} out of main memory"
        yield BOLD, f"--tables would take {gain}, with a table of {effect['table_bytes']} bytes"


def _frames(report: Report, limit: int) -> Iterator[Line]:
    functions = sorted(function_entries(report), key=lambda it: -it["frame_bytes"])
    rows = []
    for function in functions:
        rest = " (and a variable part)" if function["variable_frame"] else ""
        rows.append(f"{function['frame_bytes']:8}  {clipped(function['demangled'])}{rest}")
    if rows:
        yield BOLD, f"Frames of {counted(len(rows), 'function')}:"
        yield from first_rows(rows, "function", limit)


def _read_only_tables(entry: Entry, is_asked: bool, limit: int) -> Iterator[Line]:
    blocks = entry["tables"]
    if not blocks or not (is_asked or entry["with_tables"]["applied"]):
        return
    moved = [block for block in blocks if block["moved"]]
    yield BOLD, f"Read-only tables: {len(moved)} of {len(blocks)} moved"
    readable = demangle(name for it in blocks for name in (*it["symbols"], *it["readers"]))
    rows = []
    for block in blocks:
        names = first_few([readable[symbol] for symbol in block["symbols"]])
        readers = first_few([readable[symbol] for symbol in block["readers"]])
        title = clipped(f"{names or hex(block['address'])}, read by {readers}")
        rows.append(f"{block['bytes']:8}  {title}: {_fate(block)}")
    yield from first_rows(rows, "table", len(rows) if is_asked else limit)


def _fate(block: Entry) -> str:
    if not block["moved"] and not block["can_move"]:
        return f"stays: {block['reason']}" if block["reason"] else "stays"
    fate = "moved" if block["moved"] else "can move"
    return f"{fate} in part: {block['reason']}" if block["reason"] else fate


def _ldm(entry: Entry, limit: int) -> Iterator[Line]:
    used, capacity = entry["ldm"]["used"], entry["ldm"]["capacity"]
    if used or entry["slave_bytes"]:
        filled = min(_BAR_WIDTH, -(-used * _BAR_WIDTH // max(capacity, 1)))
        bar = "#" * filled + "." * (_BAR_WIDTH - filled)
        scope = "if every member is linked" if entry["kind"] == ARCHIVE else "without the stack"
        yield RED if used > capacity else BOLD, f"LDM: [{bar}] {used} of {capacity} bytes ({scope})"
        rows = []
        for symbol in entry["ldm"]["symbols"]:
            place = "" if symbol["address"] is None else f"at {symbol['address']:#07x}  "
            rows.append(f"{symbol['size']:8}  {place}{clipped(symbol['demangled'])}")
        yield from first_rows(rows, "symbol", limit)
    if entry["ldm_shared"]:
        part = f"each core is taken to give {entry['ldm_shared_part']} to it"
        yield BOLD, f"Shared LDM (.ldm_share): {entry['ldm_shared']} bytes; {part}"
