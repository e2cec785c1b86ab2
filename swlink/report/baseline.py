"""What has got worse since an earlier report, and which doubts that report has accepted."""

import json
import os
from typing import Dict, Iterator, List, NamedTuple, Optional, Set, Tuple

from swlink.advice.findings import BASELINE, FAILS, HOLDS, UNDECIDED, Finding
from swlink.names.demangle import demangle
from swlink.report.document import SCHEMA, Entry
from swlink.system.errors import SwlinkError
from swlink.system.files import read_stream

_LARGEST_FILE = 1 << 28
_SAVE = "save one with `swlink report --json ELF > FILE`"
_AGAIN = "save the baseline again"
# What an access does, to what, and in which function. An edit moves all the lines after it.
Key = Tuple[str, str, str]


class Comparison(NamedTuple):
    findings: List[Finding]
    # The baseline's doubts: the question, the kernel and the cause of each.
    doubts: Set[Tuple[str, str, str]]

    def accepts(self, doubt: Finding) -> bool:
        return (doubt.question, doubt.kernel, doubt.cause) in self.doubts


def compare(path: str, entries: List[Entry]) -> Comparison:
    comparison = Comparison([], set())
    try:
        document = json.loads(read_stream(path, _LARGEST_FILE))
        if document["schema"] > SCHEMA:
            raise SwlinkError(f"{path}: a report of a newer swlink; upgrade this one")
        for now in entries:
            before = _entry_for(document["files"], now, path)
            comparison.findings.extend(_compare(before, now))
            for doubt in before.get("doubts", ()):
                comparison.doubts.add((doubt["question"], doubt["kernel"] or "", doubt["cause"]))
    except json.JSONDecodeError as error:
        cause = f"line {error.lineno}: not a report: {error.msg}"
        raise SwlinkError(f"{path}: {cause}; {_SAVE}") from None
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise SwlinkError(f"{path}: not a report; {_SAVE}") from None
    return comparison


def _entry_for(entries: List[Entry], now: Entry, path: str) -> Entry:
    wanted = now["path"]
    for matching in (
        [it for it in entries if it["path"] == wanted],
        [it for it in entries if os.path.basename(it["path"]) == os.path.basename(wanted)],
        entries,
    ):
        if len(matching) == 1 and matching[0]["kind"] != now["kind"]:
            raise SwlinkError(f"{path}: a report of an {matching[0]['kind']}; save one of {wanted}")
        if len(matching) == 1:
            return matching[0]
    raise SwlinkError(f"{path}: it has no one entry for {wanted}; save a report of that file alone")


def _compare(before: Entry, now: Entry) -> Iterator[Finding]:
    if "kernels" not in before:
        yield from _compare_totals(before, now)
        return
    for kernel in now["kernels"]:
        title, old = f"kernel {kernel['demangled']}", _earlier(kernel, before["kernels"])
        if not old:
            yield Finding(BASELINE, UNDECIDED, f"{title} is not in the baseline", _AGAIN)
            continue
        worse = list(_growth(before, old, now, kernel))
        for key in ("accesses", "pointer_accesses"):
            if key in before:
                had, has = _reached(before, key, old), _reached(now, key, kernel)
                worse += _worse_accesses(had, has, is_by_pointer=key == "pointer_accesses")
        yield from (Finding(BASELINE, FAILS, f"{title} {change}") for change in worse)
        if not worse:
            yield Finding(BASELINE, HOLDS, kernel=kernel["function"])


def _compare_totals(before: Entry, now: Entry) -> Iterator[Finding]:
    totals = [
        ("GOT loads", before["got_loads"], now["got_loads"]),
        ("LDM bytes", before["ldm"]["used"], now["ldm"]["used"]),
    ]
    for what, old, new in totals:
        if new > old:
            yield Finding(BASELINE, FAILS, f"{what}: {old} -> {new}")
    cause = "the baseline lists no kernels, so only totals were compared"
    yield Finding(BASELINE, UNDECIDED, cause, _AGAIN)


