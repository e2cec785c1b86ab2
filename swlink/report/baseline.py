"""What has got worse since an earlier report."""

import json
import os
from collections import Counter
from typing import Dict, Iterator, List, Optional, Tuple

from swlink.names.demangle import demangle
from swlink.report.document import SCHEMA, Entry
from swlink.report.drift import Drift
from swlink.system.errors import SwlinkError
from swlink.system.files import read_file

_LARGEST_FILE = 1 << 28


def compare(path: str, now: Entry) -> Drift:
    try:
        document = json.loads(read_file(path, _LARGEST_FILE))
        if document["schema"] > SCHEMA:
            raise SwlinkError(f"{path}: a report of a newer swlink; upgrade this one")
        before = _entry_for(document["files"], now["path"], path)
        if before["kind"] != now["kind"]:
            raise SwlinkError(f"{path}: a report of an {before['kind']}; save one of the program")
        return _compare(before, now)
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise SwlinkError(
            f"{path}: not a report; save one with `swlink report --json ELF > FILE`"
        ) from None


def _entry_for(entries: List[Entry], wanted: str, path: str) -> Entry:
    for matching in (
        [it for it in entries if it["path"] == wanted],
        [it for it in entries if os.path.basename(it["path"]) == os.path.basename(wanted)],
        entries,
    ):
        if len(matching) == 1:
            return matching[0]
    raise SwlinkError(f"{path}: it has no one entry for {wanted}; save a report of that file alone")


def _compare(before: Entry, now: Entry) -> Drift:
    if "kernels" not in before:
        totals = [
            ("GOT loads", before["got_loads"], now["got_loads"]),
            ("LDM bytes", before["ldm"]["used"], now["ldm"]["used"]),
        ]
        grown = [f"{what}: {old} -> {new}" for what, old, new in totals if new > old]
        return Drift(grown, ["the baseline lists no kernels, so only totals were compared"])
    found = Drift([], [])
    for kernel in now["kernels"]:
        title, old = f"kernel {kernel['demangled']}", _earlier(kernel, before["kernels"])
        if not old:
            found.notes.append(f"{title} is not in the baseline")
            continue
        was, needs = (
            it["ldm"]["used"] + own["stack_at_least"] for it, own in ((before, old), (now, kernel))
        )
        if needs > was:
            found.findings.append(
                f"{title} needs more LDM: {was} -> {needs} bytes (static data and table "
                f"{before['ldm']['used']} -> {now['ldm']['used']}, "
                f"stack {old['stack_at_least']} -> {kernel['stack_at_least']})"
            )
        if kernel["unbounded"] and not old["unbounded"]:
            found.findings.append(f"{title} has lost its stack bound: {kernel['unbounded']}")
        had, has = _accesses(before, old["function"]), _accesses(now, kernel["function"])
        if len(has) > len(had):
            heading = f"{title} has more main-memory accesses: {len(had)} -> {len(has)}"
            found.findings.append("\n".join([heading, *_additions(had, has)]))
    return found


def _earlier(kernel: Entry, kernels: List[Entry]) -> Optional[Entry]:
    """Its parameters may have changed."""
    name = kernel["demangled"].partition("(")[0]
    same = [it for it in kernels if it["function"] == kernel["function"]]
    same = same or [it for it in kernels if it["demangled"].partition("(")[0] == name]
    return same[0] if len(same) == 1 else None


def _accesses(entry: Entry, kernel: str) -> List[Entry]:
    return [access for access in entry["accesses"] if kernel in access["kernels"]]


def _additions(had: List[Entry], has: List[Entry]) -> Iterator[str]:
    """By function and target, since an edit moves the lines of all that follows it."""

    readable = demangle(filter(None, (access["symbol"] for access in had + has)))

    def key(access: Entry) -> Tuple[str, ...]:
        what = access["kind"] + (" store to" if access["store"] else " load of")
        return (
            what,
            readable.get(access["symbol"], "unnamed data"),
            access["demangled"].partition("(")[0],
        )

    old_lines = {(key(access), access["source"]) for access in had}
    lines: Dict[Tuple[str, ...], List[Entry]] = {}
    for access in has:
        lines.setdefault(key(access), []).append(access)
    for each, more in (Counter(map(key, has)) - Counter(map(key, had))).items():
        fresh = [it for it in lines[each] if (each, it["source"]) not in old_lines] or lines[each]
        places = sorted({it["source"] or f"{it['address']:#x}" for it in fresh})
        yield f"  +{more} {each[0]} {each[1]} in {each[2]}, at {', '.join(places)}"
