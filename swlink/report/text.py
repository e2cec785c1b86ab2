"""The report for people: ASCII only, the worst first."""

from collections import Counter
from typing import Dict, Iterator, List, Tuple

from swlink.report.document import Entry
from swlink.system.console import ascii_safe, counted

_ROWS, _NAME_WIDTH, _BAR_WIDTH = 15, 110, 40
_PLAIN, _BOLD, _RED = "", "\033[1m", "\033[31m"

# A style and a text.
Line = Tuple[str, str]


def render(entry: Entry, colour: bool) -> str:
    lines = [*_heading(entry), *_loads(entry), *_references(entry), *_ldm(entry)]
    lines += [(_RED, f"warning: {warning}") for warning in entry["warnings"]]
    if entry["skipped"]:
        lines.append((_RED, f"not counted: {counted(len(entry['skipped']), 'damaged member')}"))
    return "\n".join(
        f"{style}{ascii_safe(text)}\033[0m" if colour and style else ascii_safe(text)
        for style, text in lines
    )


def _heading(entry: Entry) -> Iterator[Line]:
    encoding = entry["isa"] or "unknown"
    code = f"encoding {encoding}" if entry["slave_bytes"] else "no slave code"
    toolchain = entry["toolchain"] or "unknown"
    yield _BOLD, f"{entry['path']}: {entry['kind']}, {code}, toolchain {toolchain}"


def _loads(entry: Entry) -> Iterator[Line]:
    if not entry["slave_bytes"]:
        return
    patched = entry["patched"]
    done = (
        f"; {sum(patched.values())} patched: {patched['slot']} to slots, "
        f"{patched['constant']} to constants, {patched['direct']} to direct calls"
    )
    yield _BOLD, f"GOT loads: {entry['got_loads']}" + (done if any(patched.values()) else "")
    reasons: Dict[str, List[str]] = {}
    for load in entry["loads"]:
        reasons.setdefault(load["demangled"], []).append(load["reason"])
    shared = {reason for found in reasons.values() for reason in found}
    rows = []
    for function, found in sorted(reasons.items(), key=lambda item: -len(item[1])):
        own = "; ".join(filter(None, Counter(found))) if len(shared) > 1 else ""
        rows.append(f"{len(found):8}  {_clipped(function)}" + (f"  [{own}]" if own else ""))
    yield from _first_rows(rows, "function")
    if len(shared) == 1 and None not in shared:
        yield _PLAIN, f"  left because: {shared.pop()}"

    has, needs = entry["table_bytes"], entry["table_bytes_needed"]
    if not has:
        yield _BOLD, f"Table: none; it would take {needs} bytes"
    else:
        yield (
            _BOLD,
            f"Table: {has} bytes" + (f"; all loads would take {needs}" if needs != has else ""),
        )


def _references(entry: Entry) -> Iterator[Line]:
    found = entry["gp_references"]
    if found:
        total = sum(row["count"] for row in found)
        yield _BOLD, f"gp-relative data references (to main memory, never patched): {total}"
        rows = [f"{row['count']:8}  {_clipped(row['demangled'])}" for row in found]
        yield from _first_rows(rows, "function")


def _ldm(entry: Entry) -> Iterator[Line]:
    used, capacity = entry["ldm"]["used"], entry["ldm"]["capacity"]
    if not used and not entry["slave_bytes"]:
        return
    filled = min(_BAR_WIDTH, -(-used * _BAR_WIDTH // max(capacity, 1)))
    bar = "#" * filled + "." * (_BAR_WIDTH - filled)
    scope = "if every member is linked" if entry["kind"] == "archive" else "the stack is extra"
    yield _RED if used > capacity else _BOLD, f"LDM: [{bar}] {used} of {capacity} bytes ({scope})"
    rows = []
    for symbol in entry["ldm"]["symbols"]:
        place = "" if symbol["address"] is None else f"at {symbol['address']:#07x}  "
        rows.append(f"{symbol['size']:8}  {place}{_clipped(symbol['demangled'])}")
    yield from _first_rows(rows, "symbol")


def _first_rows(rows: List[str], noun: str) -> Iterator[Line]:
    yield from ((_PLAIN, row) for row in rows[:_ROWS])
    if len(rows) > _ROWS:
        yield _PLAIN, f"{'':10}and {counted(len(rows) - _ROWS, 'more ' + noun)}; --json lists all"


def _clipped(name: str) -> str:
    return name if len(name) <= _NAME_WIDTH else name[: _NAME_WIDTH - 3] + "..."