def _growth(before: Entry, old: Entry, now: Entry, kernel: Entry) -> Iterator[str]:
    parts = {
        "static data and table": (before["ldm"]["used"], now["ldm"]["used"]),
        "stack": (old["stack_at_least"], kernel["stack_at_least"]),
    }
    if "heap_at_least" in old:
        parts["heap"] = old["heap_at_least"], kernel["heap_at_least"]
    needed, needs = map(sum, zip(*parts.values()))
    if needs > needed:
        each = (f"{what} {was} -> {size}" for what, (was, size) in parts.items() if was or size)
        yield f"needs more LDM: {needed} -> {needs} bytes ({', '.join(each)})"
    for what, key in (("stack", "unbounded"), ("heap", "heap_unbounded")):
        if kernel[key] and key in old and not old[key]:
            yield f"has lost its {what} bound: {kernel[key]}"


def _earlier(kernel: Entry, kernels: List[Entry]) -> Optional[Entry]:
    """Its parameters may have changed."""
    name = kernel["demangled"].partition("(")[0]
    same = [it for it in kernels if it["function"] == kernel["function"]]
    same = same or [it for it in kernels if it["demangled"].partition("(")[0] == name]
    return same[0] if len(same) == 1 else None


def _reached(entry: Entry, key: str, kernel: Entry) -> List[Entry]:
    """Of those through pointers, only the ones in loops count."""
    accesses = (access for access in entry[key] if kernel["function"] in access["kernels"])
    return [access for access in accesses if key == "accesses" or access["loop_depth"]]


def _worse_accesses(had: List[Entry], has: List[Entry], is_by_pointer: bool) -> Iterator[str]:
    readable = demangle(filter(None, (access.get("symbol") for access in had + has)))
    earlier, later = _by_key(had, readable), _by_key(has, readable)
    # A variable may just have a new name, so a new origin counts only by its depth.
    if len(has) > len(had) or (is_by_pointer and _depths(has) > _depths(had)):
        change = "more" if len(has) > len(had) else "deeper"
        noun = "main-memory accesses to globals and tables"
        if is_by_pointer:
            noun = "pointer accesses in loops"
        lines = [f"has {change} {noun}: {len(had)} -> {len(has)}"]
        for key, accesses in later.items():
            old = earlier.get(key, [])
            if len(accesses) > len(old):
                lines.append(f"  +{len(accesses) - len(old)} {_spelled(key, accesses, old)}")
        yield "\n".join(lines)
        return
    for key, accesses in later.items():
        before, now = _depths(earlier.get(key, accesses)), _depths(accesses)
        if any(new > old for new, old in zip(now, before)):
            deepest = [access for access in accesses if access["loop_depth"] == now[0]]
            which = _spelled(key, deepest, [])
            yield f"has an access in a deeper loop, {before[0]} -> {now[0]}: {which}"


def _depths(accesses: List[Entry]) -> List[int]:
    return sorted((access["loop_depth"] for access in accesses), reverse=True)


def _by_key(accesses: List[Entry], readable: Dict[str, str]) -> Dict[Key, List[Entry]]:
    groups: Dict[Key, List[Entry]] = {}
    for access in accesses:
        what = access.get("kind", "pointer") + (" store to" if access["store"] else " load of")
        target = access.get("origin") or readable.get(access["symbol"], "unnamed data")
        groups.setdefault((what, target, access["demangled"].partition("(")[0]), []).append(access)
    return groups


def _spelled(key: Key, accesses: List[Entry], earlier: List[Entry]) -> str:
    old_lines = {access["source"] for access in earlier}
    fresh = [access for access in accesses if access["source"] not in old_lines] or accesses
    places = sorted({access["source"] or f"{access['address']:#x}" for access in fresh})
    return f"{key[0]} {key[1]} in {key[2]}, at {', '.join(places)}"
