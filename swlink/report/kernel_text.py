"""The text report's first part: for each kernel, whether it fits and what it loads."""

from typing import Dict, Iterator, List, Tuple

from swlink.names.demangle import demangle
from swlink.names.launches import PROXY_TITLE, is_proxy
from swlink.report.document import Entry
from swlink.report.style import BOLD, PLAIN, RED, Line, clipped, first_rows
from swlink.system.console import counted

_REMEDIES = {
    "got": "link through swlink; `GOT loads` says why these stay",
    "constant": "link with --tables",
    "table": "link with --tables; `swlink report --tables` says why one stays",
    "global": "copy it to a local variable before the loop, or keep it in the LDM",
}
_SW5CC_REMEDIES = {
    **dict.fromkeys(("got", "global"), "copy the global to a local variable, or to the LDM"),
    **dict.fromkeys(("constant", "table"), "keep a copy in the LDM (__thread_local)"),
}
_CHAIN_LINKS, _COLUMN_WIDTH = 8, 44


def kernel_lines(entry: Entry, is_narrowed: bool) -> Iterator[Line]:
    kernels, accesses = entry["kernels"], entry["accesses"]
    names = [name for kernel in kernels for name in kernel["chain"]]
    names += filter(None, (access["symbol"] for access in accesses))
    readable = demangle(names)
    for kernel in kernels:
        yield from _fit(entry, kernel, readable)
        own = [access for access in accesses if kernel["function"] in access["kernels"]]
        yield from _accesses(own, readable, is_narrowed)
    shown = [access for access in accesses if access["kernels"] or not kernels]
    if accesses and not kernels:
        yield BOLD, "No kernel was found, so this is all slave code"
        yield from _accesses(accesses, readable, is_narrowed)
    elif len(shown) < len(accesses):
        rest = [access for access in accesses if not access["kernels"]]
        functions = counted(len({access["function"] for access in rest}), "function")
        yield (
            PLAIN,
            f"Reached by no kernel: {counted(len(rest), 'access', 'accesses')} in {functions}",
        )
    for kind, remedy in (_REMEDIES if entry["patchable"] else _SW5CC_REMEDIES).items():
        if any(access["kind"] == kind for access in shown):
            yield PLAIN, f"To avoid a `{kind}` access: {remedy}"
    if kernels or accesses:
        yield PLAIN, "Accesses through pointers that you pass in are not listed."


def _fit(entry: Entry, kernel: Entry, readable: Dict[str, str]) -> Iterator[Line]:
    static, table, capacity = entry["ldm_static"], entry["table_bytes"], entry["ldm"]["capacity"]
    stack = kernel["stack_at_least"] if entry["stack_in_ldm"] else 0
    is_open = kernel["unbounded"] and entry["stack_in_ldm"]
    left = capacity - static - table - stack
    verdict = "DOES NOT FIT" if left < 0 else "may fit" if is_open else "fits"
    yield RED if left < 0 else BOLD, f"Kernel {clipped(kernel['demangled'])}: {verdict}"
    parts = f"{static} static + {table} table"
    parts += f" + {'at least ' * bool(is_open)}{stack} stack" if entry["stack_in_ldm"] else ""
    rest = f"; {'at most ' * bool(is_open)}{left} left for ldm_malloc" if left >= 0 else ""
    yield PLAIN, f"  LDM: {parts} = {capacity - left} of {capacity} bytes{rest}"
    chain = list(zip(kernel["chain"], entry["frames"][kernel["function"]]))
    while chain[1:] and not chain[-1][1] and chain[-1][0] != kernel["function"]:
        chain.pop()
    links = [
        f"{PROXY_TITLE if is_proxy(name) else clipped(readable[name], _COLUMN_WIDTH)} {size}"
        for name, size in chain
    ]
    more = [f"{len(links) - _CHAIN_LINKS} more"] if len(links) > _CHAIN_LINKS else []
    yield PLAIN, f"  deepest calls: {' > '.join(links[:_CHAIN_LINKS] + more)}"
    if kernel["unbounded"]:
        yield PLAIN, f"  the stack has no bound: {kernel['unbounded']}"


def _accesses(accesses: List[Entry], readable: Dict[str, str], lists_all: bool) -> Iterator[Line]:
    """Those that agree in all but the address share a row."""
    yield PLAIN, f"  main-memory accesses: {len(accesses) or 'none'}"
    groups: Dict[Tuple[int, str, str, str, str], List[int]] = {}
    for it in accesses:
        kind = it["kind"] + (" store" if it["store"] else "")
        target, function = (
            clipped(name, _COLUMN_WIDTH)
            for name in (readable.get(it["symbol"], "-"), it["demangled"])
        )
        key = it["loop_depth"], kind, target, function, it["source"] or ""
        groups.setdefault(key, []).append(it["address"])
    hottest = sorted(groups.items(), key=lambda item: (-item[0][0], -len(item[1])))
    cells = [["loops", "count", "kind", "target", "in", "at"]] * bool(groups) + [
        [str(depth), str(len(addresses)), kind, target, function, f"{addresses[0]:#x} {source}"]
        for (depth, kind, target, function, source), addresses in hottest
    ]
    widths = [max(map(len, column)) for column in zip(*cells)]
    rows = ["    " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
    yield from (
        ((PLAIN, row) for row in rows) if lists_all else first_rows(rows, "row", "--kernel NAME")
    )
